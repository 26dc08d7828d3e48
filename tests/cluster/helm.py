"""The chart, as Helm renders it."""

import json
import os
import subprocess

import yaml

from tests.servers import find_program
from tests.support import ROOT, code_blocks

[MANUAL_VALUES] = code_blocks("docs/kubernetes.md", "yaml")


def helm(*command, values=MANUAL_VALUES, changes=None):
    flags = [f"--set-json={name}={json.dumps(value)}" for name, value in (changes or {}).items()]
    return subprocess.run(
        [find_program("helm"), *command, ROOT / "chart", "--values=-", *flags],
        input=values,
        env=os.environ | {"KUBECONFIG": os.devnull},
        capture_output=True,
        text=True,
    )


def render(release="fairhead", **options):
    """The objects, by kind and name."""
    result = helm("template", "--namespace=ml", release, **options)
    assert result.returncode == 0, result.stderr
    objects = filter(None, yaml.safe_load_all(result.stdout))
    return {f"{each['kind']}/{each['metadata']['name']}": each for each in objects}


def pod_template(workload):
    """None for an object that has no pods."""
    return workload["spec"].get("jobTargetRef", workload["spec"]).get("template")


def plain_variables(workload):
    [container] = pod_template(workload)["spec"]["containers"]
    return {each["name"]: each["value"] for each in container["env"] if "value" in each}
