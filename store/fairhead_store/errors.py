"""The errors that the store raises."""

import errno
import os

from sqlalchemy import exc

from fairhead.errors import InputError

DATABASE_OUTAGES = (exc.OperationalError, exc.InterfaceError, exc.TimeoutError)
"""What an outage raises. The same call may work later."""


class StorageUnavailableError(Exception):
    """The bucket does not answer, or turns the service away. The same call may work later."""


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


MAKE_ROOM = "Delete datasets or models, or raise FAIRHEAD_MAX_STORED_BYTES."


class NoRoomError(Exception):
    def __init__(self, limit: int) -> None:
        super().__init__(f"This would take the project over its limit of {limit:,} stored bytes.")
        self.hint = MAKE_ROOM


class QueueFullError(Exception):
    def __init__(self, limit: int) -> None:
        super().__init__(f"The project has reached its limit of {limit:,} queued jobs.")
        self.hint = "Wait for a job to start, cancel one, or raise FAIRHEAD_MAX_QUEUED_JOBS."


def is_disk_full(error: BaseException | None) -> bool:
    """DuckDB and safetensors pass on the system's words for it, but not its number."""
    words = [os.strerror(number) for number in (errno.ENOSPC, errno.EDQUOT)]
    while error:
        if isinstance(error, OSError) and error.errno:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                return True
        elif not isinstance(error, InputError) and any(text in str(error) for text in words):
            return True
        error = error.__cause__ or error.__context__
    return False
