"""Packs a model's ONNX file as an MLflow model. Writing one does not need MLflow."""

import hashlib
import json
import platform
from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any
from zipfile import ZipFile, ZipInfo

import yaml

from fairhead.backbones.transformers.tokenization import Tokenization
from fairhead.bundle.manifest import Manifest
from fairhead.common.cache import writing
from fairhead.data.options import CellFormat
from fairhead.data.values import BLANKS, MARKERS
from fairhead.modalities.image.pixels import FORMATS
from fairhead.modalities.table.encoding import MAX_CATEGORIES, CategoricalInput
from fairhead.modalities.table.onnx_inputs import input_names

Rules = dict[str, Any]
"""What `mlflow_loader` needs to know of a model. `columns` are the inputs of its signature."""

_LOADER = Path(__file__).with_name("mlflow_loader.py")
_LABEL_TYPES = {bool: "boolean", int: "long", float: "double", str: "string"}


def graph_manifest(manifest: Manifest) -> Manifest:
    """The model whose graph is packed. The loader applies any grey range, file by file."""
    backbone = replace(manifest.backbone, grey_range=None)
    return manifest.model_copy(update={"backbone": backbone})


def write_mlflow(manifest: Manifest, graph: Path, target: Path) -> None:
    """The zip has `MLmodel` at its top, so it unpacks to a folder that MLflow loads."""
    rules = {"kind": manifest.kind, **RULES[manifest.kind](manifest), **_outputs(manifest)}
    loader, python = _LOADER.read_text(encoding="utf-8"), platform.python_version()
    # Models from different versions of Fairhead may be loaded into one process.
    module = f"fairhead_loader_{hashlib.sha256(loader.encode()).hexdigest()[:12]}"
    pinned = [f"{name}=={version(name)}" for name in ("onnxruntime", *rules["packages"])]
    requirements = ["mlflow>=3.1", "numpy", "pandas", *pinned]
    flavor = {
        "loader_module": module,
        "code": "code",
        "data": "data",
        "env": {"conda": "conda.yaml", "virtualenv": "python_env.yaml"},
        "python_version": python,
    }
    described = {
        "flavors": {"python_function": flavor},
        "signature": _signature(manifest, rules),
        "metadata": _metadata(manifest, rules),
    }
    members: dict[str, str | bytes] = {
        "MLmodel": yaml.safe_dump(described),
        "requirements.txt": "\n".join(requirements) + "\n",
        "python_env.yaml": yaml.safe_dump(
            {
                "python": python,
                "build_dependencies": ["pip"],
                "dependencies": ["-r requirements.txt"],
            }
        ),
        "conda.yaml": yaml.safe_dump(
            {
                "name": "fairhead-model",
                "channels": ["conda-forge"],
                "dependencies": [f"python={python}", "pip", {"pip": requirements}],
            }
        ),
        f"code/{module}.py": loader,
        "data/rules.json": json.dumps(rules),
        "data/model.onnx": graph.read_bytes(),
    }
    with writing(target) as draft, ZipFile(draft, "w") as archive:
        for name, content in members.items():
            entry = ZipInfo(name)
            entry.external_attr = 0o644 << 16  # A server may run as another user.
            archive.writestr(entry, content)


def _outputs(manifest: Manifest) -> Rules:
    """The columns of the predictions CSV."""
    if len(manifest.classes) > 2:
        further = per_class = [f"score_{label}" for label in manifest.classes]
    else:
        is_calibrated = manifest.calibration and manifest.positive is not None
        further, per_class = ["probability"] if is_calibrated else [], []
    return {"outputs": ["prediction", "score", *further], "class_outputs": per_class}


def _signature(manifest: Manifest, rules: Rules) -> dict[str, str]:
    kinds = {type(label) for label in manifest.classes}
    label_type = _LABEL_TYPES[next(each for each in (str, float, int, bool) if each in kinds)]
    sides = {
        "inputs": {column["name"]: column["type"] for column in rules["columns"]},
        "outputs": dict.fromkeys(rules["outputs"], "double") | {"prediction": label_type},
    }
    return {
        side: json.dumps([{"name": n, "type": t, "required": True} for n, t in types.items()])
        for side, types in sides.items()
    }


def _metadata(manifest: Manifest, rules: Rules) -> dict[str, Any]:
    return {
        "label": manifest.label,
        "classes": manifest.classes,
        "positive": None if manifest.positive is None else manifest.classes[manifest.positive],
        "inputs": {column["name"]: column["kind"] for column in rules["columns"]},
    }


def _table(manifest: Manifest) -> Rules:
    entries = manifest.preprocessor().to_json()["inputs"]  # type: ignore[index]
    inputs, columns = input_names([entry["name"] for entry in entries]), []
    for entry in entries:
        name, kind = entry["name"], entry["kind"]
        cells = manifest.formats.get(name, CellFormat())
        # MLflow refuses integers for a `double`, and pandas' categories for a `string`.
        column = {"name": name, "kind": kind, "type": "any", "input": inputs[name]}
        column |= cells.model_dump(include={"missing", "decimal", "number"})
        if kind == "embedding":
            column["width"] = len(entry["shift"])
        elif kind == "categorical":
            column |= {key: entry[key] for key in ("values", "as_written", "matches_spellings")}
            column["aliases"] = CategoricalInput(name, entry["values"], False).aliases
            column["lists_every_value"] = len(entry["values"]) != MAX_CATEGORIES
        columns.append(column)
    return {"columns": columns, "blanks": BLANKS, "markers": MARKERS, "packages": []}


def _text(manifest: Manifest) -> Rules:
    own = Tokenization.from_json(manifest.encoder or {})
    return {
        "columns": [{"name": name, "kind": "text", "type": "string"} for name in own.columns],
        "tokenizer": own.build().to_str(),
        "prompt": own.prompt,
        "blank_id": own.blank_id,
        "takes_types": own.takes_types,
        "packages": ["tokenizers"],
    }


def _images(manifest: Manifest) -> Rules:
    return {
        "columns": [{"name": "image", "kind": "image", "type": "binary"}],
        "formats": FORMATS,
        "grey_range": manifest.backbone.grey_range,
        "packages": ["pillow"],
    }


RULES: dict[str, Callable[[Manifest], Rules]] = {"table": _table, "text": _text, "images": _images}
"""For each kind of input that the loader can read."""
