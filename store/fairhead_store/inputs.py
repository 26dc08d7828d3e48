"""From the ids in a spec to the files that the library reads."""

from typing import Self

from pydantic import BaseModel, ConfigDict
from sqlalchemy.orm import Session

from fairhead.data.dataset import Dataset, DatasetProfile
from fairhead.errors import InputError
from fairhead.limits import Limits
from fairhead.planning.plan import Sources
from fairhead.spec import Spec
from fairhead_store.blobs import Blobs
from fairhead_store.records import NotFoundError, R, find_own
from fairhead_store.tables import DatasetRecord, ModelRecord, Resource


def find_inputs(session: Session, spec: Spec, project: str) -> list[Resource]:
    """The records that a spec names, its main dataset first."""
    named: dict[type[Resource], dict[str, str]] = {
        DatasetRecord: spec.dataset_fields,
        ModelRecord: spec.stored_models,
    }
    return [
        find_named(session, project, table, record_id, field)
        for table, fields in named.items()
        for field, record_id in fields.items()
    ]


def find_named(session: Session, project: str, table: type[R], record_id: str, field: str) -> R:
    """The record whose id a request gives in `field`."""
    try:
        return find_own(session, project, table, record_id)
    except NotFoundError as error:
        raise InputError(error.code, str(error), field=field, hint=error.hint) from None


class StoredDataset(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    profile: DatasetProfile
    digest: str
    """Names its caches. For images it is the archive's, which other tables may share."""
    table_key: str
    archive_key: str | None

    def fetch(self, blobs: Blobs) -> Dataset:
        return Dataset(
            profile=self.profile,
            table_path=blobs.fetch(self.table_key),
            archive_path=blobs.fetch(self.archive_key) if self.archive_key else None,
        )


class Inputs(BaseModel):
    """All that a process without the database needs to fetch a job's inputs."""

    datasets: dict[str, StoredDataset]
    bundle_keys: dict[str, str]

    @classmethod
    def of(cls, records: list[Resource]) -> Self:
        datasets = [record for record in records if isinstance(record, DatasetRecord)]
        models = [record for record in records if isinstance(record, ModelRecord)]
        return cls(
            datasets={dataset.id: StoredDataset.model_validate(dataset) for dataset in datasets},
            bundle_keys={model.id: model.bundle_key for model in models},
        )

    @property
    def digests(self) -> list[str]:
        return list(dict.fromkeys(dataset.digest for dataset in self.datasets.values()))

    def fetch(self, blobs: Blobs, limits: Limits) -> Sources:
        return Sources(
            datasets={name: dataset.fetch(blobs) for name, dataset in self.datasets.items()},
            models={name: blobs.fetch(key) for name, key in self.bundle_keys.items()},
            limits=limits,
        )
