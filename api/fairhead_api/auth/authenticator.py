"""Identifies the caller of a request by its API key."""

from dataclasses import dataclass, field
from functools import partial

from fairhead_api.concurrency import ReadDeadline, SharedLookup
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
    def __init__(
        self, database: Database, read_deadline: ReadDeadline, *, require_keys: bool
    ) -> None:
        self._database = database
        self._read_deadline = read_deadline
        self._keys = SharedLookup(partial(find_live_key, database), read_deadline)
        self.needs_keys = require_keys
        """True once this process knows that. It then stays so."""

    async def is_keyless(self) -> bool:
        if not self.needs_keys and await self.has_keys():
            self.needs_keys = True
        return not self.needs_keys

    async def has_keys(self) -> bool:
        return await self._read_deadline.run(lambda: has_ever_had_keys(self._database))

    async def identify(self, secret: str | None) -> Caller:
        if secret is None:
            if await self.is_keyless():
                return Caller(DEFAULT_PROJECT)
            raise unauthorized("missing_key", "This service needs an API key.")
        key = await self._keys.find(secret)
        if key is None:
            raise unauthorized("invalid_key", "The API key is unknown or has been revoked.")
        self.needs_keys = True
        return Caller(key.project, key.read_only, key.id, secret)


def unauthorized(
    code: str,
    detail: str,
    hint: str = "Send 'Authorization: Bearer KEY', with a key from `fairhead keys create`.",
) -> RefusalError:
    return RefusalError(401, code, detail, hint=hint, headers={"WWW-Authenticate": "Bearer"})
