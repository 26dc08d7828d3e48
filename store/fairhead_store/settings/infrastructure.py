"""Where the service keeps things, and how it runs jobs."""

import re
from pathlib import Path
from typing import Self
from urllib.parse import unquote, urlsplit

from pydantic import BaseModel, Field, field_validator, model_validator
from sqlalchemy import URL


class InfrastructureSettings(BaseModel):
    data_dir: Path = Path("fairhead-data")
    database_url: str = Field("", repr=False, pattern=r"^($|(sqlite|postgresql)(\+\w+)?://)")
    broker_url: str = Field("", repr=False, pattern=r"^($|rediss?://)")
    storage_url: str = ""
    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    lease_seconds: float = Field(30, ge=2)
    poll_seconds: float = Field(2, gt=0)
    """How often an idle worker looks for a job that no message has told it of."""
    default_time_limit_seconds: float = Field(24 * 3600, gt=0)
    max_time_limit_seconds: float = Field(7 * 24 * 3600, gt=0)
    max_cache_bytes: int = Field(50 * 2**30, ge=0)
    """For each project."""
    max_copies_bytes: int = Field(50 * 2**30, ge=0)
    """Of a bucket's blobs, on each machine."""
    health_file: Path | None = None
    """A worker touches it whenever it has announced itself."""

    def time_limit(self, asked: float | None) -> float:
        return min(asked or self.default_time_limit_seconds, self.max_time_limit_seconds)

    @property
    def embedded_broker_path(self) -> Path | None:
        return None if self.broker_url else self.data_dir / "broker.db"

    @property
    def storage_folder(self) -> Path:
        url = urlsplit(self.storage_url)
        return Path(unquote(url.path) if url.scheme == "file" else self.storage_url).absolute()

    @field_validator("storage_url")
    @classmethod
    def _check_storage(cls, url: str) -> str:
        if "://" in url and not re.match(r"file:///|s3://[\w.-]+(/|$)", url):
            raise ValueError("give a folder's path, file:///path or s3://bucket/prefix")
        return url

    @model_validator(mode="after")
    def _default_to_data_dir(self) -> Self:
        self.data_dir = self.data_dir.absolute()
        self.database_url = self.database_url or sqlite_url(self.data_dir / "fairhead.db")
        self.storage_url = self.storage_url or str(self.data_dir / "storage")
        return self


def sqlite_url(path: Path) -> str:
    return URL.create("sqlite", database=str(path)).render_as_string()
