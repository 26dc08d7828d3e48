"""Throwaway Postgres, Redis and S3 servers on loopback."""

import json
import os
import pwd
import secrets
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from obstore.store import S3Store

from tests.processes import Program, free_port, signal_all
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

    @contextmanager
    def frozen(self):
        """Its connections stay open, and nothing answers on them."""
        self.program.suspend()
        children = self.program.children(recursive=True)
        signal_all(children, signal.SIGSTOP)
        try:
            yield
        finally:
            signal_all([*children, self.program], signal.SIGCONT)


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


class S3(Server):
    """SeaweedFS. While it runs, the `AWS_*` variables point to it, with made-up keys."""

    KEY, SECRET = "test-key", "test-secret"

    def __init__(self, folder):
        super().__init__(folder)
        credentials = [{"accessKey": self.KEY, "secretKey": self.SECRET}]
        identity = {"name": "tests", "credentials": credentials, "actions": ["Admin"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        parts = ["master", "volume", "filer", "s3"]
        ports = {f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}
        self._flags = ports | {
            "s3.port": self.port,
            "s3.port.iceberg": 0,
            "s3.config": "s3.json",
            "s3.localSocket": folder / "s3.sock",
            "filer.localSocket": folder / "filer.sock",
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "dir": folder,
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 256,
            "volume.max": 100,
            "volume.minFreeSpace": 0,
        }

    @classmethod
    @contextmanager
    def running(cls):
        with pytest.MonkeyPatch.context() as cls._patch, super().running() as server:
            yield server

    def start(self):
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            self._patch.delenv(name)
        self._patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{self.port}")
        self._patch.setenv("AWS_ALLOW_HTTP", "true")
        self._patch.setenv("AWS_ACCESS_KEY_ID", self.KEY)
        self._patch.setenv("AWS_SECRET_ACCESS_KEY", self.SECRET)
        flags = [f"-{name}={value}" for name, value in self._flags.items()]
        self.program = Program(
            [find_program("weed"), "server", "-s3", *flags],
            self.folder / "log",
            stop_signal=signal.SIGKILL,
            cwd=self.folder,
        )
        self.program.wait_until(self._takes_files)

    def new_url(self):
        return f"s3://tests/{secrets.token_hex(6)}"

    def _takes_files(self):
        """SeaweedFS makes a bucket at its first upload."""
        with suppress(Exception):
            return S3Store("tests", retry_config={"max_retries": 0}).put("ready", b"ready")
