"""Copying a file in from storage that is not the service's own."""

import os
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from fairhead.common.errors import InputError
from fairhead_store.blobs.base import Download
from fairhead_store.blobs.folder import FolderBlobs
from fairhead_store.blobs.s3_client import Bucket, BucketRefusedError

_FILE, _S3 = "file://", "s3://"


def open_source(
    url: str, *, allowed: Sequence[str], forbidden: Sequence[str] = ()
) -> tuple[str, Download]:
    """Opens a file that lies under one of the `allowed` URLs, and returns its name and content."""
    source = _locate(url)
    if not source or not _is_under(source, allowed) or _is_under(source, forbidden):
        detail = "The service may not read from this URL."
        hint = "Ask its operator which prefixes are allowed, or upload the file."
        raise InputError("source_not_allowed", detail, field="url", hint=hint)
    try:
        return PurePosixPath(unquote(url) if url.startswith(_FILE) else url).name, _open(*source)
    except BucketRefusedError as error:
        raise _refused(error.status) from None
    except (OSError, ValueError):
        message = "There is no file that the service can read at this URL."
        raise InputError("source_not_found", message, field="url") from None


def _refused(status: int) -> InputError:
    if status in (401, 403):
        detail = f"The bucket does not let the service read this URL ({status})."
        # S3 hides that a file is missing from whoever may not list the bucket.
        hint = "Check that the file exists and that the service may read it, or upload the file."
    else:
        detail = f"The bucket answers {status}, as it does when it lies in another region."
        hint = "Copy the file to a bucket in the service's region, or upload it."
    return InputError("source_refused", detail, field="url", hint=hint)


def _locate(url: str) -> tuple[str, PurePosixPath] | None:
    """The scheme, and the path that would really be read. A bucket is its path's first part."""
    if url.startswith(f"{_FILE}/") and unquote(url).isprintable():
        return _FILE, PurePosixPath(os.path.realpath(unquote(url.removeprefix(_FILE))))
    parts = url.removeprefix(_S3).removesuffix("/").split("/")
    if url.startswith(_S3) and url.isprintable() and not {"", ".", ".."} & set(parts):
        return _S3, PurePosixPath(*parts)
    return None


def _is_under(source: tuple[str, PurePosixPath], urls: Sequence[str]) -> bool:
    prefixes = filter(None, map(_locate, urls))
    return any(source[0] == scheme and source[1].is_relative_to(path) for scheme, path in prefixes)


def _open(scheme: str, path: PurePosixPath) -> Download:
    if scheme == _S3 and len(path.parts) > 1:
        return Bucket(_S3 + path.parts[0]).download("/".join(path.parts[1:]))
    # Opening a pipe or a device could wait for ever.
    if scheme == _FILE and Path(path).is_file():
        return FolderBlobs(Path(path.parent)).stream(path.name)
    raise FileNotFoundError
