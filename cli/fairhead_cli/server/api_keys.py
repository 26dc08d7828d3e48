"""`fairhead keys`. It works on the database itself, so no key can make or revoke another."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fairhead_cli.server.commands import DataDir

if TYPE_CHECKING:
    from fairhead_store.database import Database

app = typer.Typer(help="Create, list and revoke API keys.", no_args_is_help=True)

_DATA_DIR = Path("fairhead-data")


@app.command()
def create(
    project: Annotated[
        str, typer.Option(help="`default` owns what was made while there were no keys.")
    ] = "default",
    name: Annotated[str, typer.Option(help="A note on who or what uses it.")] = "",
    read_only: Annotated[bool, typer.Option("--read-only", help="Allow only GET.")] = False,
    data_dir: DataDir = _DATA_DIR,
) -> None:
    """Print a new key. From the first one on, every request needs a key."""
    from fairhead_store.api_keys import create_key
    from fairhead_store.settings import PROJECT_PATTERN

    if not re.fullmatch(PROJECT_PATTERN, project):
        rule = "use at most 63 of a-z, 0-9, - and _, starting with a letter or a digit"
        raise typer.BadParameter(rule, param_hint="--project")
    if not name.isprintable():
        raise typer.BadParameter("use printable characters", param_hint="--name")
    with _database(data_dir, may_create=True) as database:
        key, secret = create_key(database, project, name=name, read_only=read_only)
    typer.echo(f"Created {key.id} for the project {project}. It is shown only once.", err=True)
    typer.echo(secret)


@app.command("list")
def list_(
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    data_dir: DataDir = _DATA_DIR,
) -> None:
    """List the keys, without their secrets."""
    from fairhead_store.api_keys import list_keys

    with _database(data_dir) as database:
        keys = list_keys(database)
    if as_json:
        fields = ("id", "project", "name", "read_only", "created_at", "revoked_at")
        rows = [{field: getattr(key, field) for field in fields} for key in keys]
        typer.echo(json.dumps(rows, indent=2, default=lambda moment: moment.isoformat()))
        return
    width = max((len(key.project) for key in keys), default=0)
    for key in keys:
        access = "revoked" if key.revoked_at else "read-only" if key.read_only else "read-write"
        line = f"{key.id}  {key.project:{width}}  {access:10}  {key.created_at:%Y-%m-%d}"
        typer.echo(f"{line}  {key.name}".rstrip())


@app.command()
def revoke(
    key: Annotated[str, typer.Argument(help="Its id, or the key itself.")],
    data_dir: DataDir = _DATA_DIR,
) -> None:
    """End a key at once. The service stays closed even when this was the last."""
    from fairhead_cli.server.startup import fail
    from fairhead_store.api_keys import revoke_key

    with _database(data_dir) as database:
        revoked = revoke_key(database, key) if key.isprintable() else None
    if revoked is None:
        fail("There is no such key. `fairhead keys list` shows the ids.")
    typer.echo(f"Revoked {revoked.id} of the project {revoked.project}.")


@contextmanager
def _database(data_dir: Path, *, may_create: bool = False) -> Iterator["Database"]:
    from fairhead_cli.server.startup import fail, open_database, require_current_schema, start_up
    from fairhead_migrations import upgrade
    from fairhead_store.settings import sqlite_url

    settings = start_up(data_dir=data_dir)
    file = settings.data_dir / "fairhead.db"
    is_embedded = settings.database_url == sqlite_url(file)
    if not is_embedded:
        require_current_schema(settings)
    elif not file.exists():
        # Likely the wrong folder, which would leave the running service as it is.
        absent = f"{settings.data_dir} holds no service yet."
        if not may_create:
            fail(f"{absent} Give --data-dir, or set FAIRHEAD_DATABASE_URL.")
        typer.echo(f"{absent} The key is for the one that will be served from there.", err=True)
    try:
        with open_database(settings) as database:
            if is_embedded:
                upgrade(database)
            yield database
    except OSError as error:
        fail(f"Cannot write to {settings.data_dir}: {error.strerror}. Try another --data-dir.")
