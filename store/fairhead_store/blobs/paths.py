"""The keys of blobs. A job's keys include its attempt, so a stale attempt overwrites nothing."""

from collections.abc import Iterable

DATASETS, PREDICTIONS, MODELS, CACHES = ROOTS = ("datasets", "predictions", "models", "cache")
OWNER = "installation"
"""Holds the id of the database that the storage belongs to."""


def dataset_prefix(dataset_id: str) -> str:
    return f"{DATASETS}/{dataset_id}"


def table_key(dataset_id: str) -> str:
    return f"{dataset_prefix(dataset_id)}/table.parquet"


def archive_key(dataset_id: str) -> str:
    return f"{dataset_prefix(dataset_id)}/archive"


def predictions_prefix(job_id: str) -> str:
    return f"{PREDICTIONS}/{job_id}"


def predictions_key(job_id: str, attempt: int) -> str:
    return f"{predictions_prefix(job_id)}/{attempt}/predictions.csv"


def bundle_key(job_id: str, attempt: int) -> str:
    return bundle_beside(f"{MODELS}/{job_id}-{attempt}")


def imported_bundle_key(model_id: str) -> str:
    return bundle_beside(f"{MODELS}/{model_id}")


def export_key(bundle: str, file_name: str) -> str:
    return f"{prefix_of(bundle)}/{file_name}"


def bundle_beside(key: str) -> str:
    """The bundle of the model that a key or a prefix belongs to."""
    return "/".join([*key.split("/")[:2], "bundle.zip"])


def attempt_prefixes(job_id: str, attempt: int) -> list[str]:
    return [prefix_of(key(job_id, attempt)) for key in (predictions_key, bundle_key)]


def caches_prefix(project: str) -> str:
    return f"{CACHES}/{project}"


def cache_prefix(project: str, digests: Iterable[str]) -> str:
    """The prefix names each dataset that a job reads, so that deleting one finds the cache."""
    return f"{caches_prefix(project)}/{'-'.join(digests)}"


def cache_sources(key: str) -> tuple[str, set[str]]:
    """The project and the digests in the key of a cache's file."""
    _, project, digests, *_ = [*key.split("/"), ""]
    return project, set(digests.split("-"))


def last_use_key(cache: str) -> str:
    return f"{cache}/used"


def prefix_of(key: str) -> str:
    return key.rpartition("/")[0]


def root_of(key: str) -> str:
    return key.partition("/")[0]
