"""The models that an API process keeps in memory, within a cap on their bytes."""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from anyio.to_thread import run_sync

from fairhead.bundle.online import OnlineModel, memory_needed
from fairhead.common.errors import InputError
from fairhead_api.concurrency import ReadDeadline, SharedLookup, TaskLimits
from fairhead_store.blobs.base import Blobs
from fairhead_store.database import Database
from fairhead_store.database.records import load, not_found_if_deleted
from fairhead_store.database.tables import ModelRecord
from fairhead_store.errors import DATABASE_OUTAGES, ConflictError, NotFoundError
from fairhead_store.models import online_graph_key, project_of, store_online_graph

logger = logging.getLogger(__name__)

_SWEEP_SECONDS = 5
_USE_A_JOB = "Score its rows with a predict job"


@dataclass(eq=False)
class _Entry:
    model: OnlineModel
    size_bytes: int
    users: int = 0
    is_idle: asyncio.Event = field(default_factory=asyncio.Event)


class ModelCache:
    """The least recently used model goes first. Use it only from the event loop."""

    def __init__(
        self,
        database: Database,
        blobs: Blobs,
        read_deadline: ReadDeadline,
        task_limits: TaskLimits,
        max_bytes: int,
    ) -> None:
        self._database, self._blobs = database, blobs
        self._task_limits, self._max_bytes = task_limits, max_bytes
        self._projects = SharedLookup(partial(project_of, database), read_deadline)
        self._entries: OrderedDict[str, _Entry] = OrderedDict()
        self._leaving: list[_Entry] = []
        """No new request gets these, but their bytes count until their last request has ended."""
        self._unexportable: dict[str, str] = {}
        """Why each has no graph. Finding that out takes a process with torch."""
        self._loading = asyncio.Lock()

    async def check(self, project: str, model_id: str) -> None:
        """Refuses another project's model, and one that any process has erased."""
        if await self._projects.find(model_id) != project:
            raise NotFoundError(ModelRecord.noun, model_id)

    def peek(self, model_id: str) -> OnlineModel | None:
        """The model, if it is loaded, for a caller that will not await while it holds it."""
        if (entry := self._entries.get(model_id)) is None:
            return None
        self._entries.move_to_end(model_id)
        return entry.model

    @asynccontextmanager
    async def using(self, model_id: str) -> AsyncIterator[OnlineModel]:
        async with self._task_limits.lock(model_id):
            entry = self._entries[model_id] if self.peek(model_id) else await self._load(model_id)
            entry.users += 1
        try:
            yield entry.model
        finally:
            entry.users -= 1
            if not entry.users and entry in self._leaving:
                self._leaving.remove(entry)
                entry.is_idle.set()

    async def drop_erased_models(self) -> None:
        """Runs until it is cancelled. An erased model would not answer, but must not stay."""
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            with suppress(*DATABASE_OUTAGES):
                for model_id in [*self._entries, *self._unexportable]:
                    if await self._projects.find(model_id) is None:
                        self._drop(model_id)

    async def _load(self, model_id: str) -> _Entry:
        record = await run_sync(load, self._database, ModelRecord, model_id)
        await self._export(record)
        size = await run_sync(self._measure, record)
        if size > self._max_bytes:
            raise ConflictError(
                "model_too_large",
                f"The model needs {size:,} bytes of memory, over the limit of {self._max_bytes:,}.",
                hint=f"{_USE_A_JOB}, or raise FAIRHEAD_MAX_LOADED_MODEL_BYTES.",
            )
        async with self._loading:
            await self._make_room(size)
            model = await run_sync(self._open, record)
            entry = self._entries[model_id] = _Entry(model, size)
        logger.info("Loaded %s, of about %d bytes", model_id, size)
        return entry

    async def _export(self, record: ModelRecord) -> None:
        is_stored = await run_sync(self._blobs.exists, online_graph_key(record))
        if not (is_stored or record.id in self._unexportable):
            export = partial(store_online_graph, self._database, self._blobs, record)
            try:
                await run_sync(export, limiter=self._task_limits.models)
            except InputError as error:
                if error.code != "export_unsupported":
                    raise
                self._unexportable[record.id] = error.message
        if reason := self._unexportable.get(record.id):
            detail = f"Online prediction needs the model in ONNX. {reason}"
            raise ConflictError("not_servable", detail, hint=f"{_USE_A_JOB}.")

    def _fetch(self, record: ModelRecord) -> tuple[Path, Path]:
        return self._blobs.fetch(record.bundle_key), self._blobs.fetch(online_graph_key(record))

    def _measure(self, record: ModelRecord) -> int:
        with not_found_if_deleted(self._database, [record]):
            return memory_needed(*self._fetch(record))

    def _open(self, record: ModelRecord) -> OnlineModel:
        with not_found_if_deleted(self._database, [record]):
            return OnlineModel(*self._fetch(record))

    async def _make_room(self, size: int) -> None:
        def free() -> int:
            return self._max_bytes - sum(entry.size_bytes for entry in self._entries.values())

        # Idle models go first, since a busy one must be waited for.
        for model_id in sorted(self._entries, key=lambda each: self._entries[each].users > 0):
            if free() < size:
                self._drop(model_id)
        while free() - sum(entry.size_bytes for entry in self._leaving) < size:
            await self._leaving[0].is_idle.wait()

    def _drop(self, model_id: str) -> None:
        self._unexportable.pop(model_id, None)
        if entry := self._entries.pop(model_id, None):
            logger.info("Unloaded %s", model_id)
            if entry.users:
                self._leaving.append(entry)
