"""A look inside a dataset or a model."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query

from fairhead.bundle.manifest import read_manifest
from fairhead.data.dataset import Dataset
from fairhead.data.excerpts import first_rows, values_of
from fairhead.data.profile import ValueCount
from fairhead_api.dependencies import BlobsDep, CallerDep, DatabaseDep
from fairhead_api.schemas import ResponseModel
from fairhead_store.database.records import load, not_found_if_deleted
from fairhead_store.database.tables import DatasetRecord, ModelRecord
from fairhead_store.datasets import StoredDataset
from fairhead_store.errors import RefusalError

router = APIRouter(prefix="/v1")


class FirstRows(ResponseModel):
    rows: list[dict[str, str | None]]
    """Each cell as text of at most 200 characters, or null. They cover the first 200 columns."""


class Values(ResponseModel):
    values: list[ValueCount]


class ModelInput(ResponseModel):
    name: str
    kind: str
    """Such as `numeric`, `categorical`, `embedding` or `text`."""


class ModelInputs(ResponseModel):
    inputs: list[ModelInput]
    """The columns that a row needs. An image model has none."""


def _open_dataset(
    dataset_id: str, caller: CallerDep, database: DatabaseDep, blobs: BlobsDep
) -> Dataset:
    if caller.read_only:
        detail = "A read-only key may not see a dataset's rows."
        raise RefusalError(403, "read_only_key", detail, hint="Use a read-write key.")
    record = load(database, DatasetRecord, dataset_id)
    # An archive of images may be large, and is not needed.
    table = StoredDataset.model_validate(record).model_copy(update={"archive_key": None})
    with not_found_if_deleted(database, [record]):
        return table.fetch(blobs)


_DatasetDep = Annotated[Dataset, Depends(_open_dataset)]


@router.get("/datasets/{dataset_id}/rows", tags=["datasets"])
def get_first_rows(
    dataset: _DatasetDep, limit: Annotated[int, Query(ge=1, le=20)] = 10
) -> FirstRows:
    """The first rows as they were read. It takes a read-write key."""
    return FirstRows(rows=first_rows(dataset, limit))


@router.get("/datasets/{dataset_id}/values", tags=["datasets"])
def get_values(dataset: _DatasetDep, column: str) -> Values:
    """All values of a column that has at most 1,000. It takes a read-write key."""
    return Values(values=values_of(dataset, column))


@router.get("/models/{model_id}/inputs", tags=["models"])
def get_model_inputs(model_id: str, database: DatabaseDep, blobs: BlobsDep) -> ModelInputs:
    model = load(database, ModelRecord, model_id)
    with not_found_if_deleted(database, [model]):
        features = read_manifest(blobs.fetch(model.bundle_key)).preprocessor().features
    return ModelInputs(inputs=[ModelInput(name=each.name, kind=each.kind) for each in features])
