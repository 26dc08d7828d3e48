"""Splits a team's own `transformers` classifier into a backbone and a head."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import Tensor

from fairhead.backbones.architecture import Architecture, Origin
from fairhead.backbones.state_dicts import DTYPES
from fairhead.backbones.transformers.base import TransformerBackbone
from fairhead.backbones.transformers.families import PREFIX
from fairhead.backbones.transformers.folder import CONFIG, unsupported
from fairhead.backbones.transformers.images import ImageTransformer, with_resizing
from fairhead.backbones.transformers.loading import (
    mismatch,
    read_config,
    read_weights,
    tied_weights,
)
from fairhead.backbones.transformers.text import TextTransformer, read_tokenization
from fairhead.bundle.importing.archive import ModelArchive
from fairhead.bundle.importing.description import TransformerDescription
from fairhead.bundle.importing.networks import dtype_names, uploaded_model
from fairhead.bundle.importing.screening import output_classes
from fairhead.bundle.model import Model
from fairhead.common.cache import digest
from fairhead.data.values import show_some
from fairhead.heads.linear import Head, from_outputs


def read_transformer(archive: ModelArchive, description: TransformerDescription) -> Model:
    folder, description = archive.folder, archive.completed(description)
    with TemporaryDirectory(prefix="fairhead-") as scratch:
        weights = read_weights(archive.extract_weights(Path(scratch)))
    config = read_config(folder)
    # The cache must tell apart two uploads with the same weights and other settings.
    architecture = Architecture(PREFIX + config.model_type, revision=digest(folder.json(CONFIG)))
    backbone: TransformerBackbone
    if archive.reads_text:
        columns = description.text_column or ["text"]
        kind, encoder = "text", replace(read_tokenization(folder), columns=columns).to_json()
        backbone = TextTransformer.of_files(architecture, folder, weights)
    else:
        kind, encoder = "images", None
        backbone = ImageTransformer.of_files(with_resizing(architecture, folder), folder, weights)

    layer, name = backbone.original.state_dict(), backbone.last_layer
    used = {*backbone.body(), *(f"{name}.{key}" for key in layer)}
    tied = tied_weights(backbone.model).keys()
    unused = {key: tensor for key, tensor in weights.items() if key not in used and key not in tied}
    _require_own_class(archive, type(backbone.model).__name__, unused)
    if lacking := sorted(backbone.lacking or used - weights.keys() - tied):
        raise mismatch(f"They lack {show_some(lacking, 5)}.")
    # Older versions of the library also saved masks, as bytes, which it never reads.
    backbone.spare = {key: each for key, each in unused.items() if each.dtype in DTYPES.values()}
    dtypes = dtype_names(
        {k: v for k, v in weights.items() if k in backbone.spare or k not in unused}
    )
    outputs = output_classes(description, len(layer["weight"]))
    bias = layer.get("bias", torch.zeros(len(outputs)))
    head = from_outputs(Head(layer["weight"].numpy(), bias.numpy()), outputs)
    origin = Origin("", dtypes, name, False, outputs)
    return uploaded_model(description, kind, backbone, head, origin, encoder)


def _require_own_class(archive: ModelArchive, built: str, unused: Mapping[str, Tensor]) -> None:
    """Without its further layers, a team's own subclass would score otherwise than at home."""
    saved_as = archive.folder.json(CONFIG)["architectures"]
    learned = sorted(key for key, tensor in unused.items() if tensor.is_floating_point())
    if learned and saved_as != [built]:
        raise unsupported(
            f"The model was saved as {saved_as}, and {built} has no place for its weights "
            f"{show_some(learned, 5)}.",
            "Upload this model's embeddings as a dataset.",
        )
