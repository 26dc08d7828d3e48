from dataclasses import dataclass


@dataclass(frozen=True)
class Notice:
    """One of a report's `warnings`: a stable code, and a message in plain words."""

    code: str
    message: str
