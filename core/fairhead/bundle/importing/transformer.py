"""Splits a team's own `transformers` classifier into a backbone and a head."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from fairhead.backbones.architecture import Architecture, Origin
from fairhead.backbones.transformers.base import TransformerBackbone
from fairhead.backbones.transformers.families import PREFIX
from fairhead.backbones.transformers.folder import CONFIG
from fairhead.backbones.transformers.images import ImageTransformer, with_resizing
from fairhead.backbones.transformers.loading import mismatch, read_config, read_weights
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
    dtypes, config = dtype_names(weights), read_config(folder)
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
    if lacking := sorted(backbone.lacking or used - weights.keys()):
        raise mismatch(f"They lack {show_some(lacking, 5)}.")
    backbone.spare = {key: tensor for key, tensor in weights.items() if key not in used}
    outputs = output_classes(description, len(layer["weight"]))
    bias = layer.get("bias", torch.zeros(len(outputs)))
    head = from_outputs(Head(layer["weight"].numpy(), bias.numpy()), outputs)
    origin = Origin("", dtypes, name, False, outputs)
    return uploaded_model(description, kind, backbone, head, origin, encoder)
