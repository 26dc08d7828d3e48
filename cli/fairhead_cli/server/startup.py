"""Start-up of the server commands: settings, logging and the check of the schema."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, NoReturn

from pydantic import ValidationError

from fairhead.common.imports import collect_as_usual
from fairhead_migrations import is_current
from fairhead_store.database import Database
from fairhead_store.errors import DATABASE_OUTAGES
from fairhead_store.logs import start_logging
from fairhead_store.settings import Settings


def fail(message: str) -> NoReturn:
    sys.exit(f"Error: {message}")


def start_up(**overrides: Any) -> Settings:
    # By default SIGTERM ends the process on the spot, with none of its cleaning up.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        settings = Settings(**overrides)
    except ValidationError as error:
        faults = (f"FAIRHEAD_{str(e['loc'][0]).upper()}: {e['msg']}" for e in error.errors())
        fail("\n".join(faults))
    start_logging(settings.log_format)
    collect_as_usual()
    return settings


@contextmanager
def open_database(settings: Settings) -> Iterator[Database]:
    try:
        with closing(Database(settings.database_url)) as database:
            yield database
    except DATABASE_OUTAGES as error:
        fail(f"The database cannot be reached; check FAIRHEAD_DATABASE_URL. {error.args[0]}")


def require_current_schema(settings: Settings) -> None:
    with open_database(settings) as database:
        if not is_current(database):
            fail("The database's tables are not this version's. Run `fairhead migrate`.")


def stop_when_stdin_closes() -> None:
    """Ties this process to the one that holds the pipe, even if that one is killed."""

    def watch() -> None:
        # Not sys.stdin, whose lock a daemon thread must not hold when Python exits.
        while os.read(0, 1):
            pass
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()
