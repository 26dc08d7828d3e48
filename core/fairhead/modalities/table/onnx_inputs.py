"""A table's encoder as ONNX nodes, with one input for each column."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa

from fairhead.common.arrays import Floats
from fairhead.common.onnx_graph import BATCH, INNER_PREFIX, ML_DOMAIN, OUTPUTS, Graph
from fairhead.data.values import BLANKS, MARKERS, NUMBER, trim, without_values
from fairhead.modalities.table.encoding import TableEncoder
from fairhead.modalities.table.tree_encoding import TreeEncoder

Entry = Mapping[str, Any]
"""One column, as the manifest's `encoder` lists it, with its markers under `missing`."""
_LARGEST = float(np.finfo(np.float32).max)


def input_names(columns: Sequence[str]) -> dict[str, str]:
    """Each column's input has its name, unless the graph needs that name itself."""
    names, taken = {}, {*columns, *OUTPUTS}
    for column in columns:
        name = column
        if not name or name in OUTPUTS or name.startswith(INNER_PREFIX):
            while (name := f"input_{name}") in taken:
                pass
            taken.add(name)
        names[column] = name
    return names


def add_encoder(graph: Graph, entries: Sequence[Entry], names: Mapping[str, str]) -> str:
    pieces = [_ENCODERS[entry["kind"]](graph, names[entry["name"]], entry) for entry in entries]
    return graph.node("Concat", *pieces, axis=1)


def add_tree_encoder(graph: Graph, entries: Sequence[Entry], names: Mapping[str, str]) -> str:
    pieces = []
    for entry in entries:
        name = names[entry["name"]]
        if entry["kind"] == "embedding":
            vectors = graph.input(name, np.float32, [BATCH, len(entry["shift"])])
            pieces.append(graph.cast(vectors, np.float64))
            continue
        if entry["kind"] == "numeric":
            values, missing = _numbers(graph, name, entry)
        else:
            spellings, encoded = _encoded_spellings(entry, TreeEncoder)
            codes = np.nan_to_num(encoded[:, 0], nan=-1).astype(int).tolist()
            found = _look_up(graph, name, dict(zip(spellings, codes, strict=True)))
            values, missing = graph.cast(found, np.float64), graph.node("Equal", found, -1)
        pieces.append(graph.node("Where", missing, np.nan, values))
    return graph.node("Concat", *pieces, axis=1)


def _numbers(graph: Graph, name: str, entry: Entry) -> tuple[str, str]:
    """A column's values, and whether each is missing."""
    # In float32, a value such as a timestamp would lose the digits that differ between rows.
    values = graph.node("Unsqueeze", graph.input(name, np.float64, [BATCH]), [1])
    missing = graph.node("IsNaN", values)
    for marker in _marked_numbers(entry):
        missing = graph.node("Or", missing, graph.node("Equal", values, marker))
    return values, missing


def _numeric(graph: Graph, name: str, entry: Entry) -> str:
    values, missing = _numbers(graph, name, entry)
    filled = graph.node("Where", missing, float(entry["fill"]), values)
    held = graph.node("Clip", filled, float(entry["low"]), float(entry["high"]))
    scaled = _standardised(graph, held, entry)
    if entry["flags_missing"]:
        return graph.node("Concat", scaled, graph.cast(missing, np.float32), axis=1)
    return scaled


def _marked_numbers(entry: Entry) -> list[float]:
    return [float(marker) for marker in entry["missing"] if re.fullmatch(NUMBER, marker)]


def _embedding(graph: Graph, name: str, entry: Entry) -> str:
    vectors = graph.input(name, np.float32, [BATCH, len(entry["shift"])])
    return _standardised(graph, graph.cast(vectors, np.float64), entry)


def _standardised(graph: Graph, values: str, entry: Entry) -> str:
    shift, scale = (np.array(entry[key], np.float64) for key in ("shift", "scale"))
    scaled = graph.node("Div", graph.node("Sub", values, shift), scale)
    return graph.cast(graph.node("Clip", scaled, -_LARGEST, _LARGEST), np.float32)


def _categorical(graph: Graph, name: str, entry: Entry) -> str:
    spellings, encoded = _encoded_spellings(entry, TableEncoder)
    slots = {"": -1} | {spellings[row]: int(slot) for row, slot in np.argwhere(encoded)}
    is_slot = graph.node("Equal", _look_up(graph, name, slots), np.arange(encoded.shape[1]))
    return graph.cast(is_slot, np.float32)


def _encoded_spellings(entry: Entry, encoder: type[TableEncoder]) -> tuple[list[str], Floats]:
    """ONNX can only look text up, so the encoder itself is asked about each likely spelling."""
    markers = [*entry["missing"], *map(str, _marked_numbers(entry))]
    spellings = sorted(set(_spellings([*entry["values"], *markers])))
    cells = without_values(trim(pa.array(spellings)), markers)
    stored = {key: value for key, value in entry.items() if key != "missing"}
    table = pa.table({entry["name"]: cells})
    return spellings, encoder.from_json({"inputs": [stored]}).encode(table)


def _look_up(graph: Graph, name: str, slots: Mapping[str, int]) -> str:
    found = graph.node(
        "LabelEncoder",
        graph.input(name, object, [BATCH]),
        domain=ML_DOMAIN,
        keys_strings=list(slots),
        values_int64s=list(slots.values()),
        default_int64=-1,
    )
    return graph.node("Unsqueeze", found, [1])


def _spellings(values: Sequence[str]) -> Iterator[str]:
    """As `str()` writes the cells that CSV readers, pandas and R deliver, padded or not."""
    words = [*BLANKS, *values]
    for marker in (*MARKERS, "true", "false"):
        words += map("".join, product(*({letter, letter.upper()} for letter in marker)))
    for value in values:
        words += [value.lower(), value.upper(), value.title(), value.capitalize(), f"{value}."]
        words += [value.removesuffix("."), *(normalize(form, value) for form in ("NFC", "NFD"))]
        try:
            number = float(value)
        except ValueError:
            continue
        words += [str(number), f"{number:.0f}", f"{number:.2f}"]
    for word in [*words, "0", "1", "0.0", "1.0"]:
        yield from (word, f" {word}", f"{word} ", f" {word} ")


_ENCODERS = {"numeric": _numeric, "embedding": _embedding, "categorical": _categorical}
