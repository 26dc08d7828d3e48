"""The package as others install it, away from this checkout."""

import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.services import Deployment
from tests.support import ROOT, skip_or_fail


def wheel(folder):
    command = [sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT]
    subprocess.run(command, check=True)
    return next(folder.glob("*.whl"))


def git_url(_folder):
    if not (ROOT / ".git").exists():
        skip_or_fail("this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_fairhead_completes_a_job(source, tmp_path, small_adult_path):
    home = tmp_path / "venv"
    venv.create(home, symlinks=True)
    python = home / "bin" / "python"
    # This lends the dependencies. Python reads no .pth files in a folder added so, which keeps
    # the checkout's editable install out.
    [packages] = home.glob("lib/python*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    flags = ["--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed"]
    subprocess.run([python, "-m", "pip", "install", *flags, source(tmp_path)], check=True)

    script = "import sys, fairhead; print(fairhead.__file__, *sys.path, sep='\\n')"
    lines = subprocess.check_output([python, "-c", script], cwd=tmp_path, text=True).splitlines()
    assert Path(lines[0]).is_relative_to(home)
    assert not any(Path(line).parent == ROOT for line in lines)

    with Deployment(tmp_path, command=home / "bin" / "fairhead") as deployment:
        api = deployment.listen("serve")
        assert api.succeeded(api.submit(api.upload(small_adult_path)))["model"]
