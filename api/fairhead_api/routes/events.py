import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.sse import KEEPALIVE_COMMENT, EventSourceResponse, format_sse_event
from sqlalchemy import select

from fairhead_api.concurrency import Poller
from fairhead_api.dependencies import DatabaseDep, PollerDep
from fairhead_api.paging import Limit, Page
from fairhead_api.schemas import Event
from fairhead_store.database import Database
from fairhead_store.database.records import find
from fairhead_store.database.tables import LIVE, EventRecord, JobRecord
from fairhead_store.errors import DATABASE_OUTAGES, RefusalError

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])

_STREAM_TYPE = "text/event-stream"
_KEEPALIVE_SECONDS = 15
_BATCH = 1000
_MAX_ID = 2**53


@router.get(
    "/{job_id}/events",
    response_model=Page[Event],
    responses={
        200: {"content": {_STREAM_TYPE: {"schema": {"type": "string"}}}},
        204: {"description": "A stream was asked for, but the job has ended and no event is left."},
    },
)
def list_events(
    job_id: str,
    request: Request,
    database: DatabaseDep,
    poller: PollerDep,
    after: Annotated[int, Query(ge=0, le=_MAX_ID)] = 0,
    limit: Limit = _BATCH,
    last_event_id: Annotated[int, Header(ge=0, le=_MAX_ID)] = 0,
) -> Page[Event] | Response:
    """Changes of status, stages and losses, oldest first.

    With `Accept: text/event-stream` they come as server-sent events, until the job ends.
    """
    after = max(after, last_event_id)
    page, was_live = _read(database, job_id, after, limit)
    if _STREAM_TYPE not in request.headers.get("accept", ""):
        return page
    unbuffered = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    if not was_live and not page.data:
        # Only this status stops a browser from reconnecting. Other clients insist on the type.
        return Response(status_code=204, headers=unbuffered, media_type=_STREAM_TYPE)
    return EventSourceResponse(_stream(database, poller, job_id, after), headers=unbuffered)


def _read(database: Database, job_id: str, after: int, limit: int) -> tuple[Page[Event], bool]:
    """A page, and whether the job was live just before it was read."""
    with database.read() as session:
        was_live = find(session, JobRecord, job_id).status in LIVE
        events = session.scalars(
            select(EventRecord)
            .where(EventRecord.job_id == job_id, EventRecord.id > after)
            .order_by(EventRecord.id)
            .limit(limit + 1)
        )
        return Page.of([Event.of(event) for event in events], limit), was_live


async def _stream(
    database: Database, poller: Poller, job_id: str, after: int
) -> AsyncIterator[bytes]:
    def read() -> tuple[Page[Event], bool]:
        return _read(database, job_id, after, _BATCH)

    kept_alive_at = time.monotonic()
    # It is too late for a status code. A client that reconnects gets one.
    with suppress(RefusalError, *DATABASE_OUTAGES):
        async for page, was_live in poller.watch(read):
            for event in page.data:
                data = event.model_dump_json()
                yield format_sse_event(data_str=data, event=event.type, id=str(event.id))
            if not was_live and not page.has_more:
                return
            after = page.data[-1].id if page.data else after
            if time.monotonic() - kept_alive_at >= _KEEPALIVE_SECONDS:
                kept_alive_at = time.monotonic()
                yield KEEPALIVE_COMMENT
