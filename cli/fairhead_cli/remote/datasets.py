"""`fairhead datasets`."""

from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fairhead_cli.remote.base import Limit, ServiceFlags, command
from fairhead_cli.remote.flags import FilterFlags, NamingFlags, ReadFlags
from fairhead_cli.remote.report_display import show_warnings
from fairhead_cli.remote.terminal import (
    local_time,
    say,
    show_json,
    show_list,
    show_naming,
    show_table,
    upload_progress,
)

if TYPE_CHECKING:
    from fairhead_client import Dataset

app = typer.Typer(help="Upload, list and erase datasets.", no_args_is_help=True)

DatasetId = Annotated[str, typer.Argument(metavar="ID")]
Images = Annotated[
    str | None,
    typer.Option(metavar="ID", help="The file is a new metadata table for this one's images."),
]

_SHOWN_VALUES = 3
_SHOWN_LENGTH = 30


@app.command()
@command
def upload(
    *,
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, metavar="FILE")],
    images: Images = None,
    naming: NamingFlags,
    read: ReadFlags,
    service: ServiceFlags,
) -> None:
    """Upload a table or an archive of images."""
    with upload_progress(file.name) as on_progress:
        dataset = service.client.upload(
            file, images=images, on_progress=on_progress, **naming.options(), **read.options()
        )
    service.show(dataset, _show)


@app.command()
@command
def register(
    *,
    location: Annotated[str, typer.Argument(metavar="URL", help="Such as s3://bucket/rows.csv.")],
    images: Images = None,
    naming: NamingFlags,
    read: ReadFlags,
    service: ServiceFlags,
) -> None:
    """Have the service read a file from storage itself."""
    options = naming.options() | read.options()
    service.show(service.client.register(location, images=images, **options), _show)


@app.command("list")
@command
def list_datasets(*, limit: Limit = None, only: FilterFlags, service: ServiceFlags) -> None:
    """List the datasets, newest first."""
    service.show_all(list(islice(service.client.datasets(**only.options()), limit)), _show_all)


@app.command()
@command
def get(dataset: DatasetId, service: ServiceFlags) -> None:
    """Show a dataset's columns."""
    service.show(service.client.dataset(dataset), _show)


@app.command("rows")
@command
def first_rows(
    *,
    dataset: DatasetId,
    limit: Annotated[int, typer.Option(help="How many, up to 20.")] = 10,
    service: ServiceFlags,
) -> None:
    """Show its first rows, as they were read."""
    rows = service.client.first_rows(dataset, limit)
    if service.json:
        show_json(rows)
    else:
        show_table(list(next(iter(rows), ())), (list(row.values()) for row in rows))


@app.command()
@command
def values(
    dataset: DatasetId,
    column: Annotated[str, typer.Argument(metavar="COLUMN")],
    service: ServiceFlags,
) -> None:
    """Count the values of one column."""
    service.show_all(
        service.client.column_values(dataset, column),
        lambda found: show_table([column, "Rows"], ([v.value, f"{v.count:,}"] for v in found)),
    )


@app.command()
@command
def delete(dataset: DatasetId, service: ServiceFlags) -> None:
    """Erase its rows, cached features and predictions. Reports and models stay."""
    service.client.delete_dataset(dataset)
    service.confirm("deleted", dataset)


def _show_all(datasets: "list[Dataset]") -> None:
    rows = ([d.filename, d.kind, f"{d.rows:,}", local_time(d.created_at)] for d in datasets)
    show_list(datasets, ["File", "Kind", "Rows", "Uploaded"], rows)


def _show(dataset: "Dataset") -> None:
    say(f"{dataset.id}: {dataset.filename}, {dataset.rows:,} rows", style="bold")
    show_naming(dataset)
    rows = (
        [
            column.name,
            f"{column.type} of {column.width}" if column.width else column.type,
            f"{column.missing:,}",
            f"{column.distinct:,}",
            ", ".join(str(each.value)[:_SHOWN_LENGTH] for each in column.frequent[:_SHOWN_VALUES]),
        ]
        for column in dataset.columns
    )
    show_table(["Column", "Type", "Missing", "Distinct", "Commonest"], rows)
    for column in dataset.columns:
        if column.flaw:
            say(f"Warning: {column.name}: {column.flaw}")
    show_warnings(dataset.warnings)
    if missing := dataset.missing_images:
        say(f"Warning: {missing.count:,} images are missing, such as {', '.join(missing.first)}.")
