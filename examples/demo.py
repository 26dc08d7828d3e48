"""Makes a classifier of Adult's incomes fairer between the sexes, over HTTP."""

import argparse
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table

SPEC = {
    "label": "income",
    "positive": ">50K",
    "sensitive": ["sex"],
    "exclude": ["fnlwgt"],
    "fairness": {"notion": "equalized_odds", "max_gap": 0.10},
}
METRICS = {
    "equalized_odds_gap": "Equalized odds gap",
    "balanced_accuracy": "Balanced accuracy",
    "accuracy": "Accuracy",
    "auc": "AUC",
}

console = Console(markup=False, highlight=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", help="a running service; by default a temporary one is started")
    parser.add_argument("--data", type=Path, default=Path(__file__).with_name("adult.csv.gz"))
    options = parser.parse_args()

    with (
        nullcontext(options.url) if options.url else temporary_service() as url,
        # A proxy named in the environment could not reach a service on this machine.
        httpx.Client(base_url=url, timeout=120, trust_env=False) as api,
    ):
        with options.data.open("rb") as file:
            dataset = answer(api.post("/v1/datasets", files={"file": file}))
        console.print(f"Uploaded {dataset['filename']}: {dataset['rows']:,} rows.")
        job = follow(api, answer(api.post("/v1/jobs", json={"dataset": dataset["id"], **SPEC})))
        if job["status"] != "succeeded":
            sys.exit(job["error"]["detail"] if job["error"] else "The job was cancelled.")
        show(answer(api.get(job["links"]["report"])))


@contextmanager
def temporary_service() -> Iterator[str]:
    with TemporaryDirectory() as folder:
        serve = [sys.executable, "-m", "fairhead_cli", "serve", "--port", "0", "--data-dir", folder]
        log = Path(folder, "log")
        with (
            log.open("w") as errors,
            subprocess.Popen(serve, stdout=subprocess.PIPE, stderr=errors, text=True) as service,
        ):
            try:
                url = re.search(r"http://\S+", next(iter(service.stdout or ()), ""))
                if url is None:
                    sys.exit(f"The service did not start:\n{log.read_text()}")
                yield url[0]
            finally:
                service.terminate()


def answer(response: httpx.Response) -> Any:
    if response.is_error:
        sys.exit(response.text)
    return response.json()


def follow(api: httpx.Client, job: dict[str, Any]) -> dict[str, Any]:
    columns = TextColumn("{task.description:<9}"), BarColumn(), TaskProgressColumn()
    with Progress(*columns, TimeElapsedColumn(), console=console) as bar:
        task = bar.add_task("queued", total=1)
        while not job["finished_at"]:
            job = answer(api.get(job["links"]["self"], params={"wait": 0.5}))
            stage = job["progress"]["stage"] or "starting"
            label = stage if job["status"] == "running" else job["status"]
            bar.update(task, description=label, completed=job["progress"]["fraction"])
    return job


def show(report: dict[str, Any]) -> None:
    table = Table("On test rows, with 95% intervals", "Before", "After")
    for name, title in METRICS.items():
        figures = (report["test"][head]["metrics"][name] for head in ("baseline", "model"))
        table.add_row(title, *map(with_interval, figures))
    console.print(table)
    console.print(f"Verdict: {report['verdict']['status']}", style="bold")
    for check in report["verdict"]["checks"]:
        console.print(check["message"])
    for warning in report["warnings"]:
        console.print(f"Warning: {warning['message']}")


def with_interval(metric: dict[str, Any]) -> str:
    if metric["value"] is None:
        return str(metric["reason"])
    return "{value:.3f} ({low:.3f}-{high:.3f})".format(**metric)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
