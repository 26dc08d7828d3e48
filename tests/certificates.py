"""A private certificate authority, for servers on loopback."""

import subprocess
from typing import NamedTuple

from tests.servers import find_program


class Certificate(NamedTuple):
    file: str
    key: str


class Authority:
    def __init__(self, folder):
        self._folder = folder
        self.file, self._key = self._make("authority")

    def issue(self, name="IP:127.0.0.1"):
        signed = ["-CA", self.file, "-CAkey", self._key, "-addext", "basicConstraints=CA:FALSE"]
        return self._make(name.partition(":")[2], *signed, "-addext", f"subjectAltName={name}")

    def _make(self, name, *options):
        made = Certificate(f"{self._folder}/{name}.crt", f"{self._folder}/{name}.key")
        request = ["req", "-x509", "-subj", f"/CN={name}", "-out", made.file, *options]
        key = [
            "-newkey",
            "ec",
            "-pkeyopt",
            "ec_paramgen_curve:P-256",
            "-nodes",
            "-keyout",
            made.key,
        ]
        subprocess.run([find_program("openssl"), *request, *key], check=True, capture_output=True)
        return made
