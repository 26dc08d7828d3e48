"""The API on a port."""

import socket
from contextlib import suppress
from ipaddress import ip_address

import uvicorn

from fairhead_api.app import create_app
from fairhead_cli.startup import fail, open_database
from fairhead_store.api_keys import has_ever_had_keys
from fairhead_store.settings import Settings

# A stalled upload or download would otherwise block the shutdown.
_SHUTDOWN_SECONDS = 5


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
        settings = _closed_to_strangers(settings, host)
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


def _closed_to_strangers(settings: Settings, host: str) -> Settings:
    with open_database(settings) as database:
        if not (settings.require_keys or has_ever_had_keys(database)):
            fail(
                f"With no API key, Fairhead listens only on loopback, not on {host}. Run "
                "`fairhead keys create` first, or set FAIRHEAD_REQUIRE_KEYS=true to start now and "
                "refuse requests until there is a key."
            )
    return settings.model_copy(update={"require_keys": True})
