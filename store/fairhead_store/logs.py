"""Logging. Lines carry the ids of the current request or job, and never users' rows."""

import json
import logging
import os
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from pathlib import Path
from types import MappingProxyType

from fairhead_store.settings import LogFormat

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


def describe_error(error: BaseException) -> str:
    """Names an error's type and place. Most messages are left out, as they may quote user data."""
    cause = type(error).__name__
    if frames := traceback.extract_tb(error.__traceback__):
        cause += f" in {frames[-1].name} ({Path(frames[-1].filename).name}:{frames[-1].lineno})"
    is_from_gpu = isinstance(error, RuntimeError) and str(error).startswith(("CUDA", "cuDNN"))
    if isinstance(error, OSError) and error.errno:
        cause += f": {os.strerror(error.errno)}"
    elif isinstance(error, ImportError | MemoryError) or is_from_gpu:
        cause += f": {str(error)[:300]}".partition("\n")[0]
    return f"{cause.rstrip(': .')}."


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
    return f"{_trace(earlier) if earlier else 'Traceback:'}\n{frames}{describe_error(error)}"
