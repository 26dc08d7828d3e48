"""A rendered pod as a process on this machine, which stands in for the image.

bubblewrap gives it the pod's user, mounts and read-only root. It shares this machine's network.
"""

import math
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import httpx

from tests.cluster.helm import pod_template
from tests.processes import PATIENCE_SECONDS, Program, signal_all
from tests.servers import find_program
from tests.services import FAIRHEAD
from tests.support import ROOT

_IMAGE = ["/usr", "/bin", "/lib", "/lib64", "/etc", "/sys", sys.base_prefix, sys.prefix, ROOT]


class Pod:
    def __init__(self, workload, secrets, folder):
        self.spec = pod_template(workload)["spec"]
        [self.container] = self.spec["containers"]
        self.folder, self._secrets = folder, secrets
        self._env = self._variables()
        self._sandbox = self._bubblewrap()
        self.program = None

    def start(self):
        command = [*self._sandbox, *self.container["command"], *self.container.get("args", [])]
        self.program = Program(command, self.folder / "log", env=self._env)
        return self

    def exec(self, command):
        options = {"capture_output": True, "text": True, "timeout": PATIENCE_SECONDS}
        return subprocess.run([*self._sandbox, *command], env=self._env, **options)

    def passes(self, probe_name):
        probe = self.container[probe_name]
        if "exec" in probe:
            return self.exec(probe["exec"]["command"]).returncode == 0
        port = self.port(probe["httpGet"]["port"])
        # The kubelet calls a pod by its address in the cluster, and sends no key.
        headers = {"Host": f"192.0.2.7:{port}"}
        url = f"http://127.0.0.1:{port}{probe['httpGet']['path']}"
        return httpx.get(url, headers=headers, timeout=PATIENCE_SECONDS, trust_env=False).is_success

    def port(self, name):
        return {port["name"]: port["containerPort"] for port in self.container["ports"]}[name]

    def delete(self):
        """Returns the exit status, or raises if the grace period was too short."""
        if self.program.poll() is None:
            signal_all(self.program.children(), signal.SIGTERM)
        return self.program.wait(self.spec["terminationGracePeriodSeconds"])

    def _variables(self):
        env = {"PATH": f"{FAIRHEAD.parent}:{os.defpath}", "PYTHONPATH": os.getenv("PYTHONPATH", "")}
        for source in self.container.get("envFrom", []):
            env |= self._secrets[source["secretRef"]["name"]]
        for variable in self.container["env"]:
            match variable:
                case {"value": text}:
                    value = re.sub(r"\$\$|\$\((\w+)\)", lambda m: env[m[1]] if m[1] else "$", text)
                case {"valueFrom": {"secretKeyRef": reference}}:
                    value = self._secrets[reference["name"]][reference["key"]]
                case _:
                    assert variable["valueFrom"]["resourceFieldRef"] == {"resource": "requests.cpu"}
                    cores = str(self.container["resources"]["requests"]["cpu"])
                    value = str(math.ceil(float(cores.replace("m", "e-3"))))
            env[variable["name"]] = value
        return env

    def _bubblewrap(self):
        user = self.spec["securityContext"]
        command = [find_program("bwrap"), "--die-with-parent", "--unshare-user"]
        command += ["--uid", user["runAsUser"], "--gid", user["runAsGroup"]]
        command += ["--dev", "/dev", "--bind", "/proc", "/proc"]
        volumes = {volume["name"]: volume for volume in self.spec["volumes"]}
        for mount in self.container["volumeMounts"]:
            volume, folder = volumes[mount["name"]], self.folder / mount["name"]
            folder.mkdir()
            if "secret" in volume:
                for name, content in self._secrets[volume["secret"]["secretName"]].items():
                    (folder / name).write_text(content)
            command += [
                "--bind" if "emptyDir" in volume else "--ro-bind",
                folder,
                mount["mountPath"],
            ]
        for path in filter(Path.exists, map(Path, _IMAGE)):
            command += ["--ro-bind", path, path]
        if self.container["securityContext"]["readOnlyRootFilesystem"]:
            command += ["--remount-ro", "/"]
        return [*map(str, command), "--chdir", self.container["workingDir"]]
