"""Log lines, with the ids of the request or job in hand, and without users' rows."""

import json
import logging
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from types import MappingProxyType

from fairhead_store.outcomes import Crashed
from fairhead_store.settings.monitoring import LogFormat

_CONTEXT: ContextVar[Mapping[str, object]] = ContextVar("log", default=MappingProxyType({}))


def start_logging(log_format: LogFormat) -> None:
    as_json = log_format == "json" or (log_format == "auto" and not sys.stderr.isatty())
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.captureWarnings(True)
    for package in ("fairhead_api", "fairhead_store", "fairhead_worker"):
        logging.getLogger(package).setLevel(logging.INFO)


@contextmanager
def log_context(**fields: object) -> Iterator[None]:
    token = _CONTEXT.set({**_CONTEXT.get(), **fields})
    try:
        yield
    finally:
        _CONTEXT.reset(token)


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        fields = {name: value for name, value in _CONTEXT.get().items() if value is not None}
        error = record.exc_info and record.exc_info[1]
        if not self._as_json:
            words = [time, record.levelname, record.getMessage()]
            words += [f"{name}={value}" for name, value in fields.items()]
            return " ".join(words) + (f"\n{_trace(error)}" if error else "")
        head = {"time": time, "level": record.levelname.lower(), "logger": record.name}
        trace = {"trace": _trace(error)} if error else {}
        return json.dumps({**head, "message": record.getMessage(), **fields, **trace})


def _trace(error: BaseException) -> str:
    """A traceback without the errors' own texts, which may quote rows."""
    earlier = error.__cause__ or error.__context__
    frames = "".join(traceback.format_tb(error.__traceback__))
    return f"{_trace(earlier) if earlier else 'Traceback:'}\n{frames}{Crashed.by(error).cause}"
