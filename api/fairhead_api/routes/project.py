from fastapi import APIRouter

from fairhead_api.dependencies import CallerDep, DatabaseDep, LimitsDep
from fairhead_api.schemas import View
from fairhead_store.admission import count_jobs, stored_bytes
from fairhead_store.database.tables import Status
from fairhead_store.settings.access import ProjectLimits

router = APIRouter(prefix="/v1/project", tags=["project"])


class Usage(View):
    stored_bytes: int
    queued_jobs: int
    running_jobs: int


class Project(View):
    name: str
    read_only: bool
    """Whether the caller's key is."""
    usage: Usage
    limits: ProjectLimits


@router.get("")
def get_project(caller: CallerDep, limits: LimitsDep, database: DatabaseDep) -> Project:
    """The caller's project, with what it uses and what it may use."""
    with database.read() as session:
        usage = Usage(
            stored_bytes=stored_bytes(session, caller.project),
            queued_jobs=count_jobs(session, caller.project, Status.QUEUED),
            running_jobs=count_jobs(session, caller.project, Status.RUNNING),
        )
    return Project(name=caller.project, read_only=caller.read_only, usage=usage, limits=limits)
