"""The fork server: imports torch once, then forks a fresh process for each job.

Its stdin is a socket on which the worker sends each job's pipes. It must never touch the GPU or
start work on another thread, for neither survives a fork.

Python cannot unload torch, so an idle server frees its memory by turning into `resting.py`.
"""

import gc
import logging
import mmap
import os
import select
import signal
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import BinaryIO, NoReturn, cast

from fairhead.common.imports import collect_as_usual, collect_seldom, hide_scikit_learn

if __name__ == "__main__":
    collect_seldom()
    hide_scikit_learn()

import torch

from fairhead.pipeline.run import warm_up
from fairhead.training.devices import choose_device
from fairhead_store.jobs.workers import Device
from fairhead_store.logs import log_context, start_logging
from fairhead_store.settings import LogFormat
from fairhead_worker.assignment import run_assignment
from fairhead_worker.protocol import Assignment, ProgressSender

logger = logging.getLogger("fairhead_worker.fork_server")

_FIRST_JOB_SECONDS = 30
_WOKEN = "--woken"
_SHARED_IMPORTS = ("fairhead.", "transformers.")
"""The modules that the server takes over from jobs, so that later jobs need not import them."""
_IMPORT_LIST_BYTES = 1 << 18


def main(device: str, log_format: LogFormat, keep_warm_seconds: float, is_woken: bool) -> None:
    start_logging(log_format)
    worker = socket.socket(fileno=os.dup(0))
    # Out of the reach of libraries that read or print.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    # transformers reads this as it is imported. Its kernels are code from the hub.
    os.environ["USE_HUB_KERNELS"] = "0"
    warm_up()
    collect_as_usual()
    if not is_woken and _wait_for(_fork(partial(_send_device, worker, device))):
        return
    patience, imported_before = min(keep_warm_seconds, _FIRST_JOB_SECONDS), set[str]()
    # An import that has touched the GPU would spoil it for every later fork.
    while not torch.cuda.is_initialized() and _is_called(worker, patience):
        if not (pipes := socket.recv_fds(worker, 1, maxfds=3)[1]):
            return
        imported = _run_job(worker, *pipes)
        for name in imported:
            # A job that is waiting comes first, unless jobs keep paying for this module.
            if name in imported_before or not _is_called(worker, 0):
                with suppress(ImportError):  # Some modules are made up by others.
                    import_module(name)
        gc.freeze()
        patience, imported_before = keep_warm_seconds, imported_before.union(imported)
    _rest(worker)


def _is_called(worker: socket.socket, within_seconds: float) -> bool:
    return bool(select.select([worker], [], [], min(within_seconds, threading.TIMEOUT_MAX))[0])


def _run_job(worker: socket.socket, orders: int, replies: int, status: int) -> list[str]:
    """Returns the modules that the job had to import."""
    with os.fdopen(status, "wb", buffering=0) as lines, mmap.mmap(-1, _IMPORT_LIST_BYTES) as names:
        pid = _fork(partial(_train, orders, replies, names, unused=[status, worker.fileno()]))
        os.close(orders)
        os.close(replies)
        _tell(lines, pid)
        _tell(lines, _wait_for(pid))
        return names.read().decode().split("\n")[:-1]


def _rest(worker: socket.socket) -> NoReturn:
    os.dup2(worker.fileno(), 0)
    woken = [sys.executable, *(word for word in sys.orig_argv[1:] if word != _WOKEN), _WOKEN]
    os.execv(sys.executable, [sys.executable, "-P", "-m", "fairhead_worker.resting", *woken])


def _fork(work: Callable[[], None]) -> int:
    pid = os.fork()
    # Both do this, so that the group exists whichever runs first. It will hold any data loaders.
    with suppress(ProcessLookupError):
        os.setpgid(pid, pid)
    if pid == 0:
        try:
            work()
            os._exit(0)
        except Exception:
            logger.exception("A forked process failed")
        finally:
            os._exit(1)
    return pid


def _wait_for(pid: int) -> int:
    _, status = os.waitpid(pid, 0)
    # macOS answers PermissionError for a group of zombies.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)
    return os.waitstatus_to_exitcode(status)


def _tell(lines: BinaryIO, number: int) -> None:
    with suppress(BrokenPipeError):
        lines.write(b"%d\n" % number)


def _send_device(worker: socket.socket, device: str) -> None:
    try:
        line = _describe_device(device).model_dump_json()
    except Exception as error:
        logger.error("FAIRHEAD_DEVICE is %s. %s", device, error)
        os._exit(1)
    worker.sendall(f"{line}\n".encode())


def _describe_device(name: str) -> Device:
    """This initialises CUDA, so it must run in a fork and never in the server itself."""
    device, notice = choose_device(name)
    if device.type == "cuda":
        card = torch.cuda.get_device_properties(device)
        return Device(type="cuda", name=card.name, memory_bytes=card.total_memory)
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return Device(type="cpu", name=f"{os.cpu_count()} cores", memory_bytes=memory, notice=notice)


def _train(orders: int, replies: int, imports: mmap.mmap, unused: list[int]) -> None:
    for descriptor in unused:
        os.close(descriptor)
    lines = os.fdopen(orders, "rb")
    if line := lines.readline():
        threading.Thread(target=_die_with_worker, args=[lines], daemon=True).start()
        reporter = ProgressSender(os.fdopen(replies, "wb"))
        assignment = Assignment.model_validate_json(line)
        with log_context(job_id=assignment.job_id, attempt=assignment.attempt):
            inherited = set(sys.modules)
            outcome = run_assignment(assignment, reporter.update)
            new = (name for name in list(sys.modules) if name not in inherited)
            # Before the outcome, on which the worker ends this process.
            listed = "".join(f"{name}\n" for name in new if name.startswith(_SHARED_IMPORTS))
            imports.write(listed.encode()[:_IMPORT_LIST_BYTES])
            reporter.send(outcome)


def _die_with_worker(orders: BinaryIO) -> None:
    orders.read()  # The pipe closes however the worker ends.
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main(sys.argv[1], cast(LogFormat, sys.argv[2]), float(sys.argv[3]), _WOKEN in sys.argv)
    os._exit(0)  # Unloading torch would take a second.
