"""Throwaway Postgres, Redis and S3 servers, and proxies for them, on loopback."""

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
from sqlalchemy import make_url

from tests.processes import Program, free_port, signal_all
from tests.support import code_blocks, skip_or_fail


def find_program(name):
    # The first is where .ci/run installs. Debian keeps servers' programs off a user's PATH.
    folders = ["/opt/fairhead-test-tools/bin", os.environ["PATH"], "/usr/sbin"]
    folders += map(str, Path("/usr/lib/postgresql").glob("*/bin"))
    return shutil.which(name, path=os.pathsep.join(folders)) or skip_or_fail(
        f"{name} is not installed"
    )


def _not_as_root(folder):
    """Options for starting a program that refuses to run as root."""
    if os.geteuid() != 0:
        return {"cwd": folder}
    nobody = pwd.getpwnam("nobody")
    os.chown(folder, nobody.pw_uid, nobody.pw_gid)
    return {"cwd": folder, "user": nobody.pw_uid, "group": nobody.pw_gid}


class Server:
    def __init__(self, folder):
        self.folder = folder
        self.port = free_port()

    @classmethod
    @contextmanager
    def running(cls, *arguments):
        # Not pytest's folder, which only its owner may enter.
        with TemporaryDirectory(prefix="fairhead-test-") as folder:
            server = cls(Path(folder), *arguments)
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
        self._options = _not_as_root(folder)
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


class PgBouncer(Server):
    """In transaction mode, with two connections to each database, used in turn."""

    def __init__(self, folder, postgres):
        super().__init__(folder)
        (folder / "users").write_text('"fairhead" ""\n')
        (folder / "pgbouncer.ini").write_text(f"""
[databases]
* = host=127.0.0.1 port={postgres.port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {self.port}
unix_socket_dir =
auth_type = trust
auth_file = users
pool_mode = transaction
default_pool_size = 2
server_round_robin = 1
""")

    def start(self):
        command = [find_program("pgbouncer"), "pgbouncer.ini"]
        # Newer versions take SIGTERM as an order to wait for their clients.
        options = {"stop_signal": signal.SIGKILL, **_not_as_root(self.folder)}
        self.program = Program(command, self.folder / "log", **options)
        self.program.wait_until(lambda: "process up" in self.program.output())

    def url_of(self, database_url):
        return make_url(database_url).set(port=self.port).render_as_string()


class Redis(Server):
    """Keeps nothing on disk, so a restart loses every message."""

    @property
    def url(self):
        return f"redis://127.0.0.1:{self.port}/0"

    def start(self):
        command = [find_program("redis-server"), "--bind", "127.0.0.1", "--save", ""]
        self.program = Program([*command, *self._listening()], self.folder / "log", cwd=self.folder)
        self.program.wait_until(lambda: "Ready to accept connections" in self.program.output())

    def _listening(self):
        return ["--port", self.port]


class TlsRedis(Redis):
    def __init__(self, folder, certificate):
        super().__init__(folder)
        self._certificate = certificate

    @property
    def url(self):
        return f"rediss://127.0.0.1:{self.port}/0"

    def _listening(self):
        files = ["--tls-cert-file", self._certificate.file, "--tls-key-file", self._certificate.key]
        return ["--port", 0, "--tls-port", self.port, "--tls-auth-clients", "no", *files]


class TlsProxy(Server):
    """nginx, with the lines that the manual gives."""

    def __init__(self, folder, certificate, target_port):
        super().__init__(folder)
        self.url = f"https://127.0.0.1:{self.port}"
        [location] = code_blocks("docs/deployment.md", "nginx")
        kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        (folder / "nginx.conf").write_text(f"""
daemon off; master_process off; pid nginx.pid;
events {{}}
http {{
  access_log off;
  {" ".join(f"{kind}_temp_path {kind};" for kind in kinds)}
  server {{
    listen 127.0.0.1:{self.port} ssl;
    ssl_certificate {certificate.file};
    ssl_certificate_key {certificate.key};
    # As in a cluster, it does not come from the one address that uvicorn trusts by default.
    proxy_bind 127.0.0.2;
    {location.replace(":8000", f":{target_port}")}
  }}
}}""")

    def start(self):
        command = [find_program("nginx"), "-p", self.folder, "-c", "nginx.conf", "-e", "stderr"]
        self.program = Program(command, self.folder / "log")
        self.program.wait_until((self.folder / "nginx.pid").exists)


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
        # A test that takes the keys away must not find this machine's own.
        self._patch.setenv("AWS_METADATA_ENDPOINT", f"http://127.0.0.1:{self.port}")
        self._patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
            self._patch.setenv(name, os.devnull)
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
