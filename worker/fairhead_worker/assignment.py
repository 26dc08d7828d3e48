"""One attempt's work, inside the training process: fetch, train, store."""

import os
from pathlib import Path

from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed

from fairhead.common.progress import OnProgress
from fairhead.pipeline.provenance import Identity
from fairhead.pipeline.result import Result
from fairhead.pipeline.run import run_job
from fairhead.spec import parse_spec
from fairhead_store.blobs import open_blobs, paths
from fairhead_store.blobs.base import Blobs
from fairhead_store.database.records import new_id
from fairhead_store.errors import StorageUnavailableError
from fairhead_store.jobs.outcomes import Outcome, StoredModel, Succeeded
from fairhead_store.models import summary_of
from fairhead_worker.protocol import Assignment, outcome_of

_OUTAGE_SECONDS = 120


def run_assignment(assignment: Assignment, on_progress: OnProgress) -> Outcome:
    if assignment.settings.device == "cpu":
        # torch's optimisers call on any GPU that they can count, even one that does not work.
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    # The report and the model card name the model, so its id is chosen before it is trained.
    model_id = new_id("mdl")
    filenames = {name: dataset.filename for name, dataset in assignment.inputs.datasets.items()}
    try:
        blobs = open_blobs(assignment.settings)
        with blobs.cache(assignment.cache_prefix) as cache:
            result = run_job(
                parse_spec(assignment.spec),
                assignment.inputs.fetch(blobs, assignment.limits),
                cache=cache,
                device=assignment.settings.device,
                on_progress=on_progress,
                identity=Identity(assignment.job_id, model_id, filenames),
            )
            return _store(assignment, blobs, result, model_id)
    except Exception as error:
        return outcome_of(error)


def _store(assignment: Assignment, blobs: Blobs, result: Result, model_id: str) -> Succeeded:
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
            id=model_id,
            bundle_key=paths.bundle_key(assignment.job_id, assignment.attempt),
            size_bytes=file.stat().st_size,
            summary=summary_of(result.model.manifest),
        )
        _put_with_retries(blobs, outcome.model.bundle_key, file)
    return outcome


# Finished work is worth waiting out a short storage outage for.
@retry(
    retry=retry_if_exception_type(StorageUnavailableError),
    wait=wait_fixed(1),
    stop=stop_after_delay(_OUTAGE_SECONDS),
    reraise=True,
)
def _put_with_retries(blobs: Blobs, key: str, file: Path) -> None:
    blobs.put(key, file)
