"""The `FAIRHEAD_*` variables. With none set, everything lives in one folder."""

import json
import re
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import unquote, urlsplit

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FilePath,
    PositiveInt,
    StringConstraints,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict
from sqlalchemy import URL

from fairhead.common.limits import Limits

PROJECT_PATTERN = r"^[a-z0-9][a-z0-9_-]{0,62}$"
LogFormat = Literal["auto", "json", "text"]

_FromCommas = BeforeValidator(
    lambda value: [part.strip() for part in value.split(",")] if isinstance(value, str) else value
)
# Left to pydantic-settings, bad JSON would not be a validation error.
_FromJson = BeforeValidator(lambda value: json.loads(value) if isinstance(value, str) else value)
_Prefix = Annotated[str, StringConstraints(pattern=r"^(file:///|s3://[\w.-]+(/|$))")]
_Host = Annotated[
    str,
    StringConstraints(
        to_lower=True, pattern=r"^((\*\.)?[A-Za-z0-9_.-]+|\[[0-9A-Fa-f:]+\])(:(\d+|\*))?$"
    ),
]


class InfrastructureSettings(BaseModel):
    """Where the service keeps things, and how it runs jobs."""

    data_dir: Path = Path("fairhead-data")
    database_url: str = Field("", repr=False, pattern=r"^($|(sqlite|postgresql)(\+\w+)?://)")
    broker_url: str = Field("", repr=False, pattern=r"^($|rediss?://)")
    broker_ca_file: FilePath | None = None
    """The certificates of the private authority that vouches for Redis, as PEM."""
    storage_url: str = ""
    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    lease_seconds: float = Field(30, ge=2)
    poll_seconds: float = Field(2, gt=0)
    """How often an idle worker looks for a job that no message has told it of."""
    idle_exit_seconds: float | None = Field(None, gt=0)
    """A worker stops once it has had no job for this long."""
    keep_warm_seconds: float = Field(300, gt=0)
    """How long after its last job a worker keeps torch in memory, to start the next at once."""
    default_time_limit_seconds: float = Field(24 * 3600, gt=0)
    max_time_limit_seconds: float = Field(7 * 24 * 3600, gt=0)
    max_cache_bytes: int = Field(50 * 2**30, ge=0)
    """The cap on each project's caches."""
    max_copies_bytes: int = Field(50 * 2**30, ge=0)
    """The cap on each machine's local copies of a bucket's blobs."""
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

    @field_validator("broker_url")
    @classmethod
    def _check_broker(cls, url: str) -> str:
        # kombu takes any word that it does not know for `none`.
        for word in re.findall(r"[?&]ssl_cert_reqs=([^&;]+)", url):
            if not re.fullmatch(r"required|optional|none|CERT_(REQUIRED|OPTIONAL|NONE)", word):
                raise ValueError("ssl_cert_reqs must be required, optional or none")
        return url

    @field_validator("broker_ca_file")
    @classmethod
    def _check_broker_uses_tls(cls, file: Path | None, others: ValidationInfo) -> Path | None:
        if file and not others.data.get("broker_url", "rediss:").startswith("rediss:"):
            raise ValueError("this needs a FAIRHEAD_BROKER_URL that starts with rediss://")
        return file and file.absolute()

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


class ProjectLimits(BaseModel):
    model_config = ConfigDict(extra="forbid")

    max_upload_bytes: PositiveInt = 20 * 2**30
    max_stored_bytes: PositiveInt = 2**40
    max_queued_jobs: PositiveInt = 10_000
    max_running_jobs: PositiveInt = 64
    max_requests_per_minute: PositiveInt = 30_000
    max_prediction_rows: PositiveInt = 10_000
    """In one request for predictions. An image counts as a row."""
    max_prediction_bytes: PositiveInt = 32 * 2**20
    source_prefixes: Annotated[tuple[_Prefix, ...], NoDecode, _FromCommas] = ()
    """The URLs under which datasets may be registered."""


class Settings(BaseSettings, InfrastructureSettings, ProjectLimits, Limits):
    model_config = SettingsConfigDict(
        env_prefix="FAIRHEAD_",
        frozen=False,
        env_ignore_empty=True,
        allow_inf_nan=False,
        # The URLs may hold passwords.
        hide_input_in_errors=True,
    )

    require_keys: bool = False
    """Refuse requests without a key even before the first key exists."""
    metrics_token: str | None = Field(None, min_length=16, repr=False)
    projects: Annotated[
        dict[Annotated[str, StringConstraints(pattern=PROJECT_PATTERN)], ProjectLimits],
        NoDecode,
        _FromJson,
    ] = Field(default_factory=dict)
    """By project, the limits that differ from everyone's."""
    idempotency_seconds: float = Field(24 * 3600, gt=0, le=10**8)
    database_wait_seconds: float = Field(5, gt=0)
    """How long a request waits for a silent database."""
    upload_idle_seconds: float = Field(300, gt=0)
    max_loaded_model_bytes: PositiveInt = 2 * 2**30
    """The cap on the models that each API process keeps in memory for online prediction."""
    prediction_threads: PositiveInt = 1
    """How many large requests for predictions an API process computes at once, each on one core."""
    log_format: LogFormat = "auto"
    """`auto` is text on a terminal, and JSON elsewhere."""
    webhook_hosts: Annotated[tuple[_Host, ...], NoDecode, _FromCommas] = ()
    webhook_retry_seconds: float = Field(5, gt=0, le=3600)
    """The wait after a first failure. Each later one is three times as long."""

    @property
    def limits(self) -> Limits:
        return Limits(**{name: getattr(self, name) for name in Limits.model_fields})

    def limits_of(self, project: str) -> ProjectLimits:
        common = {name: getattr(self, name) for name in ProjectLimits.model_fields}
        own = self.projects.get(project, ProjectLimits()).model_dump(exclude_unset=True)
        return ProjectLimits(**common | own)
