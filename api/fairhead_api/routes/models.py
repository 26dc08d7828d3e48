from fastapi import APIRouter
from fastapi.responses import FileResponse

from fairhead_api.dependencies import BlobsDep, DatabaseDep
from fairhead_api.paging import Page, Paging
from fairhead_api.views import Model
from fairhead_store.erasure import erase_model
from fairhead_store.records import find
from fairhead_store.tables import ModelRecord

router = APIRouter(prefix="/v1/models", tags=["models"])


class ZipResponse(FileResponse):
    media_type = "application/zip"


@router.get("")
def list_models(database: DatabaseDep, paging: Paging) -> Page[Model]:
    return paging.newest_first(database, ModelRecord, Model.of)


@router.get("/{model_id}")
def get_model(model_id: str, database: DatabaseDep) -> Model:
    with database.read() as session:
        return Model.of(find(session, ModelRecord, model_id))


@router.get("/{model_id}/download", response_class=ZipResponse, status_code=200)
def download_model(model_id: str, database: DatabaseDep, blobs: BlobsDep) -> ZipResponse:
    """The bundle, which `fairhead.load(path).predict(rows)` runs."""
    with database.read() as session:
        model = find(session, ModelRecord, model_id)
    file = blobs.fetch(model.bundle_key)
    return ZipResponse(file, media_type=ZipResponse.media_type, filename=f"{model.id}.zip")


@router.delete("/{model_id}", status_code=204)
def delete_model(model_id: str, database: DatabaseDep, blobs: BlobsDep) -> None:
    erase_model(database, blobs, model_id)
