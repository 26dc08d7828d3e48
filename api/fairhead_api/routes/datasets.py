from typing import Annotated

from anyio.to_thread import run_sync
from fastapi import APIRouter, Query

from fairhead.data.options import ReadOptions
from fairhead_api.dependencies import BlobsDep, DatabaseDep, TaskLimitsDep
from fairhead_api.http.bodies import check_text
from fairhead_api.idempotency import CreatorDep, IdempotentCreator
from fairhead_api.paging import Listing, Page
from fairhead_api.schemas import Dataset
from fairhead_api.uploads.naming import NAMING_FIELDS, QueryNaming, without_naming
from fairhead_api.uploads.options import QueryOptions
from fairhead_api.uploads.receiver import (
    ReceiverDep,
    checked_filename,
    upload_openapi,
)
from fairhead_store.admission import Admission
from fairhead_store.database.records import find_named, load
from fairhead_store.database.tables import DatasetRecord
from fairhead_store.datasets import store_dataset
from fairhead_store.maintenance.erasure import erase_dataset

router = APIRouter(prefix="/v1/datasets", tags=["datasets"])


@router.post("", status_code=201, openapi_extra=upload_openapi(NAMING_FIELDS, required=False))
async def upload_dataset(
    creator: CreatorDep,
    receiver: ReceiverDep,
    blobs: BlobsDep,
    task_limits: TaskLimitsDep,
    query: QueryOptions,
    named: QueryNaming,
    filename: Annotated[str | None, Query(description="Needed with a bare body.")] = None,
    images: Annotated[
        str | None,
        Query(description="A dataset whose archive holds the images that this table names."),
    ] = None,
    url: Annotated[
        str | None,
        Query(description="In place of a body: a file under a prefix that the operator allows."),
    ] = None,
) -> Dataset:
    """Stores a table, which may be compressed or zipped, or an archive of images with metadata.

    The options for reading it may also be fields of the form.
    """
    # What the query has wrong is refused before the file comes.
    options, naming = query.parse({}), named.parse({})
    if filename is not None or not (url is not None or receiver.is_form):
        checked_filename(filename)
    if url is None:
        upload = await receiver.receive([*ReadOptions.model_fields, *NAMING_FIELDS])
        options, naming = query.parse(without_naming(upload.fields)), named.parse(upload.fields)
        filename = checked_filename(filename or upload.filename)
        content = upload.digest
    else:
        check_text(url, "url")
        receiver.expect_nothing("url")
        content = url

    def store(admission: Admission) -> DatasetRecord:
        archive_owner = None if images is None else _find_images(creator, images)
        fetched = None if url is None else receiver.copy_from(url)
        return store_dataset(
            creator.database,
            blobs,
            receiver.path,
            checked_filename(filename or fetched),
            options,
            images=archive_owner,
            name=naming.name,
            metadata=naming.metadata,
            limits=creator.settings.limits,
            admission=admission,
        )

    request: list[object] = [
        content,
        filename,
        images,
        options.model_dump(mode="json", exclude_defaults=True),
    ]
    request += naming.for_fingerprint()
    record = await run_sync(
        creator.create, DatasetRecord, request, store, limiter=task_limits.datasets
    )
    return Dataset.of(record)


@router.get("")
def list_datasets(listing: Listing) -> Page[Dataset]:
    """Newest first. Filter by metadata with `?metadata.KEY=VALUE`, once for each key."""
    return listing.page(DatasetRecord, Dataset.of)


@router.get("/{dataset_id}")
def get_dataset(dataset_id: str, database: DatabaseDep) -> Dataset:
    return Dataset.of(load(database, DatasetRecord, dataset_id))


@router.delete("/{dataset_id}", status_code=204)
def delete_dataset(dataset_id: str, database: DatabaseDep, blobs: BlobsDep) -> None:
    """Erases its rows, cached features and predictions. Reports and models stay."""
    erase_dataset(database, blobs, dataset_id)


def _find_images(creator: IdempotentCreator, dataset_id: str) -> DatasetRecord:
    with creator.database.read() as session:
        return find_named(session, creator.project, DatasetRecord, dataset_id, "images")
