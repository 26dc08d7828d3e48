"""Resolves the dataset and model ids in a spec to the files that the library reads."""

from typing import Self

from pydantic import BaseModel
from sqlalchemy.orm import Session

from fairhead.common.limits import Limits
from fairhead.planning.plan import Sources
from fairhead.spec import Spec
from fairhead_store.blobs.base import Blobs
from fairhead_store.database.records import find_named
from fairhead_store.database.tables import DatasetRecord, ModelRecord, Resource
from fairhead_store.datasets import StoredDataset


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


class JobInputs(BaseModel):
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
