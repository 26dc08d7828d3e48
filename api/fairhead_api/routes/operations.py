from fastapi import APIRouter
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from sqlalchemy import select

from fairhead_api.dependencies import BlobsDep, DatabaseDep
from fairhead_api.metrics import StoreCollector
from fairhead_store.tables import JobRecord

router = APIRouter(tags=["operations"])


@router.get("/healthz")
async def get_health() -> dict[str, str]:
    """The process answers."""
    return {"status": "ok"}


@router.get("/readyz")
def get_readiness(database: DatabaseDep, blobs: BlobsDep) -> dict[str, str]:
    """The database and the storage answer. Jobs are accepted without the broker."""
    with database.read() as session:
        session.execute(select(JobRecord.id).limit(1))
    blobs.check()
    return {"status": "ok"}


@router.get("/metrics", response_class=PlainTextResponse)
def get_metrics(database: DatabaseDep) -> PlainTextResponse:
    """For Prometheus."""
    text = generate_latest(StoreCollector(database))
    return PlainTextResponse(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
