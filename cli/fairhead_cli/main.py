"""The commands. Each imports what it needs itself, so that `--help` answers at once."""

import typer

from fairhead.common.imports import collect_seldom
from fairhead.common.installation import is_full_install, needs_full_install
from fairhead_cli.remote import datasets, jobs, models, run, workers
from fairhead_cli.remote.base import USAGE_ERROR
from fairhead_cli.server import api_keys, commands

app = typer.Typer(
    help="Fair fine-tuning as a REST service. FAIRHEAD_* variables hold the settings.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(run.app)
app.add_typer(commands.app)
app.add_typer(datasets.app, name="datasets")
app.add_typer(jobs.app, name="jobs")
app.add_typer(models.app, name="models")
app.add_typer(workers.app, name="workers")
app.add_typer(api_keys.app, name="keys")


@app.callback()
def _before_any_command(context: typer.Context) -> None:
    collect_seldom()
    name = context.invoked_subcommand
    if not (is_full_install() or name in ("run", "datasets", "jobs", "models", "workers")):
        typer.echo(f"Error: {needs_full_install(f'fairhead {name}')}", err=True)
        raise typer.Exit(USAGE_ERROR)
