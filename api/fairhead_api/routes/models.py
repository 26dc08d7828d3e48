from functools import partial
from typing import Annotated, Literal

from anyio.to_thread import run_sync
from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse

from fairhead.bundle.exports import ExportFormat, Outputs
from fairhead.bundle.importing.description import (
    BoosterDescription,
    ModelDescription,
    TransformerDescription,
    description_type,
)
from fairhead.common.errors import InputError
from fairhead_api.dependencies import BlobsDep, DatabaseDep, TaskLimitsDep
from fairhead_api.http.bodies import attachment, download_openapi
from fairhead_api.http.validation import validate_fields
from fairhead_api.idempotency import CreatorDep
from fairhead_api.paging import Listing, Page
from fairhead_api.schemas import Model
from fairhead_api.uploads.naming import NAMING_FIELDS, QueryNaming, without_naming
from fairhead_api.uploads.receiver import ReceiverDep, upload_openapi
from fairhead_store.admission import Admission
from fairhead_store.blobs.base import Download
from fairhead_store.database.records import load, not_found_if_deleted
from fairhead_store.database.tables import ModelRecord
from fairhead_store.maintenance.erasure import erase_model
from fairhead_store.models import export_formats, export_key, store_export, store_model

router = APIRouter(prefix="/v1/models", tags=["models"])

_ZIP, _BYTES = "application/zip", "application/octet-stream"
_FORM_FIELDS = {
    **NAMING_FIELDS,
    **TransformerDescription.model_json_schema()["properties"],
    **ModelDescription.model_json_schema()["properties"],
    **BoosterDescription.model_json_schema()["properties"],
}


@router.post("", status_code=201, openapi_extra=upload_openapi(_FORM_FIELDS))
async def upload_model(
    creator: CreatorDep,
    receiver: ReceiverDep,
    blobs: BlobsDep,
    task_limits: TaskLimitsDep,
    named: QueryNaming,
) -> Model:
    """A Fairhead bundle, or a library's file with the form's fields that describe it.

    That is safetensors weights from timm or torchvision, what `save_model` writes in LightGBM or
    XGBoost, or a zip of what `save_pretrained` writes in transformers. A list is JSON,
    values between commas, or a repeated field.
    """
    named.parse({})  # What the query has wrong is refused before the file comes.
    upload = await receiver.receive(_FORM_FIELDS)
    naming, fields = named.parse(upload.fields), without_naming(upload.fields)
    description = validate_fields(description_type(fields), fields) if fields else None

    def store(admission: Admission) -> ModelRecord:
        return store_model(
            creator.database,
            blobs,
            receiver.path,
            description,
            creator.settings.limits,
            admission,
            name=naming.name,
            metadata=naming.metadata,
        )

    described = description and description.model_dump(mode="json", exclude_defaults=True)
    request = [upload.digest, described, *naming.for_fingerprint()]
    record = await run_sync(creator.create, ModelRecord, request, store, limiter=task_limits.models)
    return Model.of(record)


@router.get("")
def list_models(listing: Listing) -> Page[Model]:
    """Newest first. Filter by metadata with `?metadata.KEY=VALUE`, once for each key."""
    return listing.page(ModelRecord, Model.of)


@router.get("/{model_id}")
def get_model(model_id: str, database: DatabaseDep) -> Model:
    return Model.of(load(database, ModelRecord, model_id))


@router.get(
    "/{model_id}/download",
    response_class=StreamingResponse,
    responses=download_openapi(_ZIP, _BYTES),
)
async def download_model(
    model_id: str,
    database: DatabaseDep,
    blobs: BlobsDep,
    task_limits: TaskLimitsDep,
    format: Literal["bundle", ExportFormat] = "bundle",
    outputs: Annotated[
        Outputs | None, Query(description="For safetensors: the shape of the last layer.")
    ] = None,
) -> StreamingResponse:
    """The bundle, which `fairhead.load(path)` runs, or a form that runs without Fairhead.

    An export is made when it is first asked for, and then kept with the model.
    """

    def open_blob(key: str) -> Download:
        with not_found_if_deleted(database, [model]):
            return blobs.stream(key)

    model = await run_sync(load, database, ModelRecord, model_id)
    if format == "bundle":
        if outputs:
            detail, hint = "A bundle always has the same outputs.", "Add format=safetensors."
            raise InputError("invalid_export", detail, field="outputs", hint=hint)
        bundle = await run_sync(open_blob, model.bundle_key)
        return attachment(bundle, f"{model.id}.zip", _ZIP)
    key = export_key(model, format, outputs)
    async with task_limits.lock(key):
        if not await run_sync(blobs.exists, key):
            export = partial(store_export, database, blobs, model, format, outputs)
            await run_sync(export, limiter=task_limits.models)
    ending = export_formats(model)[format]
    return attachment(await run_sync(open_blob, key), f"{model.id}.{ending}", _BYTES)


@router.delete("/{model_id}", status_code=204)
def delete_model(model_id: str, database: DatabaseDep, blobs: BlobsDep) -> None:
    """Erases its bundle and its exports."""
    erase_model(database, blobs, model_id)
