import subprocess
import sys

from tests.support import ROOT

SCRIPT = """
import runpy, sys
sys.modules.update(dict.fromkeys(["pydantic", "duckdb", "pyarrow", "timm", "scipy", "sqlalchemy"]))
sys.argv[1:] = ["--device", "cpu", "--scale", "0.001"]
runpy.run_module("benchmarks.gpu", run_name="__main__")
"""


def test_the_gpu_benchmark_runs_without_the_services_libraries():
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], cwd=ROOT, text=True)
    assert "20 seeds" in output
    assert "from JPEGs" in output
