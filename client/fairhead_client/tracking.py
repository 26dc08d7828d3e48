"""Logs finished jobs to MLflow. It uses MLflow's client, and so leaves any active run alone."""

import json
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param
from mlflow.exceptions import MlflowException

from fairhead_client.errors import FairheadError
from fairhead_client.report import Report
from fairhead_client.results import Job, MlflowRun

_DEFAULT_EXPERIMENT = "fairhead"
_LONGEST_KEY = 250
_LONGEST_VALUE = 6000
_EXISTS = "RESOURCE_ALREADY_EXISTS"


class Tracker:
    """The constructor finds or creates the experiment, which shows that MLflow can be reached."""

    def __init__(self, tracking_uri: str | None, experiment: str | None) -> None:
        with _as_fairhead_error():
            self._mlflow = MlflowClient(tracking_uri, registry_uri=_registry(tracking_uri))
            self._experiment = self._find(experiment or os.environ.get("MLFLOW_EXPERIMENT_NAME"))

    def log(self, job: Job, report: Report, folder: Path, register_as: str | None) -> MlflowRun:
        """`folder` holds the run's artifacts, with any model in `model`."""
        with _as_fairhead_error():
            tags = _tags(job, report)
            run = self._mlflow.create_run(
                self._experiment, _milliseconds(job.started_at), tags, job.name or job.id
            ).info.run_id
            try:
                params = [Param(k, v) for k, v in _params(report.provenance["spec"]).items()]
                self._mlflow.log_batch(run, list(_metrics(job, report)), params, synchronous=True)
                self._mlflow.log_artifacts(run, str(folder))
            except BaseException:
                with suppress(MlflowException):
                    self._end(run, "FAILED", job)
                raise
            self._end(run, "FINISHED", job)
            model_uri, version = f"runs:/{run}/model" if job.model else None, None
            if register_as and model_uri:
                version = self._register(register_as, model_uri, run, tags)
                model_uri = f"models:/{register_as}/{version}"
        return MlflowRun(
            run_id=run, experiment_id=self._experiment, model_uri=model_uri, version=version
        )

    def _find(self, name: str | None) -> str:
        # `mlflow.set_experiment` sets this variable too.
        if not name and (known := os.environ.get("MLFLOW_EXPERIMENT_ID")):
            name = self._mlflow.get_experiment(known).name
        name = name or _DEFAULT_EXPERIMENT
        if not (experiment := self._mlflow.get_experiment_by_name(name)):
            with _unless_it_exists():
                return str(self._mlflow.create_experiment(name))
            experiment = self._mlflow.get_experiment_by_name(name)
        if not experiment or experiment.lifecycle_stage != "active":
            detail = f"MLflow's experiment {name!r} has been deleted."
            raise FairheadError("mlflow_failed", detail, hint="Restore it, or name another.")
        return str(experiment.experiment_id)

    def _end(self, run: str, status: str, job: Job) -> None:
        # MLflow prints links to the run, and stdout may be another program's JSON.
        with redirect_stdout(sys.stderr):
            self._mlflow.set_terminated(run, status, _milliseconds(job.finished_at))

    def _register(self, name: str, model_uri: str, run: str, tags: dict[str, str]) -> int:
        with _unless_it_exists():
            self._mlflow.create_registered_model(name)
        return int(self._mlflow.create_model_version(name, model_uri, run, tags).version)


def _registry(tracking_uri: str | None) -> str | None:
    """With an address of its own, a call must not register at the process's default one."""
    return os.environ.get("MLFLOW_REGISTRY_URI") or tracking_uri


def _tags(job: Job, report: Report) -> dict[str, str]:
    found = {
        "job": job.id,
        "kind": report.kind,
        "dataset": job.spec["dataset"],
        "model": job.model,
        "verdict": report.verdict and report.verdict.status,
        "warnings": ", ".join(dict.fromkeys(warning.code for warning in report.warnings)),
    }
    own = {f"fairhead.{name}": value for name, value in found.items() if value}
    return own | _params({"metadata": job.spec.get("metadata", {})})


def _params(fields: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    """Nested keys are joined by dots. An object whose keys MLflow would refuse stays whole."""
    found: dict[str, str] = {}
    for name, value in fields.items():
        key = prefix + name
        if isinstance(value, Mapping) and all(_is_key(key, inner) for inner in value):
            found |= _params(value, f"{key}.")
        elif value is not None:
            text = value if isinstance(value, str) else json.dumps(value)
            found[key] = text[:_LONGEST_VALUE]
    return found


def _is_key(parent: str, name: str) -> bool:
    return bool(re.fullmatch(r"[\w-]+", name)) and len(parent) + len(name) < _LONGEST_KEY


def _metrics(job: Job, report: Report) -> Iterator[Metric]:
    """Those of the test rows, and with `over` the notion's metric with a step for each period."""
    figures: list[tuple[str, Any, int]] = []
    for side, evaluation in _sides(report.test).items():
        figures += [(side + name, metric, 0) for name, metric in evaluation.metrics.items()]
    if over := report.over:
        name = f"by_period.{over.metric}"
        figures += [(name, each.metrics[over.metric], n) for n, each in enumerate(over.periods)]
    for name, metric, step in figures:
        for ending, value in {"": metric.value, ".low": metric.low, ".high": metric.high}.items():
            if value is not None:
                yield Metric(name + ending, value, _milliseconds(job.finished_at), step)


def _sides(test: Any) -> dict[str, Any]:
    """By the prefix of their metrics. As on the report's page, `before` is a team's own model."""
    if test is None or test.baseline is None:
        return {"": test.model} if test else {}
    refitted = {"refitted.": test.baseline} if test.original else {}
    return {"before.": test.original or test.baseline, **refitted, "after.": test.model}


def _milliseconds(time: Any) -> int:
    return int(time.timestamp() * 1000)


@contextmanager
def _unless_it_exists() -> Iterator[None]:
    try:
        yield
    except MlflowException as error:
        if error.error_code != _EXISTS:
            raise


@contextmanager
def _as_fairhead_error() -> Iterator[None]:
    try:
        yield
    except MlflowException as error:
        hint = "Check MLFLOW_TRACKING_URI, and that MLflow's server is running."
        hint_if_useful = hint if error.error_code == "INTERNAL_ERROR" else None
        detail = f"MLflow failed: {error.message.strip().rstrip('.')}."
        raise FairheadError("mlflow_failed", detail, hint=hint_if_useful) from error
