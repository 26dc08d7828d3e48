"""One attempt's work, inside the training process: fetch, train, store."""

import traceback

from fairhead.bundle.manifest import read_manifest
from fairhead.errors import InputError
from fairhead.pipeline import run_job
from fairhead.progress import OnProgress
from fairhead.spec import parse_spec
from fairhead_store import keys
from fairhead_store.blobs import Blobs
from fairhead_store.outcomes import Crashed, Outcome, Refused, StoredModel, Succeeded
from fairhead_worker.protocol import Assignment

_SUMMARY_FIELDS = {"kind", "label", "classes", "backbone", "provenance"}


def carry_out(assignment: Assignment, on_progress: OnProgress) -> Outcome:
    try:
        return _train_and_store(assignment, on_progress)
    except InputError as error:
        return Refused.by(error)
    except Exception as error:
        traceback.print_exc()
        return Crashed.by(error)


def _train_and_store(assignment: Assignment, on_progress: OnProgress) -> Succeeded:
    blobs = Blobs(assignment.storage)
    result = run_job(
        parse_spec(assignment.spec),
        assignment.inputs.fetch(blobs, assignment.limits),
        cache=blobs.cache_folder(assignment.inputs.digests),
        device=assignment.device,
        on_progress=on_progress,
    )
    outcome = Succeeded(report=result.report)
    if result.predictions is not None:
        file = assignment.scratch / "predictions.csv"
        result.save_predictions(file)
        outcome.predictions_key = keys.predictions_key(assignment.job_id, assignment.attempt)
        blobs.put(outcome.predictions_key, file)
    if result.model is not None:
        file = assignment.scratch / "bundle.zip"
        result.model.save(file)
        outcome.model = StoredModel(
            bundle_key=keys.bundle_key(assignment.job_id, assignment.attempt),
            size_bytes=file.stat().st_size,
            summary=read_manifest(file).model_dump(mode="json", include=_SUMMARY_FIELDS),
        )
        blobs.put(outcome.model.bundle_key, file)
    return outcome
