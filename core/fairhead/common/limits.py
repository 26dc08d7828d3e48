"""What one upload or job may ask of a machine. The service reads these from its settings."""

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
    """Patterns, between commas, of the timm names whose weights a job may use. Unset: any."""
    pretrained_folder: Path | None = None
    """Holds published weights, which are then never fetched."""


DEFAULT_LIMITS = Limits()
