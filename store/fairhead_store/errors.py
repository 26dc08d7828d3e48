"""The errors that the store raises."""

import errno
import os
from collections.abc import Mapping
from dataclasses import dataclass

from sqlalchemy import exc

from fairhead.common.errors import InputError

DATABASE_OUTAGES = (exc.OperationalError, exc.InterfaceError, exc.TimeoutError)
"""The errors of a database outage. The same call may work later."""


class StorageUnavailableError(Exception):
    """The bucket does not answer, or turns the service away. The same call may work later."""


@dataclass(eq=False)
class RefusalError(Exception):
    """A request that cannot be met, with the HTTP status and the stable code to answer it with."""

    status: int
    code: str
    detail: str
    hint: str
    headers: Mapping[str, str] | None = None

    def __str__(self) -> str:
        return self.detail


class NotFoundError(RefusalError):
    def __init__(self, noun: str, record_id: str) -> None:
        detail = f"There is no {noun} {record_id!r}."
        super().__init__(404, f"{noun}_not_found", detail, f"GET /v1/{noun}s lists them.")


class ConflictError(RefusalError):
    """The record's current state does not allow what was asked."""

    def __init__(self, code: str, detail: str, *, hint: str) -> None:
        super().__init__(409, code, detail, hint)


def is_disk_full(error: BaseException | None) -> bool:
    """Also searches the messages, since DuckDB and safetensors do not pass on the errno."""
    words = [os.strerror(number) for number in (errno.ENOSPC, errno.EDQUOT)]
    while error:
        if isinstance(error, OSError) and error.errno:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                return True
        elif not isinstance(error, InputError) and any(text in str(error) for text in words):
            return True
        error = error.__cause__ or error.__context__
    return False
