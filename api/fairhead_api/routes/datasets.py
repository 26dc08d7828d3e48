from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from fairhead_api.dependencies import BlobsDep, DatabaseDep, ProjectDep
from fairhead_api.paging import Page, Paging
from fairhead_api.upload_options import QueryOptions, read_options
from fairhead_api.uploads import UPLOAD_OPENAPI, receive_file
from fairhead_api.views import Dataset
from fairhead_store.datasets import store_dataset
from fairhead_store.erasure import erase_dataset
from fairhead_store.records import find
from fairhead_store.tables import DatasetRecord

router = APIRouter(prefix="/v1/datasets", tags=["datasets"])


@router.post("", status_code=201, openapi_extra=UPLOAD_OPENAPI)
async def upload_dataset(
    request: Request,
    response: Response,
    database: DatabaseDep,
    blobs: BlobsDep,
    project: ProjectDep,
    query: QueryOptions,
    filename: Annotated[str | None, Query(description="Needed with a bare body.")] = None,
) -> Dataset:
    """A table (CSV, gzipped CSV or Parquet), or a zip of images with a `metadata.csv`.

    The options are for text files, and may also be fields of the form.
    """
    with blobs.scratch() as folder:
        upload = folder / "upload"
        name, form = await receive_file(request, upload, filename)
        options = read_options(form | query)
        record = await run_in_threadpool(
            store_dataset, database, blobs, upload, name, options, project
        )
    response.headers["Location"] = f"{router.prefix}/{record.id}"
    return Dataset.of(record)


@router.get("")
def list_datasets(database: DatabaseDep, paging: Paging) -> Page[Dataset]:
    return paging.newest_first(database, DatasetRecord, Dataset.of)


@router.get("/{dataset_id}")
def get_dataset(dataset_id: str, database: DatabaseDep) -> Dataset:
    with database.read() as session:
        return Dataset.of(find(session, DatasetRecord, dataset_id))


@router.delete("/{dataset_id}", status_code=204)
def delete_dataset(dataset_id: str, database: DatabaseDep, blobs: BlobsDep) -> None:
    """Erases its rows, cached features and predictions. Reports and models stay."""
    erase_dataset(database, blobs, dataset_id)
