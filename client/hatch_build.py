"""Adds the files that the client's distribution takes from the rest of the repository."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BorrowedFiles(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        here = Path(self.root)
        if (here / "PKG-INFO").exists():
            return  # This is an unpacked sdist, which holds them already.
        for path in self.config["borrowed"]:
            build_data["force_include"][str(here.parent / path)] = path.partition("/")[2]
