from typing import Annotated, Literal

from fastapi import APIRouter, Query
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from fairhead.errors import InputError
from fairhead.export import Outputs
from fairhead.importing import ModelDescription
from fairhead_api.creating import CreatorDep
from fairhead_api.dependencies import BlobsDep, DatabaseDep, WorkshopDep
from fairhead_api.downloads import attachment, download_openapi
from fairhead_api.faults import validate_fields
from fairhead_api.paging import Page, Paging
from fairhead_api.uploads import ReceiverDep, upload_openapi
from fairhead_api.views import Model
from fairhead_store.admission import Admission
from fairhead_store.blobs import Download
from fairhead_store.erasure import erase_model
from fairhead_store.models import export_key, store_export, store_model
from fairhead_store.records import find, reading_files_of
from fairhead_store.tables import ModelRecord

router = APIRouter(prefix="/v1/models", tags=["models"])

_ZIP, _BYTES = "application/zip", "application/octet-stream"
_DESCRIPTION_FIELDS = ModelDescription.model_json_schema()["properties"]


@router.post("", status_code=201, openapi_extra=upload_openapi(_DESCRIPTION_FIELDS))
async def upload_model(
    creator: CreatorDep, receiver: ReceiverDep, blobs: BlobsDep, workshop: WorkshopDep
) -> Model:
    """A Fairhead bundle, or safetensors weights with the form's fields that describe them.

    A list is JSON, values between commas, or a repeated field.
    """
    upload = await receiver.receive(_DESCRIPTION_FIELDS)
    description = validate_fields(ModelDescription, upload.fields) if upload.fields else None

    def store(admission: Admission) -> ModelRecord:
        return store_model(
            creator.database,
            blobs,
            receiver.path,
            description,
            limits=creator.settings.limits,
            admission=admission,
        )

    described = description and description.model_dump(mode="json", exclude_defaults=True)
    request = [upload.digest, described]
    record = await workshop.convert_model(lambda: creator.create(ModelRecord, request, store))
    return Model.of(record)


@router.get("")
def list_models(database: DatabaseDep, paging: Paging) -> Page[Model]:
    with database.read() as session:
        return paging.newest_first(session, ModelRecord, Model.of)


@router.get("/{model_id}")
def get_model(model_id: str, database: DatabaseDep) -> Model:
    with database.read() as session:
        return Model.of(find(session, ModelRecord, model_id))


@router.get(
    "/{model_id}/download",
    response_class=StreamingResponse,
    responses=download_openapi(_ZIP, _BYTES),
)
async def download_model(
    model_id: str,
    database: DatabaseDep,
    blobs: BlobsDep,
    workshop: WorkshopDep,
    format: Literal["bundle", "onnx", "safetensors"] = "bundle",
    outputs: Annotated[
        Outputs | None, Query(description="For safetensors: the shape of the last layer.")
    ] = None,
) -> StreamingResponse:
    """The bundle, which `fairhead.load(path)` runs, or a form that runs without Fairhead.

    An export is made when it is first asked for, and then kept with the model.
    """

    def look() -> ModelRecord:
        with database.read() as session:
            return find(session, ModelRecord, model_id)

    def open_blob(key: str) -> Download:
        with reading_files_of(database, [model]):
            return blobs.stream(key)

    model = await run_in_threadpool(look)
    if format == "bundle":
        if outputs:
            detail, hint = "A bundle always has the same outputs.", "Add format=safetensors."
            raise InputError("invalid_export", detail, field="outputs", hint=hint)
        bundle = await run_in_threadpool(open_blob, model.bundle_key)
        return attachment(bundle, f"{model.id}.zip", _ZIP)
    key = export_key(model, format, outputs)
    async with workshop.lock(key):
        if not await run_in_threadpool(blobs.exists, key):
            await workshop.convert_model(
                lambda: store_export(database, blobs, model, format, outputs)
            )
    return attachment(await run_in_threadpool(open_blob, key), f"{model.id}.{format}", _BYTES)


@router.delete("/{model_id}", status_code=204)
def delete_model(model_id: str, database: DatabaseDep, blobs: BlobsDep) -> None:
    """Erases its bundle and its exports."""
    erase_model(database, blobs, model_id)
