"""Keeps Python's garbage collector from slowing a process's start.

Importing torch makes a million objects that live for ever, and collecting among them as they come
takes a third of the time.
"""

import atexit
import gc

_USUAL = gc.get_threshold()
_OBJECTS_BETWEEN_COLLECTIONS = 200_000


def collect_seldom() -> None:
    """For a process that is about to import large libraries. It also skips the last collection."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


def collect_as_usual() -> None:
    """For one that has done so. Collections leave out what exists by now, so a fork's do not
    touch, and so copy, every page."""
    gc.freeze()
    gc.set_threshold(*_USUAL)
