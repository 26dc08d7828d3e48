"""Record ids, and looking a record up by an id that came from a request."""

import re
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Literal, TypeVar

from sqlalchemy.orm import Session

from fairhead.common.errors import InputError
from fairhead_store.database import Database
from fairhead_store.database.tables import Erasure, Resource
from fairhead_store.errors import NotFoundError

ID_PATTERN = r"^[a-z]{2,3}_[0-9a-f]{26}$"
LOOKUP_SECONDS = 0.1
"""For how long an API process trusts that a key is live or a model exists, from when it asked."""

R = TypeVar("R", bound=Resource)


def new_id(prefix: str) -> str:
    return f"{prefix}_{time.time_ns() // 1000:014x}{secrets.token_hex(6)}"


def is_id(text: str) -> bool:
    return re.fullmatch(ID_PATTERN, text) is not None


def find(
    session: Session,
    table: type[R],
    record_id: str,
    lock: Literal["shared", "exclusive"] | None = None,
) -> R:
    """Raises `NotFoundError`. A shared lock stops others from changing or deleting the record."""
    locking = {"read": lock == "shared"} if lock else None
    # Other text is not worth a query, and may hold a NUL, which Postgres refuses.
    record = session.get(table, record_id, with_for_update=locking) if is_id(record_id) else None
    if record is None:
        raise NotFoundError(table.noun, record_id)
    return record


def load(database: Database, table: type[R], record_id: str) -> R:
    """Like `find`, in a session of its own."""
    with database.read() as session:
        return find(session, table, record_id)


def find_own(session: Session, project: str, table: type[R], record_id: str) -> R:
    """Like `find`, but treats another project's record as not found."""
    record = find(session, table, record_id)
    if record.project != project:
        raise NotFoundError(table.noun, record_id)
    return record


@contextmanager
def not_found_if_deleted(database: Database, records: Sequence[Resource]) -> Iterator[None]:
    """Raises `NotFoundError` if the block fails and one of `records` has been deleted meanwhile."""
    try:
        yield
    except Exception:
        for record in records:
            load(database, type(record), record.id)
        raise


def find_named(session: Session, project: str, table: type[R], record_id: str, field: str) -> R:
    """Like `find_own`, but reports a missing record as a fault of the request's `field`."""
    try:
        return find_own(session, project, table, record_id)
    except NotFoundError as error:
        raise InputError(error.code, str(error), field=field, hint=error.hint) from None


def outlast_lookups() -> None:
    """Call this after revoking or erasing. Once it returns, no process trusts what it knew."""
    time.sleep(LOOKUP_SECONDS)


def schedule_erasures(session: Session, *prefixes: str) -> list[Erasure]:
    """After the commit, the blobs under `prefixes` that no record refers to will be erased."""
    erasures = [Erasure(prefix=prefix) for prefix in prefixes]
    session.add_all(erasures)
    return erasures
