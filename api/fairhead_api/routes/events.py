import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Header, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.sse import KEEPALIVE_COMMENT, EventSourceResponse, format_sse_event
from sqlalchemy import select

from fairhead_api.dependencies import DatabaseDep
from fairhead_api.paging import Limit, Page
from fairhead_api.routes.jobs import POLL_SECONDS
from fairhead_api.views import Event
from fairhead_store.database import UNAVAILABLE, Database
from fairhead_store.records import NotFoundError, find
from fairhead_store.tables import LIVE, EventRecord, JobRecord

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])

_STREAM_TYPE = "text/event-stream"
_KEEPALIVE_SECONDS = 15
_MAX_ID = 2**53


@router.get(
    "/{job_id}/events",
    response_model=Page[Event],
    responses={200: {"content": {_STREAM_TYPE: {"schema": {"type": "string"}}}}},
)
def list_events(
    job_id: str,
    request: Request,
    database: DatabaseDep,
    after: Annotated[int, Query(ge=0, le=_MAX_ID)] = 0,
    limit: Limit = 1000,
    last_event_id: Annotated[int, Header(ge=0, le=_MAX_ID)] = 0,
) -> Page[Event] | EventSourceResponse:
    """Changes of status, stages and losses, oldest first.

    With `Accept: text/event-stream` they come as server-sent events, until the job ends.
    """
    after = max(after, last_event_id)
    page, _ = _read(database, job_id, after, limit)
    if _STREAM_TYPE not in request.headers.get("accept", ""):
        return page
    unbuffered = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    return EventSourceResponse(_stream(database, job_id, after, limit), headers=unbuffered)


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


async def _stream(database: Database, job_id: str, after: int, limit: int) -> AsyncIterator[bytes]:
    kept_alive_at = time.monotonic()
    # It is too late for a status code. A client that reconnects gets one.
    with suppress(NotFoundError, *UNAVAILABLE):
        while True:
            page, was_live = await run_in_threadpool(_read, database, job_id, after, limit)
            for event in page.data:
                after, data = event.id, event.model_dump_json()
                yield format_sse_event(data_str=data, event=event.type, id=str(event.id))
            if page.has_more:
                continue
            if not was_live:
                return
            if time.monotonic() - kept_alive_at >= _KEEPALIVE_SECONDS:
                kept_alive_at = time.monotonic()
                yield KEEPALIVE_COMMENT
            await asyncio.sleep(POLL_SECONDS)
