"""An embedded service for the length of one command. Run as a module, it is that service."""

import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO

from fairhead_client import Client, FairheadError, Job

# What this machine may use. All other settings could tie it to a lasting service.
_KEPT = re.compile(r"FAIRHEAD_(DEVICE|MAX_\w+|\w*PRETRAINED\w*)")
_RETRY_SECONDS = 5


class _OwnClient(Client):
    """The client of a service that has only just begun to start its worker."""

    def __init__(self, url: str, log: IO[bytes]) -> None:
        super().__init__(url, api_key="", retry_seconds=_RETRY_SECONDS)
        self._log = log

    def wait(
        self,
        job: Job | str,
        timeout: float | None = None,
        *,
        on_progress: Callable[[Job], None] | None = None,
    ) -> Job:
        def update(job: Job) -> None:
            lacks_worker = job.waiting and job.waiting.code == "no_worker"
            if on_progress and (not lacks_worker or self._has_worker_ended()):
                on_progress(job)

        return super().wait(job, timeout, on_progress=update)

    def _has_worker_ended(self) -> bool:
        # Without moving the file's position, at which the service writes.
        log = self._log.fileno()
        return b"The worker ended" in os.pread(log, os.fstat(log).st_size, 0)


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
            with _OwnClient(url[0].decode(), log) as client:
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
