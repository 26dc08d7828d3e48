"""`fairhead serve`: the API in this process, and a worker that it keeps alive."""

import fcntl
import logging
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fairhead_cli.http import listen, serve_api
from fairhead_cli.startup import fail, open_database
from fairhead_migrations import upgrade
from fairhead_store.broker import recreate_embedded_broker
from fairhead_store.settings import Settings

logger = logging.getLogger(__name__)

_RESTART_SECONDS = 1
_STOP_SECONDS = 20


def serve_embedded(settings: Settings, host: str, port: int) -> None:
    with listen(host, port) as listener, _sole_use_of(settings.data_dir):
        with open_database(settings) as database:
            upgrade(database)
            if path := settings.embedded_broker_path:
                recreate_embedded_broker(settings, path)
        with _living_worker(settings.data_dir):
            serve_api(settings, listener)


@contextmanager
def _sole_use_of(folder: Path) -> Iterator[None]:
    """A second service would delete the broker's file under the first."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = (folder / "serve.lock").open("w")
    except OSError as error:
        fail(f"Cannot write to {folder}: {error.strerror}. Try another --data-dir.")
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            fail(f"Another `fairhead serve` is using {folder}. Try another --data-dir.")
        yield


@contextmanager
def _living_worker(data_dir: Path) -> Iterator[None]:
    stop = threading.Event()
    keeper = threading.Thread(target=_keep_worker, args=[data_dir, stop], daemon=True)
    keeper.start()
    try:
        yield
    finally:
        stop.set()
        keeper.join()


def _keep_worker(data_dir: Path, stop: threading.Event) -> None:
    while not stop.is_set():
        worker = subprocess.Popen(
            [sys.executable, "-P", "-m", "fairhead_cli", "worker", "--until-stdin-closes"],
            env=os.environ | {"FAIRHEAD_DATA_DIR": str(data_dir)},
            stdin=subprocess.PIPE,
            # Only Celery's advice on pressing Ctrl-C goes there. Logs go to stderr.
            stdout=subprocess.DEVNULL,
            # The terminal's Ctrl-C comes to this process alone, which then stops the worker.
            start_new_session=True,
        )
        with worker:
            while worker.poll() is None and not stop.wait(_RESTART_SECONDS):
                pass
            with suppress(subprocess.TimeoutExpired):
                worker.communicate(timeout=_STOP_SECONDS)
            worker.kill()
        if not stop.is_set():
            logger.warning("The worker ended with status %d; starting another", worker.returncode)
