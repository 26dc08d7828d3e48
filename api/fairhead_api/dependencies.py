"""What routes ask for by name. The application's lifespan and the gate provide it."""

from typing import Annotated, Any

from fastapi import Depends, Request

from fairhead_api.keyring import Caller, Keyring
from fairhead_api.patience import Patience
from fairhead_api.polling import Poller
from fairhead_api.workshop import Workshop
from fairhead_store.blobs import Blobs
from fairhead_store.database import Database
from fairhead_store.publisher import Publisher
from fairhead_store.settings import Settings
from fairhead_store.settings.access import ProjectLimits


def _from_state(name: str) -> Any:
    async def provide(request: Request) -> object:
        return getattr(request.state, name)

    return Depends(provide)


SettingsDep = Annotated[Settings, _from_state("settings")]
DatabaseDep = Annotated[Database, _from_state("database")]
BlobsDep = Annotated[Blobs, _from_state("blobs")]
PublisherDep = Annotated[Publisher, _from_state("publisher")]
PatienceDep = Annotated[Patience, _from_state("patience")]
WorkshopDep = Annotated[Workshop, _from_state("workshop")]
KeyringDep = Annotated[Keyring, _from_state("keyring")]
CallerDep = Annotated[Caller, _from_state("caller")]
LimitsDep = Annotated[ProjectLimits, _from_state("limits")]


async def check_key_again(request: Request) -> None:
    """For a request that has lasted: its key may be revoked by now, or the database frozen."""
    await request.state.keyring.identify(request.state.caller.secret)


async def _project(caller: CallerDep) -> str:
    return caller.project


async def _poller(request: Request, patience: PatienceDep) -> Poller:
    return Poller(patience, request.state.is_stopping, lambda: check_key_again(request))


ProjectDep = Annotated[str, Depends(_project)]
PollerDep = Annotated[Poller, Depends(_poller)]
