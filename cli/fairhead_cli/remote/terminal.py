"""Writing to the terminal. Markup and control characters in users' text are shown, not run."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.progress import (
    BarColumn,
    DownloadColumn,
    Progress,
    ProgressColumn,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
)
from rich.table import Column, Table
from rich.text import Text

if TYPE_CHECKING:
    from fairhead_client import Client, Job
    from fairhead_client.results import Resource

# Controls, line separators, overrides of the writing direction, and halves of characters.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_PIPE_WIDTH = 10_000


def printable(text: object) -> str:
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def local_time(time: datetime) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M}"


def console(*, stderr: bool = False) -> Console:
    made = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not made.is_terminal:
        made.width = _PIPE_WIDTH
    return made


def say(text: str, *, style: str = "", stderr: bool = False) -> None:
    console(stderr=stderr).print(Text(printable(text), style), soft_wrap=True)


def show_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    # Ids get copied, so they stay on one line.
    columns = (
        Column(Text(printable(heading)), overflow="fold", no_wrap=heading == "Id")
        for heading in headings
    )
    table = Table(*columns)
    for row in rows:
        table.add_row(*(Text("" if cell is None else printable(cell)) for cell in row))
    console().print(table)


def show_naming(resource: "Resource") -> None:
    if resource.name:
        say(f"Name: {resource.name}")
    if resource.metadata:
        say(f"Metadata: {json.dumps(resource.metadata, ensure_ascii=False)}")


def show_list(
    resources: "Sequence[Resource]", headings: Sequence[str], rows: Iterable[Sequence[object]]
) -> None:
    """Starts each row with the id, and ends it with the name if any of them has one."""
    named = any(each.name for each in resources)
    whole = ([r.id, *row, *[r.name] * named] for r, row in zip(resources, rows, strict=True))
    show_table(["Id", *headings, *["Name"] * named], whole)


def show_json(document: Any, *, indent: int | None = 2) -> None:
    print(json.dumps(document, indent=indent), flush=True)


@contextmanager
def upload_progress(name: str) -> Iterator[Callable[[int, int], None]]:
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
