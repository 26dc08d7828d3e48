"""What an exception means for the attempt that raised it."""

import sys
import traceback

from fairhead.errors import InputError
from fairhead_store.blobs import StorageUnavailableError, is_disk_full
from fairhead_store.outcomes import Crashed, Outcome, Postponed, Refused


def outcome_of(error: Exception) -> Outcome:
    if is_disk_full(error):
        return Postponed(reason="A disk is full.")
    if isinstance(error, StorageUnavailableError):
        print(f"The storage is down: {error}", file=sys.stderr, flush=True)
        return Postponed(reason="The storage is not answering.")
    if isinstance(error, InputError):
        return Refused.by(error)
    print(trace(error), file=sys.stderr, flush=True)
    return Crashed.by(error)


def trace(error: BaseException) -> str:
    """A traceback without the errors' own texts, which may quote rows."""
    earlier = error.__cause__ or error.__context__
    frames = "".join(traceback.format_tb(error.__traceback__))
    return f"{trace(earlier) if earlier else 'Traceback:'}\n{frames}{Crashed.by(error).cause}"
