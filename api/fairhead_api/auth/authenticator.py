"""Identifies the caller of a request by its API key."""

from dataclasses import dataclass, field

from fairhead_api.concurrency import ReadDeadline
from fairhead_store.api_keys import find_live_key, has_ever_had_keys
from fairhead_store.database import Database
from fairhead_store.database.tables import DEFAULT_PROJECT
from fairhead_store.errors import RefusalError


@dataclass(frozen=True)
class Caller:
    project: str
    read_only: bool = False
    key_id: str | None = None
    """None on a service without keys."""
    secret: str | None = field(default=None, repr=False)


class Authenticator:
    """Asks the database every time, so that a revoked key stops working at once."""

    def __init__(
        self, database: Database, read_deadline: ReadDeadline, *, require_keys: bool
    ) -> None:
        self._database = database
        self._read_deadline = read_deadline
        self._is_closed = require_keys

    async def is_keyless(self) -> bool:
        """Whether requests need no key. Once false, it stays so."""
        if not self._is_closed and await self.has_keys():
            self._is_closed = True
        return not self._is_closed

    async def has_keys(self) -> bool:
        return await self._read_deadline.run(lambda: has_ever_had_keys(self._database))

    async def identify(self, secret: str | None) -> Caller:
        if secret is None:
            if await self.is_keyless():
                return Caller(DEFAULT_PROJECT)
            raise unauthorized("missing_key", "This service needs an API key.")
        key = await self._read_deadline.run(lambda: find_live_key(self._database, secret))
        if key is None:
            raise unauthorized("invalid_key", "The API key is unknown or has been revoked.")
        return Caller(key.project, key.read_only, key.id, secret)


def unauthorized(
    code: str,
    detail: str,
    hint: str = "Send 'Authorization: Bearer KEY', with a key from `fairhead keys create`.",
) -> RefusalError:
    return RefusalError(401, code, detail, hint=hint, headers={"WWW-Authenticate": "Bearer"})
