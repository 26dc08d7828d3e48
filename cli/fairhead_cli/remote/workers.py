"""`fairhead workers`."""

from typing import TYPE_CHECKING

import typer

from fairhead_cli.remote.base import ServiceFlags, command
from fairhead_cli.remote.terminal import say, show_table

if TYPE_CHECKING:
    from fairhead_client import Worker

app = typer.Typer(help="List a service's workers.", no_args_is_help=True)


@app.command("list")
@command
def list_workers(service: ServiceFlags) -> None:
    """List the live workers and their devices."""
    service.show_all(list(service.client.workers()), _show_all)


def _show_all(workers: "list[Worker]") -> None:
    rows = ([w.id, w.host, w.queue, w.device.name, w.job or w.status] for w in workers)
    show_table(["Id", "Host", "Queue", "Device", "Status"], rows)
    for worker in workers:
        if worker.device.notice:
            say(f"Warning: {worker.id}: {worker.device.notice}")
