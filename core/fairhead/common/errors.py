"""The errors and warnings that Fairhead gives about what it was given."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches


class InputError(ValueError):
    """Data, a spec or a bundle that cannot work. Trying again unchanged fails again.

    `code` is stable, `field` is the dotted path of the spec field at fault, and `hint` says what
    to do about it.
    """

    def __init__(
        self, code: str, message: str, *, field: str | None = None, hint: str | None = None
    ) -> None:
        super().__init__(f"{message} {hint}" if hint else message)
        self.code = code
        self.message = message
        self.field = field
        self.hint = hint


def suggest(wanted: str, choices: Iterable[str], most: int = 12) -> str:
    """A hint that names the nearest choice, or lists the choices if none is near."""
    names = list(choices)
    by_folded = {name.casefold(): name for name in names}
    if nearest := get_close_matches(wanted.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return f"Choose from {', '.join(map(repr, names[:most]))}{more}."


class InputWarning(UserWarning):
    """A model has scored inputs that it may have misread, such as categories that are new to it."""


@dataclass(frozen=True)
class Notice:
    """One of a report's `warnings`: a stable code, and a message in plain words."""

    code: str
    message: str
