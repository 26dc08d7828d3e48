"""The worker's handle on a training process."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from queue import SimpleQueue

from fairhead.progress import Progress
from fairhead_store.outcomes import Crashed, Outcome
from fairhead_worker.protocol import MESSAGE, Assignment

_EXIT_SECONDS = 1


class TrainingProcess:
    def __init__(self) -> None:
        self._process = subprocess.Popen(
            # -P keeps files in the working directory from shadowing modules.
            [sys.executable, "-P", "-m", "fairhead_worker.child"],
            # Threads that spin as they wait slow training several times over on shared cores.
            env={"OMP_WAIT_POLICY": "PASSIVE", **os.environ},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        self._updates: SimpleQueue[Progress] = SimpleQueue()
        self._outcome: Outcome | None = None
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def assign(self, assignment: Assignment) -> None:
        assert self._process.stdin
        # If the process has died, `wait` says how.
        with suppress(BrokenPipeError):
            self._process.stdin.write(assignment.model_dump_json().encode() + b"\n")
            self._process.stdin.flush()

    def wait(self, seconds: float) -> Outcome | None:
        """None if it is still at work by then."""
        self._reader.join(seconds)
        if self._reader.is_alive() and self.is_alive:
            return None
        if self._outcome is None:
            # Its pipe may close a moment before it exits, and a kill would hide the cause.
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_EXIT_SECONDS)
        self.close()
        return self._outcome or Crashed(cause=_describe_exit(self._process.returncode))

    def take_updates(self) -> list[Progress]:
        return [self._updates.get() for _ in range(self._updates.qsize())]

    def kill(self) -> None:
        """Safe from any thread."""
        # macOS answers PermissionError for a group of zombies.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def close(self) -> None:
        assert self._process.stdin
        if not self._process.stdin.closed:
            self.kill()
            self._process.wait()
            self._reader.join(timeout=5)
            with suppress(BrokenPipeError):
                self._process.stdin.close()

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                if not line.endswith(b"\n"):  # It was killed as it wrote.
                    return
                message = MESSAGE.validate_json(line)
                if not isinstance(message, Progress):
                    self._outcome = message
                    return
                self._updates.put(message)


def _describe_exit(code: int) -> str:
    if code >= 0:
        return f"The training process exited with status {code}."
    if code == -signal.SIGKILL:
        return "The training process was killed (SIGKILL), as happens when memory runs out."
    return f"The training process was ended by signal {-code} ({signal.strsignal(-code)})."
