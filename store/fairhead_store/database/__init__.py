"""Connections and transactions that behave alike on SQLite and Postgres."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast
from zlib import crc32

import psycopg
from psycopg.abc import PQGen
from psycopg.errors import IdleInTransactionSessionTimeout
from psycopg.pq import TransactionStatus
from sqlalchemy import (
    URL,
    Connection,
    Engine,
    create_engine,
    event,
    exc,
    func,
    make_url,
    select,
    type_coerce,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.orm import Session, sessionmaker

from fairhead_store.database.tables import Base, UtcDateTime

_RESPONSE_TIMEOUT_SECONDS = 35
"""A little longer than a transaction's statement timeout."""
_CONNECTION_DEFAULTS = {"connect_timeout": "5", "tcp_user_timeout": "30000"}
# Without the second timeout, a process that freezes in a transaction holds its locks for ever.
_SET_TIMEOUTS = """
    SELECT set_config(name, '30s', true)
    FROM unnest(ARRAY['statement_timeout', 'idle_in_transaction_session_timeout']) AS name
    WHERE current_setting(name) = '0'
"""
"""For one transaction, and only where the URL, the role or the server has set none."""

T = TypeVar("T")

_MIGRATION_LOCK = 0xFA12

# Postgres refuses NaN and SQLite would take it. Error texts leave out values: they are users' data.
_create_engine = partial(
    create_engine, json_serializer=partial(json.dumps, allow_nan=False), hide_parameters=True
)


class Database:
    def __init__(self, url: str) -> None:
        parsed = make_url(url)
        self._is_sqlite = parsed.get_backend_name() == "sqlite"
        self._engine = _sqlite_engine(parsed) if self._is_sqlite else _postgres_engine(parsed)
        # Each statement of a Postgres transaction sees its own moment anyway, so a reader can do
        # without one, and without two round trips.
        self._reading = (
            self._engine
            if self._is_sqlite
            else _postgres_engine(parsed, isolation_level="AUTOCOMMIT")
        )
        self._readers = sessionmaker(self._reading)
        self._writers = sessionmaker(
            self._engine.execution_options(writes=True), expire_on_commit=False
        )

    def read(self) -> Session:
        return self._readers()

    def write(self) -> AbstractContextManager[Session]:
        """A transaction that commits when its block ends."""
        return self._writers.begin()

    @contextmanager
    def change_schema(self) -> Iterator[Connection]:
        """A transaction for migrations, which one process holds at a time."""
        with self._engine.connect().execution_options(writes=True) as connection:
            if self._is_sqlite:
                # SQLite alters a table by copying and dropping it, and the drop would cascade.
                connection.connection.cursor().execute("PRAGMA foreign_keys = OFF")
            else:
                cast(
                    _TimeoutConnection, connection.connection.dbapi_connection
                ).timeout_seconds = None
            connection.detach()
            with connection.begin():
                if not self._is_sqlite:
                    connection.exec_driver_sql("SET LOCAL statement_timeout = 0")
                    connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
                yield connection

    def close(self) -> None:
        self._engine.dispose()
        self._reading.dispose()


def now(session: Session) -> datetime:
    """The time on the database's clock, the only one that all machines agree on."""
    if session.get_bind().dialect.name == "sqlite":
        clock = func.strftime("%Y-%m-%d %H:%M:%f", "now")
    else:
        clock = func.clock_timestamp()
    return session.execute(select(type_coerce(clock, UtcDateTime()))).scalar_one()


def lock_project(session: Session, purpose: int, project: str) -> None:
    """Takes a lock on a project until the transaction ends. SQLite has only one writer anyway."""
    if session.get_bind().dialect.name == "postgresql":
        session.execute(select(func.pg_advisory_xact_lock(purpose, crc32(project.encode()) >> 1)))


def upsert(session: Session, table: type[Base]) -> postgresql.Insert | sqlite.Insert:
    """An INSERT that can say what to do on a conflict."""
    is_sqlite = session.get_bind().dialect.name == "sqlite"
    return sqlite.insert(table) if is_sqlite else postgresql.insert(table)


def _sqlite_engine(url: URL) -> Engine:
    Path(url.database or "").parent.mkdir(parents=True, exist_ok=True)
    # The driver's own transactions begin too late, and lose concurrent updates. The journal
    # stays the rollback one: before SQLite 3.51.3, WAL can corrupt a file that processes share.
    engine = _create_engine(url, connect_args={"isolation_level": None, "timeout": 30})

    @event.listens_for(engine, "connect")
    def enforce_foreign_keys(connection: sqlite3.Connection, _record: object) -> None:
        connection.execute("PRAGMA foreign_keys = ON")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        writes = connection.get_execution_options().get("writes")
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")

    return engine


def _postgres_engine(url: URL, **options: Any) -> Engine:
    """Keeps no settings or prepared statements in a session, which PgBouncer may swap."""
    engine = _create_engine(
        url.set(query={**_CONNECTION_DEFAULTS, **url.query}),
        pool_pre_ping=True,
        connect_args={"prepare_threshold": None},
        **options,
    )

    @event.listens_for(engine, "begin")
    def set_timeouts(connection: Connection) -> None:
        if connection.get_execution_options().get("writes"):
            connection.exec_driver_sql(_SET_TIMEOUTS)

    @event.listens_for(engine, "do_connect")
    def connect(_dialect: object, _record: object, args: list[Any], options: dict[str, Any]) -> Any:
        return _TimeoutConnection.connect(*args, **options)

    @event.listens_for(engine, "handle_error")
    def raise_as_outage(context: ExceptionContext) -> None:
        # psycopg files the end of an idle transaction under internal errors.
        if isinstance(context.original_exception, IdleInTransactionSessionTimeout):
            raise exc.OperationalError(None, None, context.original_exception)

    return engine


class _TimeoutConnection(psycopg.Connection[Any]):
    """Gives up on a frozen server, which enforces no timeout and whose kernel still answers."""

    timeout_seconds: float | None = _RESPONSE_TIMEOUT_SECONDS

    def wait(self, gen: PQGen[T], interval: float = 0.1, timeout: float | None = None) -> T:
        try:
            return super().wait(gen, interval, self.timeout_seconds if timeout is None else timeout)
        except psycopg.OperationalError:
            if self.pgconn.transaction_status == TransactionStatus.ACTIVE:
                # A server that is only slow would otherwise go on with the query.
                with suppress(psycopg.Error):
                    self.cancel_safe(timeout=1)
                self.pgconn.finish()
            raise
