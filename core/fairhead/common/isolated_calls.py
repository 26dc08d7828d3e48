"""Runs a function in a short-lived process, for callers that must not load torch themselves."""

import json
import os
import signal
import subprocess
import sys
from contextlib import nullcontext, redirect_stdout
from pkgutil import resolve_name
from threading import BoundedSemaphore
from typing import Any

from fairhead.common.errors import InputError
from fairhead.common.imports import collect_seldom, hide_scikit_learn

_AT_ONCE = BoundedSemaphore(2)
"""Each process holds torch and a whole network."""
_ENVIRONMENT = {"CUDA_VISIBLE_DEVICES": "", "HF_HUB_OFFLINE": "1", "OMP_WAIT_POLICY": "PASSIVE"}
_CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE)


class CrashError(RuntimeError):
    """Native code has failed, as it may on a damaged file."""


def call_isolated(
    function: str, arguments: dict[str, Any], *, seconds: int = 600, queued: bool = True
) -> Any:
    """Calls `module:name` with JSON arguments. Gives its JSON result, or raises its `InputError`.

    A call that is not `queued` starts at once, however many others are running.
    """
    request = {"function": function, "arguments": arguments, "seconds": seconds}
    with _AT_ONCE if queued else nullcontext():
        child = subprocess.run(
            [sys.executable, "-P", "-m", __name__],
            input=json.dumps(request).encode(),
            capture_output=True,
            env={**os.environ, **_ENVIRONMENT},
        )
    if child.returncode == -signal.SIGALRM:
        raise InputError(
            "model_too_slow",
            f"Converting the model took more than {seconds} seconds.",
            hint="Try again when the machine is less busy.",
        )
    if child.returncode:
        output = child.stderr.decode(errors="replace")[-4000:]
        kind = CrashError if -child.returncode in _CRASHES else RuntimeError
        raise kind(f"{function} ended with status {child.returncode}:\n{output}")
    result, refusal = json.loads(child.stdout.splitlines()[-1])
    if refusal:
        raise InputError(**refusal)
    return result


def _answer() -> None:
    request, result, refusal = json.load(sys.stdin), None, None
    # The limit is kept here, so that it holds even if the caller is killed.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(request["seconds"])
    try:
        with redirect_stdout(sys.stderr):
            result = resolve_name(request["function"])(**request["arguments"])
    except InputError as error:
        refusal = {name: getattr(error, name) for name in ("code", "message", "field", "hint")}
    print(f"\n{json.dumps([result, refusal])}")


if __name__ == "__main__":
    collect_seldom()
    hide_scikit_learn()
    _answer()
