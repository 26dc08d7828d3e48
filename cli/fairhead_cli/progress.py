"""Progress on stderr: bars on a terminal, and a line for each stage elsewhere."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.progress import (
    BarColumn,
    DownloadColumn,
    Progress,
    ProgressColumn,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
)

from fairhead_cli.terminal import console, printable, say

if TYPE_CHECKING:
    from fairhead_client import Client, Job


@contextmanager
def sending(name: str) -> Iterator[Callable[[int, int], None]]:
    with _bar(DownloadColumn(), transient=True) as bar:
        task = bar.add_task(printable(name), total=None)
        yield lambda sent, size: bar.update(task, completed=sent, total=size)


def follow(client: "Client", job: "Job | str", timeout: float | None = None) -> "Job":
    with _bar(TaskProgressColumn(), TimeElapsedColumn()) as bar:
        task = bar.add_task("", total=1)
        told = set()

        def update(job: "Job") -> None:
            if job.waiting and job.waiting.code not in told:
                told.add(job.waiting.code)
                bar.console.print(printable(job.waiting.message), soft_wrap=True)
            stage = job.progress.stage or "starting"
            label = printable(stage if job.status == "running" else job.status)
            if bar.disable and label != bar.tasks[0].description:
                say(f"{job.id}: {label}", stderr=True)
            bar.update(task, description=label, completed=job.progress.fraction)

        return client.wait(job, timeout, on_progress=update)


def _bar(*figures: ProgressColumn, transient: bool = False) -> Progress:
    stderr = console(stderr=True)
    return Progress(
        TextColumn("{task.description:<9}", markup=False),
        BarColumn(),
        *figures,
        console=stderr,
        transient=transient,
        redirect_stdout=False,
        disable=not stderr.is_terminal,
    )
