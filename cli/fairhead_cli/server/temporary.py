"""An embedded service for the length of one command. Run as a module, it is that service."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from fairhead_client import Client, FairheadError

# What this machine may use. All other settings could tie it to a lasting service.
_KEPT = re.compile(r"FAIRHEAD_(DEVICE|MAX_\w+|\w*PRETRAINED\w*)")
_RETRY_SECONDS = 5


@contextmanager
def temporary_service() -> Iterator[Client]:
    """Starts a service. Its processes and files are removed when the block or this process ends."""
    variables = {
        name: value
        for name, value in os.environ.items()
        if not name.upper().startswith("FAIRHEAD_") or _KEPT.fullmatch(name.upper())
    }
    with (
        TemporaryFile() as log,
        subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            env=variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            # The terminal's Ctrl-C must leave it running until the job has been cancelled.
            start_new_session=True,
        ) as service,
    ):
        assert service.stdin
        assert service.stdout
        try:
            url = re.search(rb"http://\S+", service.stdout.readline())
            if url is None:
                service.wait()
                log.seek(0)
                cause = log.read().decode(errors="replace").strip().rpartition("\n")[2]
                detail = f"The temporary service did not start. {cause.removeprefix('Error: ')}"
                raise FairheadError("service_failed", detail)
            with Client(url[0].decode(), api_key="", retry_seconds=_RETRY_SECONDS) as client:
                yield client
        finally:
            service.stdin.close()
            service.wait()


def _serve() -> None:
    from fairhead_cli.server.serving import serve_embedded
    from fairhead_cli.server.startup import start_up, stop_when_stdin_closes

    with TemporaryDirectory(prefix="fairhead-") as folder:
        settings = start_up(data_dir=Path(folder))
        # The worker and its libraries leave files of their own.
        os.environ["TMPDIR"] = folder
        stop_when_stdin_closes()
        serve_embedded(settings, "127.0.0.1", 0)


if __name__ == "__main__":
    _serve()
