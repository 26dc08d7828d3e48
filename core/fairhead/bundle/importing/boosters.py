"""Makes a model of a team's own LightGBM or XGBoost file."""

from importlib import import_module
from importlib.metadata import version

import numpy as np
import torch

from fairhead.backbones.architecture import Architecture, Origin
from fairhead.backbones.boosters.booster import Booster, read_model
from fairhead.bundle.importing.description import BoosterDescription
from fairhead.bundle.importing.screening import output_classes, positive_index
from fairhead.bundle.manifest import Manifest
from fairhead.bundle.model import Model
from fairhead.modalities.table.tree_encoding import TreeEncoder


def read_booster(content: bytes, description: BoosterDescription) -> Model:
    library = description.library
    trees = read_model(library, content)
    trees.check_trees()
    encoder = TreeEncoder.of(trees.columns(description.columns, description.categories))
    outputs = output_classes(description, trees.output_count)
    booster = Booster(Architecture(library, encoder.width), trees, outputs)
    manifest = Manifest(
        kind="table",
        label=description.label,
        classes=description.classes,
        positive=positive_index(description),
        backbone=booster.architecture,
        encoder=encoder.to_json(),
        calibration=None,
        provenance={
            "description": description.model_dump(mode="json"),
            "versions": {
                "fairhead": version("fairhead"),
                library: import_module(library).__version__,
            },
        },
        origin=Origin("", {}, "", False, outputs),
    )
    return Model(manifest, booster, booster.head, np.empty(0, np.uint64), torch.device("cpu"))
