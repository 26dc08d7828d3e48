"""The routes' FastAPI dependencies. The lifespan and `AuthMiddleware` provide their values."""

from typing import Annotated, Any

from fastapi import Depends, Request

from fairhead_api.auth.authenticator import Authenticator, Caller
from fairhead_api.concurrency import Poller, ReadDeadline, TaskLimits
from fairhead_store.blobs.base import Blobs
from fairhead_store.database import Database
from fairhead_store.database.records import find_own
from fairhead_store.database.tables import DatasetRecord, JobRecord, ModelRecord, Resource
from fairhead_store.jobs.broker import Publisher
from fairhead_store.settings import ProjectLimits, Settings

_TABLES: dict[str, type[Resource]] = {
    "dataset_id": DatasetRecord,
    "job_id": JobRecord,
    "model_id": ModelRecord,
}
_SELF_CHECKING = {"get_job"}
"""Routes that check the project themselves, to save a query each time that they are polled."""


def _from_state(name: str) -> Any:
    async def provide(request: Request) -> object:
        return getattr(request.state, name)

    return Depends(provide)


SettingsDep = Annotated[Settings, _from_state("settings")]
DatabaseDep = Annotated[Database, _from_state("database")]
BlobsDep = Annotated[Blobs, _from_state("blobs")]
PublisherDep = Annotated[Publisher, _from_state("publisher")]
ReadDeadlineDep = Annotated[ReadDeadline, _from_state("read_deadline")]
TaskLimitsDep = Annotated[TaskLimits, _from_state("task_limits")]
AuthenticatorDep = Annotated[Authenticator, _from_state("authenticator")]
CallerDep = Annotated[Caller, _from_state("caller")]
LimitsDep = Annotated[ProjectLimits, _from_state("limits")]


async def check_key_again(request: Request) -> None:
    """For a long request, whose key may have been revoked since it began."""
    await request.state.authenticator.identify(request.state.caller.secret)


async def _project(caller: CallerDep) -> str:
    return caller.project


async def _poller(request: Request, read_deadline: ReadDeadlineDep) -> Poller:
    return Poller(read_deadline, request.state.is_stopping, lambda: check_key_again(request))


ProjectDep = Annotated[str, Depends(_project)]
PollerDep = Annotated[Poller, Depends(_poller)]


async def check_path_ids(request: Request) -> None:
    """Answers 404 unless each id in the path belongs to the caller's project."""

    def check() -> None:
        with request.state.database.read() as session:
            for name, record_id in request.path_params.items():
                # A parameter that is not listed fails here, rather than going unchecked.
                find_own(session, request.state.caller.project, _TABLES[name], record_id)

    if request.path_params and request.scope["route"].name not in _SELF_CHECKING:
        await request.state.read_deadline.run(check)
