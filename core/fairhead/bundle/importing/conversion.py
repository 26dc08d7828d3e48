"""The part of an import that needs torch. It runs in a process of its own."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
from torch import Tensor, nn

from fairhead.backbones.architecture import Architecture, Origin
from fairhead.backbones.base import WEIGHTS
from fairhead.backbones.boosters.booster import Booster, read_model
from fairhead.bundle.importing.archive import ModelArchive
from fairhead.bundle.importing.description import (
    BoosterDescription,
    ModelDescription,
    TransformerDescription,
    description_type,
)
from fairhead.bundle.importing.networks import read_network, uploaded_model
from fairhead.bundle.importing.screening import output_classes
from fairhead.bundle.manifest import invalid_bundle, read_member
from fairhead.bundle.model import Model, load
from fairhead.common.errors import InputError
from fairhead.data.options import CellFormat
from fairhead.modalities.table.tree_encoding import TreeEncoder

_SPARE_PARAMETERS = 150_000_000
"""Enough to build a common architecture that was named by mistake, and list the keys at fault."""


def convert(upload: str, description: Mapping[str, Any] | None, target: str) -> None:
    path = Path(upload)
    if description is None:
        with _parameters_at_most(_SPARE_PARAMETERS + len(read_member(path, WEIGHTS))):
            model = load(path)
        if model.fitted_rows.ndim != 1 or model.fitted_rows.dtype != np.uint64:
            raise invalid_bundle("its fitted rows are not a list of hashes")
    elif description_type(description) is BoosterDescription:
        model = _read_booster(path.read_bytes(), BoosterDescription(**description))
    elif description_type(description) is TransformerDescription:
        # It takes seconds to import, and no other upload needs it.
        from fairhead.bundle.importing.transformer import read_transformer

        archive = ModelArchive.read(path)
        with _parameters_at_most(_SPARE_PARAMETERS + 2 * archive.size):
            model = read_transformer(archive, TransformerDescription(**description))
    else:
        with _parameters_at_most(_SPARE_PARAMETERS + path.stat().st_size):
            model = read_network(safetensors.torch.load_file(path), ModelDescription(**description))
    try:
        model.backbone.check_uploaded(model.head, model.manifest.origin)
    except KeyError as error:
        raise invalid_bundle("its manifest's `origin` does not fit its weights") from error
    model.save(target)


@contextmanager
def _parameters_at_most(most: int) -> Iterator[None]:
    """Keeps a small file from naming a network that fills the machine's memory.

    A layer registers its parameters before it first writes to them, so they take no memory yet.
    """
    count = 0

    def register(_module: nn.Module, _name: str, parameter: Tensor | None) -> None:
        nonlocal count
        count += 0 if parameter is None else parameter.numel()
        if count > most:
            raise InputError(
                "weights_mismatch",
                "The architecture has far more weights than the file holds.",
                field="architecture",
            )

    with nn.modules.module.register_module_parameter_registration_hook(register):
        yield


def _read_booster(content: bytes, description: BoosterDescription) -> Model:
    """Makes a model of a team's own LightGBM or XGBoost file."""
    library = description.library
    trees = read_model(library, content)
    trees.check_trees()
    encoder = TreeEncoder.of(trees.columns(description.columns, description.categories))
    outputs = output_classes(description, trees.output_count)
    booster = Booster(Architecture(library, encoder.width), trees, outputs)
    origin = Origin("", {}, "", False, outputs)
    # A file's 5% would otherwise be read as the number 5, which is none of the categories.
    formats = {
        column.name: CellFormat(text=True)
        for column in encoder.tree_columns
        if any(isinstance(category, str) for category in column.categories or ())
    }
    head, inputs = booster.head, encoder.to_json()
    return uploaded_model(description, "table", booster, head, origin, inputs, formats)
