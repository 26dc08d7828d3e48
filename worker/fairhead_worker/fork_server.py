"""The fork server: imports torch once, then forks a fresh process for each job.

Its stdin is a socket on which the worker sends each job's pipes. It must never touch the GPU or
start work on another thread, for neither survives a fork.
"""

import gc
import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import BinaryIO, cast

import torch

from fairhead.pipeline.run import warm_up
from fairhead.training.devices import choose_device
from fairhead_store.jobs.workers import Device
from fairhead_store.logs import log_context, start_logging
from fairhead_store.settings import LogFormat
from fairhead_worker.assignment import run_assignment
from fairhead_worker.protocol import Assignment, ProgressSender

logger = logging.getLogger("fairhead_worker.fork_server")


def main(device: str, log_format: LogFormat) -> None:
    start_logging(log_format)
    worker = socket.socket(fileno=os.dup(0))
    # Out of the reach of libraries that read or print.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    warm_up()
    gc.freeze()  # Or each fork's collector would touch, and so copy, every page.
    if _wait_for(_fork(partial(_send_device, worker, device))):
        return
    while pipes := socket.recv_fds(worker, 1, maxfds=3)[1]:
        orders, replies, status = pipes
        with os.fdopen(status, "wb", buffering=0) as lines:
            pid = _fork(partial(_train, orders, replies, unused=[status, worker.fileno()]))
            os.close(orders)
            os.close(replies)
            _tell(lines, pid)
            _tell(lines, _wait_for(pid))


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


def _train(orders: int, replies: int, unused: list[int]) -> None:
    for descriptor in unused:
        os.close(descriptor)
    lines = os.fdopen(orders, "rb")
    if line := lines.readline():
        threading.Thread(target=_die_with_worker, args=[lines], daemon=True).start()
        reporter = ProgressSender(os.fdopen(replies, "wb"))
        assignment = Assignment.model_validate_json(line)
        with log_context(job_id=assignment.job_id, attempt=assignment.attempt):
            reporter.send(run_assignment(assignment, reporter.update))


def _die_with_worker(orders: BinaryIO) -> None:
    orders.read()  # The pipe closes however the worker ends.
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main(sys.argv[1], cast(LogFormat, sys.argv[2]))
    os._exit(0)  # Unloading torch would take a second.
