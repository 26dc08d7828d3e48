"""One attempt's work, inside the training process: fetch, train, store."""

import time
from pathlib import Path

from fairhead.pipeline import run_job
from fairhead.pipeline.result import Result
from fairhead.progress import OnProgress
from fairhead.spec import parse_spec
from fairhead_store.blobs import open_blobs, paths
from fairhead_store.blobs.base import Blobs
from fairhead_store.errors import StorageUnavailableError
from fairhead_store.jobs.outcomes import Outcome, StoredModel, Succeeded
from fairhead_store.models import summary_of
from fairhead_worker.protocol import Assignment, outcome_of

_OUTAGE_SECONDS = 120


def run_assignment(assignment: Assignment, on_progress: OnProgress) -> Outcome:
    try:
        blobs = open_blobs(assignment.settings)
        with blobs.cache(assignment.cache_prefix) as cache:
            result = run_job(
                parse_spec(assignment.spec),
                assignment.inputs.fetch(blobs, assignment.limits),
                cache=cache,
                device=assignment.settings.device,
                on_progress=on_progress,
            )
            return _store(assignment, blobs, result)
    except Exception as error:
        return outcome_of(error)


def _store(assignment: Assignment, blobs: Blobs, result: Result) -> Succeeded:
    outcome = Succeeded(report=result.report)
    if result.predictions is not None:
        file = assignment.scratch / "predictions.csv"
        result.save_predictions(file)
        outcome.predictions_key = paths.predictions_key(assignment.job_id, assignment.attempt)
        _put_with_retries(blobs, outcome.predictions_key, file)
    if result.model is not None:
        file = assignment.scratch / "bundle.zip"
        result.model.save(file)
        outcome.model = StoredModel(
            bundle_key=paths.bundle_key(assignment.job_id, assignment.attempt),
            size_bytes=file.stat().st_size,
            summary=summary_of(result.model.manifest),
        )
        _put_with_retries(blobs, outcome.model.bundle_key, file)
    return outcome


def _put_with_retries(blobs: Blobs, key: str, file: Path) -> None:
    """Finished work is worth waiting out a short outage for."""
    deadline = time.monotonic() + _OUTAGE_SECONDS
    while True:
        try:
            return blobs.put(key, file)
        except StorageUnavailableError:
            if time.monotonic() > deadline:
                raise
            time.sleep(1)
