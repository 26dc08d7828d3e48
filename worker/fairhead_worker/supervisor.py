"""Takes a job from its claim to its outcome, with the training in another process."""

import logging
import os
import socket
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

from fairhead.progress import Progress
from fairhead.spec import parse_spec
from fairhead_store import transitions
from fairhead_store.blobs import Blobs
from fairhead_store.database import UNAVAILABLE, Database
from fairhead_store.erasure import erase_attempt
from fairhead_store.inputs import Inputs, find_inputs
from fairhead_store.outcomes import Crashed, Interrupted, Outcome
from fairhead_store.publisher import mark_messages_lost
from fairhead_store.records import find
from fairhead_store.settings import Settings
from fairhead_store.tables import JobRecord
from fairhead_store.transitions import Lease
from fairhead_worker.lease_timer import LeaseTimer
from fairhead_worker.protocol import Assignment
from fairhead_worker.training_process import TrainingProcess

logger = logging.getLogger(__name__)

T = TypeVar("T")

_HEARTBEAT_SECONDS = 0.5
_RETRY_SECONDS = 1


class Supervisor:
    def __init__(self, settings: Settings) -> None:
        # A plain flag, because a signal handler sets it and must take no lock.
        self.stopping = False
        self._settings = settings
        self._database = Database(settings.database_url)
        self._blobs = Blobs(settings.storage_folder)
        self._name = f"{socket.gethostname()}:{os.getpid()}"
        # Importing torch takes seconds, so the next job's process is always started already.
        self._waiting = TrainingProcess()

    def run(self, job_id: str) -> None:
        # An outage gets this far only at shutdown, and then the sweeper finds the job.
        with suppress(*UNAVAILABLE):
            if self.stopping:
                mark_messages_lost(self._database, job_id)
            elif lease := self._outlast_outage(lambda: self._claim(job_id)):
                logger.info("%s: attempt %d started", job_id, lease.attempt)
                self._finish(lease, self._attempt(lease))

    def close(self) -> None:
        self._waiting.close()
        self._database.close()

    def _claim(self, job_id: str) -> Lease | None:
        return transitions.claim(
            self._database, job_id, worker=self._name, lease_seconds=self._settings.lease_seconds
        )

    def _attempt(self, lease: Lease) -> Outcome:
        try:
            with self._blobs.scratch() as scratch, closing(self._take_process()) as process:
                process.assign(self._assignment(lease, scratch))
                return self._watch(lease, process)
        except UNAVAILABLE:
            return Interrupted()
        except Exception as error:
            logger.exception("%s: the attempt could not be supervised", lease.job_id)
            return Crashed.by(error)

    def _take_process(self) -> TrainingProcess:
        if not self._waiting.is_alive:
            self._waiting.close()
            self._waiting = TrainingProcess()
        process, self._waiting = self._waiting, TrainingProcess()
        return process

    def _assignment(self, lease: Lease, scratch: Path) -> Assignment:
        with self._database.read() as session:
            spec = find(session, JobRecord, lease.job_id).submitted_spec
            inputs = Inputs.of(find_inputs(session, parse_spec(spec)))
        return Assignment(
            job_id=lease.job_id,
            attempt=lease.attempt,
            spec=spec,
            inputs=inputs,
            device=self._settings.device,
            limits=self._settings.limits,
            storage=self._settings.storage_folder,
            scratch=scratch,
        )

    def _watch(self, lease: Lease, process: TrainingProcess) -> Outcome:
        timer = LeaseTimer(lease.seconds, on_lapse=process.kill)
        unrecorded: list[Progress] = []
        try:
            while not self.stopping:
                outcome = process.wait(_HEARTBEAT_SECONDS)
                unrecorded += process.take_updates()
                with suppress(*UNAVAILABLE):
                    if transitions.heartbeat(self._database, lease, unrecorded) != "continue":
                        break
                    timer.renew()
                    unrecorded.clear()
                if timer.lapsed and isinstance(outcome, Crashed):
                    break
                if outcome:
                    return outcome
            return Interrupted()
        finally:
            timer.cancel()

    def _finish(self, lease: Lease, outcome: Outcome) -> None:
        kept = self._outlast_outage(lambda: transitions.finish(self._database, lease, outcome))
        # Earlier attempts can no longer commit, and their workers may be dead.
        for attempt in range(1, lease.attempt if kept else lease.attempt + 1):
            erase_attempt(self._blobs, lease.job_id, attempt)
        cause = f": {outcome.cause}" if isinstance(outcome, Crashed) else ""
        logger.info(
            "%s: attempt %d ended as %s%s", lease.job_id, lease.attempt, outcome.type, cause
        )

    def _outlast_outage(self, call: Callable[[], T]) -> T:
        """Holds on to the message or the result. Giving up would drain the queue for nothing."""
        while True:
            try:
                return call()
            except UNAVAILABLE as error:
                if self.stopping:
                    raise
                logger.warning("The database is down, and the worker waits for it: %s", error)
                time.sleep(_RETRY_SECONDS)
