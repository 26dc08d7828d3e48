"""What an exception means for the attempt that raised it."""

import logging

from fairhead.errors import InputError
from fairhead_store.blobs import StorageUnavailableError, is_disk_full
from fairhead_store.outcomes import Crashed, Outcome, Postponed, Refused

logger = logging.getLogger(__name__)


def outcome_of(error: Exception) -> Outcome:
    if is_disk_full(error):
        return Postponed(reason="A disk is full.")
    if isinstance(error, StorageUnavailableError):
        logger.warning("The storage is down: %s", error)
        return Postponed(reason="The storage is not answering.")
    if isinstance(error, InputError):
        return Refused.by(error)
    logger.error("The attempt crashed", exc_info=error)
    return Crashed.by(error)
