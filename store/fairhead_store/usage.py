"""What a project holds, counted from its records so that no tally can drift."""

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from fairhead_store.records import ConflictError
from fairhead_store.settings.access import ProjectLimits
from fairhead_store.tables import DatasetRecord, JobRecord, ModelRecord, Resource, Status

_MAKE_ROOM = "Delete datasets or models, or raise FAIRHEAD_MAX_STORED_BYTES."


class NoRoomError(Exception):
    def __init__(self, limit: int) -> None:
        super().__init__(f"This would take the project over its limit of {limit:,} stored bytes.")
        self.hint = _MAKE_ROOM


class QueueFullError(Exception):
    def __init__(self, limit: int) -> None:
        super().__init__(f"The project has reached its limit of {limit:,} queued jobs.")
        self.hint = "Wait for a job to start, cancel one, or raise FAIRHEAD_MAX_QUEUED_JOBS."


def stored_bytes(session: Session, project: str) -> int:
    """Of tables, archives and bundles. An archive that datasets share counts once."""
    archives = select(DatasetRecord.archive_key, DatasetRecord.archive_bytes)
    sums = (
        select(func.sum(DatasetRecord.table_bytes)).filter_by(project=project),
        select(func.sum(archives.filter_by(project=project).distinct().subquery().c.archive_bytes)),
        select(func.sum(ModelRecord.size_bytes)).filter_by(project=project),
    )
    return sum(int(session.scalar(query) or 0) for query in sums)


def count_jobs(session: Session, project: str, status: Status) -> int:
    query = select(func.count()).select_from(JobRecord).filter_by(project=project, status=status)
    return session.execute(query).scalar_one()


def check_growth(session: Session, added: Resource, limits: ProjectLimits) -> None:
    """Raises if the record that this transaction has added takes its project too far."""
    is_over = stored_bytes(session, added.project) > limits.max_stored_bytes
    if not isinstance(added, JobRecord):
        if is_over:
            raise NoRoomError(limits.max_stored_bytes)
    elif is_over:
        # A job's model is never thrown away for want of room, so this is what bounds them.
        detail = f"The project is over its limit of {limits.max_stored_bytes:,} stored bytes."
        raise ConflictError("project_full", detail, hint=_MAKE_ROOM)
    elif count_jobs(session, added.project, Status.QUEUED) > limits.max_queued_jobs:
        raise QueueFullError(limits.max_queued_jobs)
