"""Who may call the API, and how much each project may ask of it."""

from pydantic import BaseModel, Field


class AccessSettings(BaseModel):
    max_upload_bytes: int = Field(20 * 2**30, gt=0)
