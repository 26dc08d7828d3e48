"""Where each blob goes. A job's carry its attempt, so a stale attempt overwrites nothing."""


def dataset_prefix(dataset_id: str) -> str:
    return f"datasets/{dataset_id}"


def predictions_prefix(job_id: str) -> str:
    return f"predictions/{job_id}"


def predictions_key(job_id: str, attempt: int) -> str:
    return f"{predictions_prefix(job_id)}/{attempt}/predictions.csv"


def bundle_key(job_id: str, attempt: int) -> str:
    return f"models/{job_id}-{attempt}/bundle.zip"


def prefix_of(key: str) -> str:
    return key.rpartition("/")[0]
