"""A typed client for a Fairhead service."""

from fairhead_client.client import Client
from fairhead_client.errors import FairheadError, JobFailedError, WaitTimeoutError
from fairhead_client.report import Metric, Report, Verdict
from fairhead_client.results import Dataset, DryRun, Event, Job, MlflowRun, Model, Predicted, Worker

__all__ = [
    "Client",
    "Dataset",
    "DryRun",
    "Event",
    "FairheadError",
    "Job",
    "JobFailedError",
    "Metric",
    "MlflowRun",
    "Model",
    "Predicted",
    "Report",
    "Verdict",
    "WaitTimeoutError",
    "Worker",
]
