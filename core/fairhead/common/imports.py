"""How Fairhead's processes import large libraries."""

import atexit
import gc
import os
import sys
from importlib import import_module
from typing import Any

_USUAL = gc.get_threshold()
_OBJECTS_BETWEEN_COLLECTIONS = 200_000


def collect_seldom() -> None:
    """For a process that is about to import them. It also skips the last collection.

    Importing torch makes a million objects that live for ever, and collecting among them as they
    come takes a third of the time.
    """
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


def collect_as_usual() -> None:
    """For one that has done so. Collections leave out what exists by now, so a fork's do not
    touch, and so copy, every page."""
    gc.freeze()
    gc.set_threshold(*_USUAL)


def hide_scikit_learn() -> None:
    """Where it is installed, LightGBM and XGBoost spend over a second on importing it, for
    wrappers that Fairhead does not use. This is not for a user's own process."""
    sys.modules["sklearn"] = None  # type: ignore[assignment]


def import_onnxruntime() -> Any:
    """It reports to its maker unless told not to before it is imported."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    return import_module("onnxruntime")
