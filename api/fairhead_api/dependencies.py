"""What routes ask for by name. The application's lifespan provides it."""

from typing import Annotated, Any

from fastapi import Depends, Request

from fairhead_api.polling import Poller
from fairhead_store.blobs import Blobs
from fairhead_store.database import Database
from fairhead_store.publisher import Publisher
from fairhead_store.settings import Settings


def _from_state(name: str) -> Any:
    async def provide(request: Request) -> object:
        return getattr(request.state, name)

    return Depends(provide)


SettingsDep = Annotated[Settings, _from_state("settings")]
DatabaseDep = Annotated[Database, _from_state("database")]
BlobsDep = Annotated[Blobs, _from_state("blobs")]
PollerDep = Annotated[Poller, _from_state("poller")]
PublisherDep = Annotated[Publisher, _from_state("publisher")]
