"""The `FAIRHEAD_*` variables. With none set, everything lives in one folder."""

from pydantic_settings import BaseSettings, SettingsConfigDict

from fairhead.common.limits import Limits
from fairhead_store.settings.access import AccessSettings
from fairhead_store.settings.infrastructure import InfrastructureSettings, sqlite_url
from fairhead_store.settings.monitoring import MonitoringSettings

__all__ = ["Settings", "sqlite_url"]


class Settings(BaseSettings, InfrastructureSettings, AccessSettings, MonitoringSettings, Limits):
    model_config = SettingsConfigDict(
        env_prefix="FAIRHEAD_",
        frozen=False,
        env_ignore_empty=True,
        allow_inf_nan=False,
        # The URLs may hold passwords.
        hide_input_in_errors=True,
    )

    @property
    def limits(self) -> Limits:
        return Limits(**{name: getattr(self, name) for name in Limits.model_fields})
