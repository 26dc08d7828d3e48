"""Limits on the size of one upload or job. The service reads them from its settings."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, PositiveInt

from fairhead.common.errors import InputError

_UPLOAD_REFUSALS = {
    "max_unpacked_bytes": ("too_large_unpacked", "The file unpacks to more than {:,} bytes."),
    "max_archive_files": ("too_many_files", "The archive has more than {:,} files and folders."),
    "max_columns": (
        "too_many_columns",
        "The table has more than {:,} columns, counting each number of an embedding.",
    ),
}


class Limits(BaseModel):
    model_config = ConfigDict(frozen=True)

    max_unpacked_bytes: PositiveInt = 100 * 2**30
    max_archive_files: PositiveInt = 2_000_000
    max_image_pixels: PositiveInt = 120_000_000
    max_columns: PositiveInt = 20_000
    max_groups: PositiveInt = 256
    max_classes: PositiveInt = 100
    max_fits: PositiveInt = 100_000
    allowed_pretrained: str | None = None
    """Comma-separated patterns for the backbones whose published weights a job may use."""
    pretrained_folder: Path | None = None
    """A folder of pretrained weights. If it is set, none are downloaded."""

    def allows_pretrained(self, name: str) -> bool:
        patterns = "*" if self.allowed_pretrained is None else self.allowed_pretrained
        return any(fnmatchcase(name, each) for each in patterns.replace(",", " ").split())

    def check(
        self, limit: Literal["max_unpacked_bytes", "max_archive_files", "max_columns"], amount: int
    ) -> None:
        """Refuses an upload whose `amount` is over the limit."""
        if amount > (most := getattr(self, limit)):
            code, message = _UPLOAD_REFUSALS[limit]
            hint = f"Send less, or raise FAIRHEAD_{limit.upper()}."
            raise InputError(code, message.format(most), hint=hint)


DEFAULT_LIMITS = Limits()
