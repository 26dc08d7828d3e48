"""The worker's handles on its fork server and on a training process."""

import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from queue import SimpleQueue

from fairhead.common.progress import Progress
from fairhead_store.jobs.outcomes import Crashed, Outcome
from fairhead_store.jobs.workers import Device
from fairhead_store.settings import Settings
from fairhead_worker.protocol import MESSAGE, Assignment

_EXIT_SECONDS = 5
_ENVIRONMENT = {
    # Threads that spin for long slow training several times over on shared cores. Threads that
    # sleep at once slow the heads' many small steps by half.
    "GOMP_SPINCOUNT": "10000",
    # Freed activations are kept for the next batch, as fresh pages cost a fault each.
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(512 * 2**20),
    # Otherwise a library that only asks whether there is a GPU spoils CUDA for every fork.
    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",
}


class CannotTrainError(Exception):
    pass


class ForkServer:
    def __init__(self, settings: Settings) -> None:
        """Blocks until the server has imported torch, which takes some seconds."""
        self.socket, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                # -P keeps files in the working directory from shadowing modules.
                [
                    sys.executable,
                    "-P",
                    "-m",
                    "fairhead_worker.fork_server",
                    settings.device,
                    settings.log_format,
                    str(settings.keep_warm_seconds),
                ],
                env=_ENVIRONMENT | os.environ,
                stdin=theirs.fileno(),
                start_new_session=True,
            )
        try:
            with self.socket.makefile("rb") as lines:
                line = lines.readline()
            if not line:
                raise CannotTrainError("This worker cannot train; the lines above say why.")
            self.device = Device.model_validate_json(line)
        except BaseException:
            self.close()
            raise

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def close(self) -> None:
        self.socket.close()
        self._process.kill()
        self._process.wait()


class TrainingProcess:
    def __init__(self, server: ForkServer, assignment: Assignment) -> None:
        (orders, self._orders), (replies, their_replies), (status, their_status) = (
            os.pipe() for _ in range(3)
        )
        theirs = [orders, their_replies, their_status]
        # If the server has died, the pipes end and `wait` says so.
        with suppress(ConnectionError):
            socket.send_fds(server.socket, [b"!"], theirs)
        for descriptor in theirs:
            os.close(descriptor)
        self._pid: int | None = None
        self._is_killed = False
        self._updates: SimpleQueue[Progress] = SimpleQueue()
        self._outcome: Outcome | None = None
        self._exit_code: int | None = None
        self._is_over = threading.Event()
        # On a thread, since a long assignment could block on a full pipe.
        self._talker = threading.Thread(
            target=self._talk, args=[assignment, replies, status], daemon=True
        )
        self._talker.start()

    def wait(self, seconds: float) -> Outcome | None:
        """None if it is still at work by then."""
        if not self._is_over.wait(seconds):
            return None
        return self._outcome or Crashed(cause=_describe_exit(self._exit_code))

    def take_updates(self) -> list[Progress]:
        return [self._updates.get() for _ in range(self._updates.qsize())]

    def kill(self) -> None:
        """Safe from any thread, and before the process has been forked."""
        self._is_killed = True
        if pid := self._pid:
            # macOS answers PermissionError for a group of zombies.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(pid, signal.SIGKILL)

    def close(self) -> None:
        """Waits only for a process that was stopped: one with an outcome writes nothing more."""
        self.kill()
        if self._pid and not self._outcome:
            self._talker.join(_EXIT_SECONDS)

    def _talk(self, assignment: Assignment, replies: int, status: int) -> None:
        with (
            ExitStack() as at_last,
            suppress(BrokenPipeError),
            os.fdopen(self._orders, "wb") as orders,
            os.fdopen(replies, "rb") as messages,
            os.fdopen(status, "rb") as numbers,
        ):
            at_last.callback(self._is_over.set)
            self._pid = _number(numbers.readline())
            if self._is_killed:
                self.kill()
            with suppress(BrokenPipeError):
                orders.write(assignment.model_dump_json().encode() + b"\n")
                orders.flush()
            # A line with no end is from a process that was killed as it wrote.
            for line in (line for line in messages if line.endswith(b"\n")):
                message = MESSAGE.validate_json(line)
                if isinstance(message, Progress):
                    self._updates.put(message)
                else:
                    self._outcome = message
                    self._is_over.set()
            self._exit_code = _number(numbers.readline())
            self._pid = None


def _number(line: bytes) -> int | None:
    return int(line) if line else None


def _describe_exit(code: int | None) -> str:
    if code is None:
        return "The training process ended, and so did the process that had started it."
    if code >= 0:
        return f"The training process exited with status {code}."
    if code == -signal.SIGKILL:
        return "The training process was killed (SIGKILL), as happens when memory runs out."
    return f"The training process was ended by signal {-code} ({signal.strsignal(-code)})."
