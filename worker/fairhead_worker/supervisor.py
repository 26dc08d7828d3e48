"""Takes jobs from their claim to their outcome, with the training in another process."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from fairhead.common.progress import Progress
from fairhead.spec import parse_spec
from fairhead_store.blobs import paths
from fairhead_store.blobs.base import Blobs
from fairhead_store.database import Database
from fairhead_store.database.records import find, new_id
from fairhead_store.database.tables import JobRecord
from fairhead_store.errors import DATABASE_OUTAGES
from fairhead_store.jobs import transitions
from fairhead_store.jobs.inputs import JobInputs, find_inputs
from fairhead_store.jobs.outcomes import Crashed, Interrupted, Outcome, Postponed, Refused
from fairhead_store.jobs.scheduling import claim_next
from fairhead_store.jobs.transitions import Lease
from fairhead_store.logs import log_context
from fairhead_store.settings import Settings
from fairhead_worker.protocol import Assignment, outcome_of
from fairhead_worker.training_process import CannotTrainError, ForkServer, TrainingProcess

logger = logging.getLogger(__name__)

_HEARTBEAT_SECONDS = 0.5
_RETRY_SECONDS = 1
_FINAL = ("succeeded", "refused")


class Supervisor:
    def __init__(self, settings: Settings, database: Database, blobs: Blobs) -> None:
        self.id = new_id("wrk")
        # A plain flag, because a signal handler sets it and must take no lock.
        self.stopping = False
        self.is_broken = False
        self._database = database
        self._blobs = blobs
        self._busy = threading.Lock()
        self._forks = ForkServer(settings)
        self.device = self._forks.device
        # `auto` is settled once, so that no job runs on another device than the announced one.
        settled = self.device.type if settings.device == "auto" else settings.device
        self._settings = settings.model_copy(update={"device": settled})
        self._idle_since = time.monotonic()

    def work(self) -> None:
        """Runs jobs until none is left for this worker. A second caller waits for the first."""
        # The next call tries again. If the outage meets a shutdown, the sweeper finds the job.
        with self._busy, suppress(*DATABASE_OUTAGES):
            while lease := self._claim():
                with log_context(job_id=lease.job_id, attempt=lease.attempt):
                    logger.info("The attempt started")
                    outcome = self._attempt(lease)
                    self._finish(lease, outcome)
                self._idle_since = time.monotonic()
                if isinstance(outcome, Postponed):
                    # Leaves the backlog to workers whose disk and storage are well.
                    time.sleep(_RETRY_SECONDS)
            limit = self._settings.idle_exit_seconds
            if limit and not self.stopping and time.monotonic() - self._idle_since >= limit:
                logger.info("No job has come for %g s, so the worker stops", limit)
                self._stop()

    def close(self) -> None:
        self._forks.close()

    def _claim(self) -> Lease | None:
        if not self.stopping and not self._forks.is_alive:
            self._restart_forks()
        if self.stopping:
            return None
        return claim_next(self._database, self._settings, worker=self.id, queue=self.device.queue)

    def _restart_forks(self) -> None:
        self._forks.close()
        try:
            self._forks = ForkServer(self._settings)
        except CannotTrainError as error:
            logger.error("%s", error)
            self.is_broken = True
            self._stop()

    def _stop(self) -> None:
        self.stopping = True
        os.kill(os.getpid(), signal.SIGTERM)

    def _attempt(self, lease: Lease) -> Outcome:
        try:
            with self._blobs.scratch() as scratch:
                assignment = self._assignment(lease, scratch)
                with closing(TrainingProcess(self._forks, assignment)) as process:
                    return self._watch(lease, process)
        except DATABASE_OUTAGES:
            return Interrupted()
        except Exception as error:
            return outcome_of(error)

    def _assignment(self, lease: Lease, scratch: Path) -> Assignment:
        with self._database.read() as session:
            job = find(session, JobRecord, lease.job_id)
            inputs = JobInputs.of(find_inputs(session, parse_spec(job.submitted_spec), job.project))
        return Assignment(
            job_id=lease.job_id,
            attempt=lease.attempt,
            spec=job.submitted_spec,
            inputs=inputs,
            cache_prefix=paths.cache_prefix(job.project, inputs.digests),
            limits=self._settings.limits,
            settings=self._settings,
            scratch=scratch,
        )

    def _watch(self, lease: Lease, process: TrainingProcess) -> Outcome:
        timer = LeaseTimer(lease.seconds, on_lapse=process.kill)
        unrecorded: list[Progress] = []
        try:
            while not self.stopping:
                outcome = process.wait(_HEARTBEAT_SECONDS)
                unrecorded += process.take_updates()
                with suppress(*DATABASE_OUTAGES):
                    order = transitions.heartbeat(self._database, lease, unrecorded)
                    if order == "time_up":
                        return outcome if outcome and outcome.type in _FINAL else _too_slow(lease)
                    if order != "continue":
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
        """Holds on to the result for as long as the database is down."""
        while True:
            try:
                transitions.finish(self._database, lease, outcome)
                break
            except DATABASE_OUTAGES as error:
                if self.stopping:
                    raise
                logger.warning("The database is down, and the worker waits for it: %s", error)
                time.sleep(_RETRY_SECONDS)
        logger.info("The attempt ended as %s", _describe(outcome))


def _too_slow(lease: Lease) -> Refused:
    return Refused(
        code="time_limit_exceeded",
        detail=f"The job ran past its time limit of {lease.time_limit:,g} seconds.",
        field="time_limit_seconds",
        hint="Ask for more time, up to the operator's maximum, or for fewer epochs.",
    )


def _describe(outcome: Outcome) -> str:
    """Describes an outcome for the log, without a refusal's message, which may quote rows."""
    match outcome:
        case Crashed(cause=why) | Postponed(reason=why) | Refused(code=why):
            return f"{outcome.type}: {why}"
    return outcome.type


class LeaseTimer:
    def __init__(self, seconds: float, on_lapse: Callable[[], None]) -> None:
        self.lapsed = False
        self._seconds = seconds
        self._on_lapse = on_lapse
        self._timer = self._start()

    def renew(self) -> None:
        self._timer.cancel()
        self._timer = self._start()

    def cancel(self) -> None:
        self._timer.cancel()

    def _start(self) -> threading.Timer:
        timer = threading.Timer(self._seconds, self._lapse)
        timer.daemon = True
        timer.start()
        return timer

    def _lapse(self) -> None:
        self.lapsed = True
        self._on_lapse()
