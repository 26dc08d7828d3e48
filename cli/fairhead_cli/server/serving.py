"""Serving the API on a port, alone or together with a worker (`fairhead serve`)."""

import fcntl
import logging
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ipaddress import ip_address
from pathlib import Path

import uvicorn

from fairhead_api.app import create_app
from fairhead_cli.server.startup import fail, open_database
from fairhead_migrations import upgrade
from fairhead_store.api_keys import has_ever_had_keys
from fairhead_store.jobs.broker import recreate_embedded_broker
from fairhead_store.settings import Settings

# A stalled upload or download would otherwise block the shutdown.
_SHUTDOWN_SECONDS = 5
logger = logging.getLogger(__name__)
_RESTART_SECONDS = 1
_STOP_SECONDS = 20


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        fail(f"Cannot listen on {host} port {port}: {error.strerror}. Try another --port.")
    # Connections inherit this. Without it, each answer on a kept-alive one waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve_api(settings: Settings, listener: socket.socket) -> None:
    """Answers requests until SIGTERM or SIGINT."""
    host, port = listener.getsockname()[:2]
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    if not ip_address(host).is_loopback:
        settings = _requiring_keys(settings, host)
    app = create_app(settings, is_stopping=lambda: server.should_exit)
    server: uvicorn.Server = uvicorn.Server(
        uvicorn.Config(
            app,
            log_config=None,
            access_log=False,
            ws="none",
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
    )
    print(f"Fairhead is listening on {url} (API reference: {url}/docs)", flush=True)
    with suppress(KeyboardInterrupt):
        server.run(sockets=[listener])


def _requiring_keys(settings: Settings, host: str) -> Settings:
    with open_database(settings) as database:
        if not (settings.require_keys or has_ever_had_keys(database)):
            fail(
                f"With no API key, Fairhead listens only on loopback, not on {host}. Run "
                "`fairhead keys create` first, or set FAIRHEAD_REQUIRE_KEYS=true to start now and "
                "refuse requests until there is a key."
            )
    return settings.model_copy(update={"require_keys": True})


def serve_embedded(settings: Settings, host: str, port: int) -> None:
    with listen(host, port) as listener, _locked(settings.data_dir):
        with open_database(settings) as database:
            upgrade(database)
            if path := settings.embedded_broker_path:
                recreate_embedded_broker(settings, path)
        with _supervised_worker(settings.data_dir):
            serve_api(settings, listener)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Allows one service for each folder, since a second would delete the first one's broker."""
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
def _supervised_worker(data_dir: Path) -> Iterator[None]:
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
