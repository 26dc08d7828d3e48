"""Throwaway Postgres and Redis servers on loopback."""

import os
import pwd
import secrets
import shutil
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.processes import Program, free_port
from tests.support import skip_or_fail


def find_program(name):
    # Debian keeps Postgres's server programs off the PATH.
    folders = [os.environ["PATH"], *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
    return shutil.which(name, path=os.pathsep.join(folders)) or skip_or_fail(
        f"{name} is not installed"
    )


class Server:
    def __init__(self, folder):
        self.folder = folder
        self.port = free_port()

    @classmethod
    @contextmanager
    def running(cls):
        # Not pytest's folder, which only its owner may enter.
        with TemporaryDirectory(prefix="fairhead-test-") as folder:
            server = cls(Path(folder))
            server.start()
            try:
                yield server
            finally:
                server.program.stop()

    @contextmanager
    def down(self):
        self.program.stop()
        try:
            yield
        finally:
            self.start()


class Postgres(Server):
    def __init__(self, folder):
        super().__init__(folder)
        self._options = {"cwd": folder}
        if os.geteuid() == 0:  # Postgres refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            self._options |= {"user": nobody.pw_uid, "group": nobody.pw_gid}
        flags = ["--username=fairhead", "--auth=trust", "--encoding=UTF8", "--no-locale", "-N"]
        subprocess.run(
            [find_program("initdb"), *flags, "data"],
            check=True,
            stdout=subprocess.DEVNULL,
            **self._options,
        )

    def start(self):
        # Not UTC, so that a time read in the server's zone shows.
        flags = ["-F", "-h", "127.0.0.1", "-p", self.port, "-k", "", "--timezone=Asia/Tokyo"]
        self.program = Program(
            [find_program("postgres"), "-D", "data", *flags],
            self.folder / "log",
            stop_signal=signal.SIGINT,
            **self._options,
        )
        self.program.wait_until(lambda: self._run("pg_isready", "-d", "postgres").returncode == 0)

    def new_database(self):
        name = f"test_{secrets.token_hex(6)}"
        self._run("createdb", name).check_returncode()
        return f"postgresql://fairhead@127.0.0.1:{self.port}/{name}"

    def _run(self, program, *arguments):
        address = ["-h", "127.0.0.1", "-p", str(self.port), "-U", "fairhead"]
        return subprocess.run([find_program(program), *address, *arguments], capture_output=True)


class Redis(Server):
    """Keeps nothing on disk, so a restart loses every message."""

    @property
    def url(self):
        return f"redis://127.0.0.1:{self.port}/0"

    def start(self):
        self.program = Program(
            [
                find_program("redis-server"),
                "--bind",
                "127.0.0.1",
                "--port",
                self.port,
                "--save",
                "",
            ],
            self.folder / "log",
            cwd=self.folder,
        )
        self.program.wait_until(lambda: "Ready to accept connections" in self.program.output())
