"""The commands. Each imports what it needs itself, so that `--help` answers at once."""

import typer

from fairhead_cli.remote import datasets, jobs, models, run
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
app.add_typer(api_keys.app, name="keys")
