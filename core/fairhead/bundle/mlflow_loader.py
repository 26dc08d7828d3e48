"""Runs a Fairhead model in MLflow: it reads a frame's cells, and ONNX Runtime does the rest.

This file is copied into each MLflow model, and runs where Fairhead is not installed. So it repeats
Fairhead's rules for reading cells, texts and images, and tests hold the two together.
"""

import io
import json
import math
import os
import re
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException

Json = Mapping[str, Any]
Feed = dict[str, Any]
"""The inputs of the graph for some rows."""

_TABLE_ROWS = 4096
_TEXT_ROWS = 16
_CHARACTERS_A_TOKEN = 50
_LARGEST = float(np.finfo(np.float32).max)
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_INTEGER = re.compile(r"-?[0-9]{1,20}")
_DECIMAL = re.compile(r"[+-]?[0-9]{1,18}(\.[0-9]{1,9})?")
_DRESSED_NUMBER = re.compile(r"\W*\d[\d\W]*")
_INVISIBLE = re.compile(r"[\s\u00ad\u200b-\u200f\u2060\ufeff]")
_PUNCTUATION = str.maketrans("\u2018\u2019\u2010\u2013\u2014\u2212", "''----")
_TRUTHS = {"true": "1", "false": "0"}


class FairheadModel:
    def __init__(self, folder: Path) -> None:
        # ONNX Runtime reads this as it loads, and would otherwise report to its maker.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        self._rules = json.loads((folder / "rules.json").read_text(encoding="utf-8"))
        self._session = onnxruntime.InferenceSession(
            folder / "model.onnx", providers=["CPUExecutionProvider"]
        )
        self._feeds = _READERS[self._rules["kind"]](self._rules)

    def predict(self, frame: pd.DataFrame, params: Json | None = None) -> pd.DataFrame:
        names = [output.name for output in self._session.get_outputs()]
        pieces = [self._session.run(names, feed) for feed in self._feeds(frame)]
        if not pieces:
            return pd.DataFrame(columns=self._rules["outputs"])
        found = dict(zip(names, map(np.concatenate, zip(*pieces, strict=True)), strict=True))
        found |= zip(self._rules["class_outputs"], found["class_scores"].T, strict=False)
        first, *scores = self._rules["outputs"]
        columns = {first: found[first], **{name: found[name].astype(float) for name in scores}}
        return pd.DataFrame(columns, index=frame.index)


def _load_pyfunc(path: str) -> FairheadModel:
    """MLflow calls this by name."""
    return FairheadModel(Path(path))


def _read(frame: pd.DataFrame, name: str, read_cell: Callable[[Any], Any]) -> Iterator[Any]:
    for row, cell in enumerate(frame[name].tolist()):
        try:
            yield read_cell(None if np.isscalar(gap := pd.isna(cell)) and gap else cell)
        except (TypeError, ValueError, OverflowError) as error:
            message = f"Row {row} of column {name!r} cannot be read: {error}"
            raise MlflowException.invalid_parameter_value(message) from error


class _Table:
    def __init__(self, rules: Json) -> None:
        kinds = {"numeric": _Numbers, "categorical": _Categories, "embedding": _Vectors}
        self._columns = [kinds[each["kind"]](each, rules) for each in rules["columns"]]

    def __call__(self, frame: pd.DataFrame) -> Iterator[Feed]:
        whole = {column.rules["input"]: column.read(frame) for column in self._columns}
        for start in range(0, len(frame), _TABLE_ROWS):
            yield {name: values[start : start + _TABLE_ROWS] for name, values in whole.items()}


class _Column:
    dtype: Any

    def __init__(self, rules: Json, table: Json) -> None:
        self.rules = rules
        self._blanks = {*table["blanks"], *rules["missing"]}
        self._markers = set(table["markers"])
        texts = filter(_NUMBER.fullmatch, [*rules["missing"], *rules.get("values", ())])
        known = {
            n for n in map(float, texts) if abs(n) < _LARGEST and not np.float32(n).is_integer()
        }
        # MLflow widens a float32, after which 0.1 would match no category and no missing marker.
        self._narrowed = {float(np.float32(n)): n for n in sorted(known)} | {n: n for n in known}

    def read(self, frame: pd.DataFrame) -> Any:
        cells = _read(frame, self.rules["name"], lambda cell: self._cell(self._plain(cell)))
        return np.array(list(cells), self.dtype)

    def _plain(self, cell: Any) -> Any:
        if isinstance(cell, timedelta):
            return cell.total_seconds()
        return self._narrowed.get(cell, cell) if isinstance(cell, float) else cell

    def _cell(self, cell: Any) -> Any:
        raise NotImplementedError


