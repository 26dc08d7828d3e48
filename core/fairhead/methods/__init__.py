"""The methods that a spec can name. Loads without torch."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from fairhead.methods.afr import Afr
from fairhead.methods.auto import Auto
from fairhead.methods.fair_n import FairN
from fairhead.methods.last_layer import Fdr, LastFt, LastFtReg, LastFtRw
from fairhead.methods.networks import FullFtReg
from fairhead.methods.surgical import Surgical

AnyMethod = Auto | Fdr | LastFt | LastFtRw | LastFtReg | FullFtReg | Surgical | FairN | Afr

DEFAULT_METHOD = Auto()


def _with_name(method: object) -> object:
    if isinstance(method, str):
        return {"name": method}
    return {"name": DEFAULT_METHOD.name, **method} if isinstance(method, dict) else method


MethodSpec = Annotated[
    AnyMethod,
    Field(discriminator="name"),
    BeforeValidator(_with_name, json_schema_input_type=AnyMethod | str),
]
"""A method with its settings, or just its name."""
