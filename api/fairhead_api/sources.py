"""Taking a dataset's file from a storage URL, in place of the request's body."""

from pathlib import Path

from sqlalchemy import make_url

from fairhead.errors import InputError
from fairhead_api.body_limit import check_upload_size
from fairhead_api.creating import Creator
from fairhead_store.outside import fetch_outside
from fairhead_store.settings import Settings
from fairhead_store.usage import NoRoomError


def fetch_source(url: str, target: Path, creator: Creator) -> str:
    """Copies the file under the limits of an upload, and returns its name."""
    limits = creator.limits
    most = int(min(limits.max_upload_bytes, creator.room()))
    try:
        return fetch_outside(
            url,
            target,
            allowed=limits.source_prefixes,
            forbidden=_own_places(creator.settings),
            max_bytes=most,
        )
    except InputError as error:
        if error.code != "upload_too_large":
            raise
    check_upload_size(most + 1, limits.max_upload_bytes)
    raise NoRoomError(limits.max_stored_bytes)


def _own_places(settings: Settings) -> list[str]:
    """They hold every project's data, and may lie inside a prefix that is allowed."""
    places = [settings.data_dir.as_uri()]
    in_bucket = settings.storage_url.startswith("s3://")
    places.append(settings.storage_url if in_bucket else settings.storage_folder.as_uri())
    database = make_url(settings.database_url)
    if database.get_backend_name() == "sqlite" and database.database:
        places.append(Path(database.database).absolute().as_uri())
    return places
