"""Signing and posting the messages that are due."""

import asyncio
import logging
from contextlib import suppress
from datetime import UTC, datetime
from http import HTTPStatus

import httpx
from standardwebhooks import Webhook

from fairhead.common.errors import InputError
from fairhead_store.database import Database
from fairhead_store.database.tables import DeliveryRecord
from fairhead_store.logs import log_context
from fairhead_store.settings import Settings
from fairhead_store.webhooks import outbox
from fairhead_store.webhooks.targets import Resolver, allowed_addresses, allowed_url, resolve_host

logger = logging.getLogger(__name__)


class _UnreachableError(Exception):
    pass


def deliver_due(database: Database, settings: Settings, resolve: Resolver = resolve_host) -> None:
    async def deliver(client: httpx.AsyncClient, delivery: DeliveryRecord) -> None:
        secret = await asyncio.to_thread(outbox.secret_of, database, delivery.project)
        status = None
        try:
            # For the whole exchange: httpx's own timeouts start again with every byte.
            async with asyncio.timeout(outbox.SENDING_SECONDS):
                status = await _post(client, delivery, secret, settings, resolve)
            error = None if httpx.codes.is_success(status) else f"The receiver answered {status}."
        except TimeoutError:
            error = f"The receiver did not answer within {outbox.SENDING_SECONDS} s."
        except InputError as refusal:
            error = refusal.message
        except _UnreachableError as failure:
            error = str(failure)
        except (httpx.HTTPError, OSError, UnicodeError) as failure:
            error = f"The receiver cannot be reached ({type(failure).__name__})."
        with log_context(job_id=delivery.job_id):
            logger.info("Webhook: %s", error or "delivered")
        await asyncio.to_thread(
            outbox.record_attempt,
            database,
            delivery.job_id,
            error,
            settings.webhook_retry_seconds,
            is_final=status == HTTPStatus.GONE,
        )

    async def deliver_all(due: list[DeliveryRecord]) -> None:
        # A proxy would look the name up again, and a kept connection would skip its certificate.
        transport = httpx.AsyncHTTPTransport(limits=httpx.Limits(max_keepalive_connections=0))
        timeout = httpx.Timeout(None, connect=outbox.SENDING_SECONDS / 3)
        async with httpx.AsyncClient(transport=transport, timeout=timeout) as client:
            await asyncio.gather(*(deliver(client, delivery) for delivery in due))

    if due := outbox.take_due(database):
        asyncio.run(deliver_all(due))


async def _post(
    client: httpx.AsyncClient,
    delivery: DeliveryRecord,
    secret: str,
    settings: Settings,
    resolve: Resolver,
) -> int:
    """Connects to an address that was checked, since the name could give another next time."""
    url = allowed_url(delivery.url, settings.webhook_hosts)
    addresses = await asyncio.to_thread(allowed_addresses, url, settings.webhook_hosts, resolve)
    if not addresses:
        raise _UnreachableError("The host has no address that the service may call.")
    headers = {"Host": url.netloc.decode(), **_signed_headers(delivery, secret)}
    for address in addresses:
        request = httpx.Request(
            "POST",
            url.copy_with(host=address),
            headers=headers,
            content=delivery.body,
            extensions={"sni_hostname": url.raw_host.decode(), "timeout": client.timeout.as_dict()},
        )
        with suppress(httpx.ConnectError, httpx.ConnectTimeout):
            response = await client.send(request, stream=True, follow_redirects=False)
            await response.aclose()
            return response.status_code
    raise _UnreachableError("No connection to the receiver, or its certificate is not trusted.")


def _signed_headers(delivery: DeliveryRecord, secret: str) -> dict[str, str]:
    message_id, moment = f"msg_{delivery.job_id.removeprefix('job_')}", datetime.now(UTC)
    return {
        "Content-Type": "application/json",
        "User-Agent": "Fairhead",
        "webhook-id": message_id,
        "webhook-timestamp": str(int(moment.timestamp())),
        "webhook-signature": Webhook(secret).sign(message_id, moment, delivery.body),
    }
