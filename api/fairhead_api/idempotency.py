"""What every POST that creates a record does: `Idempotency-Key`, limits and `Location`."""

import hashlib
import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Header, Response

from fairhead_api.dependencies import DatabaseDep, LimitsDep, ProjectDep, SettingsDep
from fairhead_store.admission import (
    Admission,
    Idempotency,
    RepeatedRequestError,
    find_receipt,
    stored_bytes,
)
from fairhead_store.database.records import R, load
from fairhead_store.errors import ConflictError, NotFoundError


@dataclass(frozen=True)
class IdempotentCreator:
    database: DatabaseDep
    settings: SettingsDep
    project: ProjectDep
    limits: LimitsDep
    response: Response
    idempotency_key: Annotated[
        str | None,
        Header(
            pattern=r"^[!-~]{1,255}$",
            description="Makes a retry safe: a repeat gets the record that the first one created.",
        ),
    ] = None

    def free_bytes(self) -> float:
        """How many bytes an upload may have. The commit checks again."""
        with self.database.read() as session:
            free = self.limits.max_stored_bytes - stored_bytes(session, self.project)
            # A repeat stores nothing, and must succeed even if the first took all the room.
            key = self.idempotency_key
            return math.inf if key and find_receipt(session, self.project, key) else free

    def create(self, table: type[R], request: object, make: Callable[[Admission], R]) -> R:
        """`request` is JSON that is equal for two requests only if one repeats the other."""
        admission = Admission(self.project, self.limits, self._idempotency([table.noun, request]))
        try:
            with self.database.read() as session:
                admission.stop_if_repeated(session)
            record = make(admission)
        except RepeatedRequestError as repeat:
            record = self._recall(table, repeat.record_id)
            self.response.headers["Idempotent-Replayed"] = "true"
        self.response.headers["Location"] = f"/v1/{table.noun}s/{record.id}"
        return record

    def _idempotency(self, request: object) -> Idempotency | None:
        if self.idempotency_key is None:
            return None
        fingerprint = hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()
        return Idempotency(self.idempotency_key, fingerprint, self.settings.idempotency_seconds)

    def _recall(self, table: type[R], record_id: str) -> R:
        try:
            return load(self.database, table, record_id)
        except NotFoundError:
            raise ConflictError(
                "idempotent_record_deleted",
                f"This request has created {record_id}, which has since been deleted.",
                hint="Use a new Idempotency-Key to create another.",
            ) from None


CreatorDep = Annotated[IdempotentCreator, Depends()]
