"""Finding a record by an id that a user gave."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Literal, TypeVar

from sqlalchemy.orm import Session

from fairhead_store.database import Database
from fairhead_store.ids import is_id
from fairhead_store.tables import Resource

R = TypeVar("R", bound=Resource)


class NotFoundError(LookupError):
    def __init__(self, noun: str, record_id: str) -> None:
        super().__init__(f"There is no {noun} {record_id!r}.")
        self.code = f"{noun}_not_found"
        self.hint = f"GET /v1/{noun}s lists them."


class ConflictError(Exception):
    """The record's present state does not allow what was asked."""

    def __init__(self, code: str, message: str, *, hint: str) -> None:
        super().__init__(message)
        self.code = code
        self.hint = hint


def find(
    session: Session, table: type[R], record_id: str, lock: Literal["keep", "change"] | None = None
) -> R:
    """Any number of transactions can `keep` a record, and none can `change` it meanwhile."""
    locking = {"read": lock == "keep"} if lock else None
    # Other text is not worth a query, and may hold a NUL, which Postgres refuses.
    record = session.get(table, record_id, with_for_update=locking) if is_id(record_id) else None
    if record is None:
        raise NotFoundError(table.noun, record_id)
    return record


def find_own(session: Session, project: str, table: type[R], record_id: str) -> R:
    """To a project, another's record is one that does not exist."""
    record = find(session, table, record_id)
    if record.project != project:
        raise NotFoundError(table.noun, record_id)
    return record


@contextmanager
def reading_files_of(database: Database, records: Sequence[Resource]) -> Iterator[None]:
    """If the block fails because one of these was deleted under it, says that instead."""
    try:
        yield
    except Exception:
        for record in records:
            with database.read() as session:
                find(session, type(record), record.id)
        raise
