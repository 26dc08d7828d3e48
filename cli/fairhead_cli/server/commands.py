"""The operator's commands, which run the service."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()

Host = Annotated[str, typer.Option(envvar="FAIRHEAD_LISTEN_HOST", help="Address to listen on.")]
Port = Annotated[
    int, typer.Option(envvar="FAIRHEAD_LISTEN_PORT", min=0, max=65535, help="0 takes a free one.")
]
DataDir = Annotated[
    Path,
    typer.Option(envvar="FAIRHEAD_DATA_DIR", file_okay=False, help="Where everything is kept."),
]


@app.command()
def serve(
    host: Host = "127.0.0.1", port: Port = 8000, data_dir: DataDir = Path("fairhead-data")
) -> None:
    """Run the whole service on this machine: the API and one worker."""
    from fairhead_cli.server.serving import serve_embedded
    from fairhead_cli.server.startup import start_up

    serve_embedded(start_up(data_dir=data_dir), host, port)


@app.command()
def api(host: Host = "127.0.0.1", port: Port = 8000) -> None:
    """Run the API alone."""
    from fairhead_cli.server.serving import listen, serve_api
    from fairhead_cli.server.startup import require_current_schema, start_up

    settings = start_up()
    require_current_schema(settings)
    with listen(host, port) as listener:
        serve_api(settings, listener)


@app.command()
def worker(
    until_stdin_closes: Annotated[bool, typer.Option("--until-stdin-closes", hidden=True)] = False,
) -> None:
    """Run one worker, which trains one job at a time."""
    from fairhead_cli.server.startup import (
        fail,
        require_current_schema,
        start_up,
        stop_when_stdin_closes,
    )
    from fairhead_worker.app import run_worker
    from fairhead_worker.training_process import CannotTrainError

    settings = start_up()
    if until_stdin_closes:
        stop_when_stdin_closes()
    require_current_schema(settings)
    try:
        raise typer.Exit(run_worker(settings))
    except CannotTrainError as error:
        fail(str(error))


@app.command()
def migrate() -> None:
    """Create the database's tables, or bring them up to date."""
    from fairhead_cli.server.startup import open_database, start_up
    from fairhead_migrations import upgrade

    with open_database(start_up()) as database:
        upgrade(database)
    typer.echo("The database is up to date.")


@app.command()
def doctor(data_dir: DataDir = Path("fairhead-data")) -> None:
    """Check the device, database, broker, storage and hub, and run tiny jobs on each device."""
    from fairhead_cli.server.doctor import examine
    from fairhead_cli.server.startup import start_up

    raise typer.Exit(0 if examine(start_up(data_dir=data_dir)) else 1)
