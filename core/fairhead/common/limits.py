"""Limits on the size of one upload or job. The service reads them from its settings."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, PositiveInt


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
    """Comma-separated patterns for the timm names whose weights a job may use. None allows all."""
    pretrained_folder: Path | None = None
    """A folder of pretrained weights. If it is set, none are downloaded."""


DEFAULT_LIMITS = Limits()
