"""Keeps each project to its own records, on every route that has an id in its path."""

from fastapi import Request

from fairhead_api.dependencies import DatabaseDep, PatienceDep
from fairhead_store.records import find_own
from fairhead_store.tables import DatasetRecord, JobRecord, ModelRecord, Resource

_TABLES: dict[str, type[Resource]] = {
    "dataset_id": DatasetRecord,
    "job_id": JobRecord,
    "model_id": ModelRecord,
}
_SELF_CHECKING = {"get_job"}
"""It is polled, so it checks in the one query that it makes."""


async def check_path_ids(request: Request, database: DatabaseDep, patience: PatienceDep) -> None:
    """A record never changes its project, so the route may then use the id freely."""

    def check() -> None:
        with database.read() as session:
            for name, record_id in request.path_params.items():
                # A parameter that is not listed fails here, rather than going unchecked.
                find_own(session, request.state.caller.project, _TABLES[name], record_id)

    if request.path_params and request.scope["route"].name not in _SELF_CHECKING:
        await patience.ask(check)
