"""Celery, set up for messages that only wake a worker, and that may be lost or doubled."""

import logging
from pathlib import Path
from time import monotonic
from typing import Any
from urllib.parse import parse_qsl, urlencode

from celery import Celery
from kombu.transport.sqlalchemy import Transport as SqlTransport

from fairhead_store.settings import Settings, sqlite_url

TASK = "fairhead.run_job"
QUEUE = "fairhead"
logger = logging.getLogger(__name__)
_BACKOFF_SECONDS = 5


def _publisher_app(settings: Settings) -> Celery:
    """Gives up within seconds, because workers find the job without the message too."""
    app = _app(settings, timeout_seconds=1, max_retries=0)
    app.conf.task_publish_retry = False
    return app


def consumer_app(settings: Settings) -> Celery:
    """Takes one message at a time, and waits for an absent broker for ever."""
    # As a transport option this would be passed on to SQLAlchemy, which rejects it.
    SqlTransport.polling_interval = 0.05
    app = _app(settings, timeout_seconds=30)
    app.conf.update(
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        task_acks_late=True,
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
        worker_redirect_stdouts=False,
    )
    return app


def recreate_embedded_broker(settings: Settings, path: Path) -> None:
    """kombu never deletes consumed messages, and two processes that declare a new queue race."""
    for file in (path, path.with_name(f"{path.name}-journal")):
        file.unlink(missing_ok=True)
    with _publisher_app(settings) as app, app.connection_for_write() as connection:
        app.amqp.queues[QUEUE](connection.default_channel).declare()


def _app(settings: Settings, timeout_seconds: float, **options: Any) -> Celery:
    if path := settings.embedded_broker_path:
        path.parent.mkdir(parents=True, exist_ok=True)
        url = f"sqla+{sqlite_url(path)}"
        options["connect_args"] = {"timeout": timeout_seconds}
    else:
        # Celery takes several URLs, to fail over between them.
        url = ";".join(
            _verifying(u, settings.broker_ca_file) for u in settings.broker_url.split(";")
        )
        # Emulated acknowledgements redeliver long jobs, and stall a worker if Redis is down when
        # one is due. Leases do their work.
        options["ack_emulation"] = False
        options["socket_timeout"] = options["socket_connect_timeout"] = timeout_seconds
    app = Celery("fairhead", set_as_current=False)
    app.conf.update(
        broker_url=url,
        # Unlike broker_url, these two do not yield to another program's CELERY_BROKER_URL.
        broker_read_url=url,
        broker_write_url=url,
        broker_transport_options=options,
        task_default_queue=QUEUE,
        task_ignore_result=True,
    )
    return app


def _verifying(url: str, authority: Path | None) -> str:
    """Left alone, kombu checks no certificate. The URL's own `ssl_` options come first.

    Ours go in the URL too, because one option there would discard all of `broker_use_ssl`.
    """
    if not url.startswith("rediss:"):
        return url
    address, _, query = url.partition("?")
    ours = {"ssl_cert_reqs": "required"} | ({"ssl_ca_certs": str(authority)} if authority else {})
    return f"{address}?{urlencode(ours | dict(parse_qsl(query)))}"


class Publisher:
    def __init__(self, settings: Settings) -> None:
        self._app = _publisher_app(settings)
        self._next_try = 0.0

    def publish(self, job_id: str) -> bool:
        """Returns False if the broker is down, and then backs off, as each try takes seconds."""
        if monotonic() < self._next_try:
            return False
        try:
            self._app.send_task(TASK, args=[job_id], ignore_result=True)
        except Exception as error:  # Each transport raises errors of its own.
            logger.warning("The broker is down, so jobs start a little later: %s", error)
            self._next_try = monotonic() + _BACKOFF_SECONDS
            return False
        return True

    def close(self) -> None:
        self._app.close()
