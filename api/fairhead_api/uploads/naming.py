"""An upload's `name` and `metadata`, which come as query parameters or as form fields."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Annotated, Any

from fastapi import Depends, Query
from pydantic import Field, Json

from fairhead.common.schema import Schema
from fairhead.spec import Name
from fairhead_api.http.bodies import check_json
from fairhead_api.http.validation import validate_fields

_NAME = "A name to find it by. It need not be unique."
_METADATA = 'A JSON object to find it by, such as `{"team": "credit"}`.'

NAMING_FIELDS = {
    "name": {"type": "string", "description": _NAME},
    "metadata": {"type": "string", "description": _METADATA},
}


class Naming(Schema):
    name: Name | None = None
    metadata: Json[dict[str, Any]] = Field(default_factory=dict)

    def for_fingerprint(self) -> list[object]:
        """Empty if nothing was given, so that the receipts of earlier versions still match."""
        return [self.name, self.metadata] if self.name or self.metadata else []


@dataclass(frozen=True)
class _QueryNaming:
    name: Annotated[str | None, Query(description=_NAME)] = None
    metadata: Annotated[str | None, Query(description=_METADATA)] = None

    def parse(self, form: Mapping[str, object]) -> Naming:
        """Combines the query with a form's fields. The query wins where both give one."""
        fields = {name: form[name] for name in NAMING_FIELDS if name in form}
        fields |= {name: value for name, value in asdict(self).items() if value}
        naming = validate_fields(Naming, fields)
        check_json(dict(naming))
        return naming


QueryNaming = Annotated[_QueryNaming, Depends()]


def without_naming(form: Mapping[str, str | list[str]]) -> dict[str, str | list[str]]:
    return {name: value for name, value in form.items() if name not in NAMING_FIELDS}
