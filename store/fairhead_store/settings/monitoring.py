"""What the service tells the outside: logs and webhooks."""

from pydantic import BaseModel


class MonitoringSettings(BaseModel):
    pass
