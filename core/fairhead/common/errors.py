"""Errors and warnings about a user's data, spec or model."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches


class InputError(ValueError):
    """The data, the spec or a bundle cannot be used. Retrying without a change will fail again.

    Attributes:
        code: A stable name for the cause, such as `unknown_column`.
        message: What is wrong, in words.
        field: The dotted path of the spec field or upload option at fault, or None.
        hint: What to do about it, or None.
    """

    def __init__(
        self, code: str, message: str, *, field: str | None = None, hint: str | None = None
    ) -> None:
        super().__init__(f"{message} {hint}" if hint else message)
        self.code = code
        self.message = message
        self.field = field
        self.hint = hint


class UnreachableError(InputError):
    """Something that the spec names cannot be fetched now. A later attempt may succeed."""


def suggest(wanted: str, choices: Iterable[str], most: int = 12) -> str:
    """A hint that names the nearest choice, or lists the choices if none is near."""
    names = list(choices)
    by_folded = {name.casefold(): name for name in names}
    if nearest := get_close_matches(wanted.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return f"Choose from {', '.join(map(repr, names[:most]))}{more}."


class InputWarning(UserWarning):
    """A model may have misread some inputs, such as categories that it did not see in training."""


@dataclass(frozen=True)
class Notice:
    """One of a report's `warnings`: a stable code, and a message in plain words."""

    code: str
    message: str