class _Numbers(_Column):
    """The graph itself knows which numbers stand for missing."""

    dtype = np.float64

    def _cell(self, cell: Any) -> float:
        if cell is None:
            return math.nan
        if isinstance(cell, str):
            text = cell.strip()
            if text in self._blanks or text.lower() in self._markers:
                return math.nan
            cell = _TRUTHS.get(text.lower(), text.replace("\N{MINUS SIGN}", "-"))
            # Where training had decimal commas, a point may set thousands apart.
            if not _NUMBER.fullmatch(cell) or ("." in cell and self.rules["decimal"] == ","):
                raise ValueError(f"give {text[:60]!r} as a number")
        if abs(number := float(cell)) > _LARGEST:
            raise ValueError(f"{number} is too large to compute with")
        return number


class _Vectors(_Column):
    dtype = np.float32

    def _cell(self, cell: Any) -> Any:
        vector = np.asarray(cell, np.float32)
        if vector.shape != (self.rules["width"],) or not np.isfinite(vector).all():
            raise ValueError(f"it must be a list of {self.rules['width']} finite numbers")
        return vector


class _Categories(_Column):
    """Spells each cell as training did. The graph takes any other text for an unseen category."""

    dtype = object

    def __init__(self, rules: Json, table: Json) -> None:
        super().__init__(rules, table)
        self._values = set(rules["values"])
        self._marked = {float(each) for each in rules["missing"] if _NUMBER.fullmatch(each)}
        self._rounded = {
            float(v) for v in self._values if _INTEGER.fullmatch(v) and int(v) != float(v)
        }
        self._alike: dict[tuple[str, bool], list[str]] = defaultdict(list)
        for value in rules["values"]:
            for numbers in (False, True):
                self._alike[_loose(value, numbers), numbers].append(value)

    def read(self, frame: pd.DataFrame) -> Any:
        texts = super().read(frame)
        unseen = [t for t in set(texts) - self._values if t and t.lower() not in self._markers]
        if unseen and self.rules["lists_every_value"]:
            shown = ", ".join(repr(text[:60]) for text in sorted(unseen)[:3])
            message = f"The model has not learned some values of {self.rules['name']!r}: {shown}."
            warnings.warn(message, stacklevel=2)
        return texts

    def _cell(self, cell: Any) -> str:
        text = "" if cell is None else _spelled(cell)
        is_code = self.rules["as_written"] and isinstance(cell, str)
        is_number = self.rules["number"] or not isinstance(cell, str)
        if text in self._blanks or (
            is_number and _NUMBER.fullmatch(text) and float(text) in self._marked
        ):
            return ""
        alike = self._alike.get((_loose(text, not is_code), not is_code), [])
        if isinstance(cell, float) and cell in self._rounded:
            # pandas turns a column of integers into floats as soon as one of them is null.
            raise ValueError(f"the number {text} may have lost digits; give it as text")
        if self.rules["as_written"] and isinstance(cell, float) and len(alike) > 1:
            raise ValueError(f"the number {text} may be any of the codes {alike}; give it as text")
        if text in self._values or text.lower() in self._markers:
            return text
        if self.rules["number"] and isinstance(cell, str) and not _DECIMAL.fullmatch(text):
            if _NUMBER.fullmatch(text):
                return self._cell(float(text))
            if _DRESSED_NUMBER.fullmatch(text):
                raise ValueError(f"give {text[:60]!r} as a number")
        if not is_code and text in self.rules["aliases"]:
            return str(self.rules["aliases"][text])
        return alike[0] if len(alike) == 1 and self.rules["matches_spellings"] else text


def _spelled(cell: Any) -> str:
    if not np.isscalar(cell) and hasattr(cell, "__len__"):
        raise ValueError("it must be one number or word")
    if isinstance(cell, bool | np.bool_):
        return str(cell).lower()
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e18:
        return str(int(cell))
    return str(cell).strip()


def _loose(value: str, numbers: bool) -> str:
    text = unicodedata.normalize("NFKC", value).casefold().translate(_PUNCTUATION)
    text = _INVISIBLE.sub("", text).removesuffix(".")
    if numbers and _DECIMAL.fullmatch(text):
        return f"{Decimal(text).normalize():f}"
    return _TRUTHS.get(text, text) if numbers else text


