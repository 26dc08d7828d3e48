"""The options that log a job to MLflow."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from fairhead_cli.remote.base import UsageError, option_in
from fairhead_cli.remote.terminal import say

if TYPE_CHECKING:
    from fairhead_client import Client, Job, MlflowRun

_option = option_in("MLflow, at MLFLOW_TRACKING_URI")

MlflowFlag = Annotated[bool, _option("Log the finished job as a run.", "--mlflow")]


@dataclass(frozen=True)
class TrackingFlags:
    experiment: Annotated[
        str | None, _option("By default MLFLOW_EXPERIMENT_NAME, or else fairhead.")
    ] = None
    register: Annotated[
        str | None, _option("Register the model, unless --gate stops it.", metavar="NAME")
    ] = None

    def check(self, kind: str) -> None:
        """Fails now, so that no time goes into a job that cannot be logged."""
        from fairhead_client.client import mlflow_tracker

        if self.register and kind != "finetune":
            raise UsageError(f"--register is for a model, and a {kind} job makes none.")
        mlflow_tracker(None, self.experiment)

    def log(self, client: "Client", job: "Job | str", *, passed: bool) -> "MlflowRun":
        name = self.register if passed else None
        run = client.log_to_mlflow(job, experiment=self.experiment, register_as=name)
        say(f"Logged the MLflow run {run.run_id}.", stderr=True)
        if name:
            say(f"Registered {run.model_uri}.", stderr=True)
        elif self.register:
            say("The model did not pass the gate, so it is not registered.", stderr=True)
        return run
