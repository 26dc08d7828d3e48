"""A cache of files that are slow to make, each named by a hash of all its inputs."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np

# Raise this whenever the same inputs would give other weights, pixels or features.
RECIPE_VERSION = 3


class Cache:
    """A folder of cached files. Get every path from it, as a subclass may first fetch the file."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, name: str, *ingredients: object) -> Path:
        stem, _, suffix = name.partition(".")
        return self.entry(f"{stem}-{digest(RECIPE_VERSION, *ingredients)}.{suffix}")

    def entry(self, file_name: str) -> Path:
        """Where the file is, or is to be written."""
        return self.folder / file_name

    def names(self, start: str) -> list[str]:
        """The names of the finished files that begin with `start`."""
        return sorted(path.name for path in self.folder.glob(f"{start}*"))


def digest(*ingredients: object) -> str:
    """A hash of JSON values, dataclasses and arrays."""
    text = json.dumps(ingredients, sort_keys=True, default=_describe)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _describe(value: Any) -> object:
    if isinstance(value, np.ndarray):
        return [value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
    return [type(value).__name__, {f.name: getattr(value, f.name) for f in fields(value)}]


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """Yields a temporary path that atomically replaces `path`, so no reader sees half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid4().hex}{path.suffix}")
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
