"""Wheels of this checkout, and virtual environments outside it."""

import subprocess
import sys
import sysconfig
import venv
from importlib.metadata import distributions

from tests.services import environment
from tests.support import ROOT


def build_wheel(project, folder):
    """By way of an sdist, which is tested with it."""
    command = [sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, project]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return next(folder.glob("*.whl"))


class Environment:
    """With `borrowing` it can import the packages of the tests' own, but for Fairhead."""

    def __init__(self, home, *, borrowing=False):
        venv.create(home, symlinks=True)
        self.home, self.command = home, home / "bin" / "fairhead"
        self._python = home / "bin" / "python"
        [self.packages] = home.glob("lib/python*/site-packages")
        if borrowing:
            # Python reads no .pth files in a folder added so, which keeps the editable install out.
            (self.packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    def pip(self, *words):
        done = self._run(sys.executable, "-m", "pip", "--python", self._python, *words)
        assert done.returncode == 0, done.stderr

    def install_alone(self, source):
        flags = ["--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed"]
        self.pip("install", *flags, "--no-compile", source)

    def python(self, script):
        done = self._run(self._python, "-P", "-c", script)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def fairhead(self, *words):
        return self._run(self.command, *words)

    def distributions(self):
        return sorted(each.name for each in distributions(path=[str(self.packages)]))

    def size_bytes(self):
        """On disk, with the compiled files."""
        return sum(path.lstat().st_blocks * 512 for path in self.home.rglob("*"))

    def variables(self, **settings):
        inherited = environment(**settings)
        inherited.pop("PYTHONPATH", None)
        return inherited | {"PATH": f"{self.command.parent}:{inherited['PATH']}"}

    def _run(self, *words):
        command = list(map(str, words))
        return subprocess.run(command, env=self.variables(), capture_output=True, text=True)


def light_install(wheel, home):
    """The client with only its own dependencies, which pip fetches."""
    made = Environment(home)
    made.pip("install", "--constraint", ROOT / "constraints.txt", wheel)
    return made
