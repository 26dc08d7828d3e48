"""Starting real processes, and waiting for what they do."""

import signal
import socket
import subprocess
import time
from contextlib import suppress

import psutil

PATIENCE_SECONDS = 180
"""Far beyond any step's time on an idle machine, so that a busy one passes too."""


def wait_until(look, seconds=PATIENCE_SECONDS):
    """Returns the first true value that `look` gives."""
    deadline = time.monotonic() + seconds
    while not (value := look()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.05)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def signal_all(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


class Program(psutil.Popen):
    """A process in a session of its own, with its output in a file."""

    def __init__(self, command, log, stop_signal=signal.SIGTERM, **options):
        self._log = log
        self._stop_signal = stop_signal
        with log.open("w") as output:
            super().__init__(
                [str(word) for word in command],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                **options,
            )

    def output(self):
        return self._log.read_text()

    def wait_until(self, look):
        def look_while_alive():
            assert self.poll() is None, f"it ended with {self.returncode}:\n{self.output()}"
            return look()

        return wait_until(look_while_alive)

    def stop(self):
        if self.poll() is None:
            self.resume()
            self.send_signal(self._stop_signal)
            try:
                self.wait(PATIENCE_SECONDS)
            except psutil.TimeoutExpired:
                self.kill()
                raise

    def __exit__(self, *_error):
        self.stop()
