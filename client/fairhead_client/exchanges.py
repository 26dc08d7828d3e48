"""The calls that take more than one request and its answer."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from httpx_sse import EventSource

from fairhead_client.connection import Connection, R, TransientError
from fairhead_client.errors import FairheadError
from fairhead_client.results import Event, Page
from fairhead_client.transfers import replacing


def pages(connection: Connection, shape: type[Page[R]], path: str, **query: Any) -> Iterator[R]:
    while True:
        page = connection.ask(shape, "GET", path, params=query)
        yield from page.data
        if not page.has_more:
            return
        query["after"] = page.data[-1].as_dict()["id"]


def event_stream(connection: Connection, path: str, after: int) -> Iterator[Event]:
    """The events of one stream, for as long as it holds."""
    headers = {"Accept": "text/event-stream", "Last-Event-ID": str(after)}
    stack = ExitStack()
    response = connection.persist(
        lambda: stack.enter_context(connection.open("GET", path, headers=headers))
    )
    with suppress(TransientError), stack:
        for message in EventSource(response).iter_sse():
            # A keep-alive comes as a message with no data.
            if message.data:
                yield connection.parse(Event, message.data)


def download(connection: Connection, path: str, target: Path, **query: str) -> Path:
    def attempt() -> None:
        with connection.open("GET", path, params=query) as response, replacing(target) as file:
            file.writelines(response.iter_bytes())

    connection.persist(attempt)
    return target


def delete(connection: Connection, path: str) -> None:
    """Not finding it is a success, if an attempt whose answer was lost may have erased it."""
    answer_was_lost = False

    def attempt() -> None:
        nonlocal answer_was_lost
        try:
            with connection.open("DELETE", path):
                return
        except FairheadError as error:
            if error.status == 404 and answer_was_lost:
                return
            answer_was_lost |= error.status in (None, 502, 504)
            raise

    connection.persist(attempt)