class _Texts:
    def __init__(self, rules: Json) -> None:
        from tokenizers import Tokenizer

        self._rules = rules
        self._tokenizer = Tokenizer.from_str(rules["tokenizer"])

    def __call__(self, frame: pd.DataFrame) -> Iterator[Feed]:
        first, *second = (
            list(_read(frame, each["name"], lambda cell: "" if cell is None else str(cell)))
            for each in self._rules["columns"]
        )
        texts = [self._shortened(self._rules["prompt"] + text) for text in first]
        rows = list(zip(texts, map(self._shortened, *second), strict=True)) if second else texts
        for start in range(0, len(rows), _TEXT_ROWS):
            encodings = self._tokenizer.encode_batch_fast(rows[start : start + _TEXT_ROWS])
            ids = [each.ids or [self._rules["blank_id"]] for each in encodings]
            feed = {
                "input_ids": _padded(ids),
                "attention_mask": _padded([[1] * len(each) for each in ids]),
            }
            if self._rules["takes_types"]:
                feed["token_type_ids"] = _padded([each.type_ids or [0] for each in encodings])
            yield feed

    def _shortened(self, text: str) -> str:
        """No less than the model reads. A pair's cost grows with the product of its lengths."""
        cut: Any = self._tokenizer.truncation
        most = _CHARACTERS_A_TOKEN * cut["max_length"]
        while most < len(text):
            part = text[-most:] if cut["direction"] == "left" else text[:most]
            if self._tokenizer.encode_batch_fast([part])[0].overflowing:
                return part
            most *= 4
        return text


def _padded(rows: Sequence[list[int]]) -> Any:
    width = max(map(len, rows))
    return np.array([row + [0] * (width - len(row)) for row in rows], np.int64)


class _Images:
    """One at a time, since they may differ in size. The graph resizes them."""

    def __init__(self, rules: Json) -> None:
        self._rules = rules

    def __call__(self, frame: pd.DataFrame) -> Iterator[Feed]:
        return ({"image": pixels[None]} for pixels in _read(frame, "image", self._cell))

    def _cell(self, content: bytes) -> Any:
        from PIL import Image

        try:
            with Image.open(io.BytesIO(content), formats=self._rules["formats"]) as opened:
                upright = self._upright(opened)
                if upright.has_transparency_data:
                    white = Image.new("RGBA", upright.size, "white")
                    upright = Image.alpha_composite(white, upright.convert("RGBA"))
                return np.asarray(upright.convert("RGB"))
        except (OSError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
            raise ValueError("the image is damaged, too large or of another kind") from error

    def _upright(self, opened: Any) -> Any:
        """With 8 bits a channel."""
        from PIL import Image, ImageOps

        if (values := _deep_values(opened)) is None:
            return ImageOps.exif_transpose(opened)
        grey_range = self._rules["grey_range"]
        if values.dtype.kind == "f" and not (grey_range and np.isfinite(values).all()):
            raise ValueError("the model has no scale for these floating-point pixels")
        black, white = grey_range or (0, 65536)
        levels = (values.astype(np.float64) - black) * (256 / (white - black))
        upright = Image.fromarray(levels.clip(0, 255).astype(np.uint8))
        if opened.mode == "RGBA":
            upright.putalpha(ImageOps.exif_transpose(opened).getchannel("A"))
        return upright


def _deep_values(opened: Any) -> Any:
    """The upright values of an image with more than 8 bits a channel, or else None."""
    from PIL import ExifTags, Image, ImageOps

    if opened.mode[0] in "IF":
        values = np.asarray(ImageOps.exif_transpose(opened))
        is_tiff = opened.format == "TIFF" and opened.mode == "I"
        is_unsigned = is_tiff and opened.tag_v2.get(ExifTags.Base.SampleFormat, (1,))[0] == 1
        return values.view(np.uint32) if is_unsigned else values
    if not re.search(r"'RGB[AX]?;16[BLN]'", str(opened.tile[:1])):
        return None

    def high_bytes(swapped: bool) -> Any:
        """Pillow keeps only those of 16-bit colour. The other byte order gives the low ones."""
        image: Any = Image.open(opened.fp, formats=[opened.format])
        for place, tile in enumerate(image.tile if swapped else ()):
            mode, *rest = [tile.args] if isinstance(tile.args, str) else tile.args
            mode = mode[:-1] + ("L" if mode.endswith("B") else "B")
            image.tile[place] = tile._replace(args=(mode, *rest) if rest else mode)
        return np.asarray(ImageOps.exif_transpose(image))[..., :3].astype(np.uint16)

    return high_bytes(False) << 8 | high_bytes(True)


_READERS: dict[str, Callable[[Json], Callable[[pd.DataFrame], Iterator[Feed]]]] = {
    "table": _Table,
    "text": _Texts,
    "images": _Images,
}
