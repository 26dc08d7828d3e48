"""Saving a job's results on this machine. Files are replaced only with `--overwrite`."""

import json
import os
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING

from fairhead_cli.remote.base import UsageError
from fairhead_cli.remote.terminal import say

if TYPE_CHECKING:
    from fairhead_client import Client, Job, Report

_DEFAULT_FOLDER = Path("fairhead-results")


class ModelFormat(StrEnum):
    BUNDLE = "bundle"
    ONNX = "onnx"
    SAFETENSORS = "safetensors"
    NATIVE = "native"
    MLFLOW = "mlflow"

    def suffix(self, client: "Client", model: "Job | str") -> str:
        """The libraries of boosters go by a file's ending, so the model is asked for its own."""
        if self is ModelFormat.NATIVE:
            return f".{client.model(model).formats.get(self, self)}"
        return self.possible_suffixes[0]

    @property
    def possible_suffixes(self) -> list[str]:
        native = [".txt", ".json", ".transformers.zip"]
        special = {"bundle": [".zip"], "native": native, "mlflow": [".mlflow.zip"]}
        return special.get(self, [f".{self}"])


def check_can_save(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise UsageError(f"{path} is a folder. Name a file.")
    if os.path.lexists(path) and not overwrite:
        raise UsageError(f"{path} exists. Give --overwrite, or another --out.")


class ResultFolder:
    """The constructor checks that the results can be saved, before any time goes into training."""

    def __init__(
        self, folder: Path | None, kind: str, formats: Iterable[ModelFormat], overwrite: bool
    ) -> None:
        self._folder = folder
        self._overwrite = overwrite
        self._formats: list[ModelFormat] = []
        self._names = {"report": "report.json"}
        if kind != "predict":
            self._names["report_html"] = "report.html"
        if kind != "compare":
            self._names["predictions"] = "predictions.csv"
        if kind == "finetune":
            self._formats = list(dict.fromkeys([ModelFormat.BUNDLE, *formats]))
        elif formats:
            raise UsageError(f"--format is for a model, and a {kind} job makes none.")
        _check_writable(folder or _DEFAULT_FOLDER)
        for name in self._possible_names if folder else ():
            check_can_save(Path(folder or "", name), overwrite)

    @property
    def _possible_names(self) -> list[str]:
        models = (f"model{suffix}" for each in self._formats for suffix in each.possible_suffixes)
        return [*self._names.values(), *models]

    def save(self, client: "Client", job: "Job", report: "Report") -> dict[str, str]:
        from fairhead_client.transfers import replacing

        folder, saved = self._choose_folder(job), {}
        models = {each: f"model{each.suffix(client, job)}" for each in self._formats}
        for what, name in [*self._names.items(), *models.items()]:
            path = folder / name
            if what == "report":
                with replacing(path) as file:
                    file.write(json.dumps(report.as_dict(), indent=2).encode() + b"\n")
            elif what == "report_html":
                client.download_report(job, path)
            elif what != "predictions":
                client.download(job, path, what)
            elif "predictions" in job.links:
                client.download_predictions(job, path)
            else:
                continue
            say(f"Saved {path}", stderr=True)
            saved[str(what)] = str(path)
        return saved

    def _choose_folder(self, job: "Job") -> Path:
        from fairhead_client.arguments import id_of

        if self._folder is None:
            return _DEFAULT_FOLDER / id_of(job)
        # Another run may have finished meanwhile.
        taken = any(os.path.lexists(self._folder / name) for name in self._possible_names)
        return self._folder / id_of(job) if taken and not self._overwrite else self._folder


def _check_writable(folder: Path) -> None:
    nearest = next(each for each in (folder, *folder.absolute().parents) if each.exists())
    try:
        TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise UsageError(f"Cannot write to {folder}: {error.strerror}.") from error
