"""The state of a training run between two epochs."""

import json
import math
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from fairhead.common.cache import writing
from fairhead.common.progress import History
from fairhead.training.network import weights_of


@dataclass
class RunState:
    network: nn.Module
    optimizer: torch.optim.Optimizer
    history: History = field(default_factory=list)
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    @property
    def epochs_since_best(self) -> int:
        losses = [epoch.get("validation_loss", math.inf) for epoch in self.history]
        return len(losses) - 1 - losses.index(min(losses)) if losses else 0

    def save(self, path: Path) -> None:
        sections = {"network": weights_of(self.network), "best": self.best_weights}
        for index, moments in self.optimizer.state_dict()["state"].items():
            sections[str(index)] = {k: v.cpu().contiguous() for k, v in moments.items()}
        save_sections(path, sections, self.history)

    def restore(self, path: Path) -> None:
        sections, self.history = load_sections(path)
        self.network.load_state_dict(sections.pop("network"))
        self.best_weights = sections.pop("best", {})
        state = self.optimizer.state_dict()
        state["state"] = {int(index): moments for index, moments in sections.items()}
        self.optimizer.load_state_dict(state)
        # The fused optimiser walks a weight and its moments in memory order, which must match.
        for parameter, moments in self.optimizer.state.items():
            for name, moment in moments.items():
                if name != "step":
                    moments[name] = torch.empty_like(parameter).copy_(moment)


def save_sections(path: Path, sections: dict[str, dict[str, Tensor]], history: History) -> None:
    tensors = {
        f"{section}/{name}": tensor
        for section, members in sections.items()
        for name, tensor in members.items()
    }
    with writing(path) as draft:
        save_file(tensors, draft, metadata={"history": json.dumps(history)})


def load_sections(path: Path) -> tuple[dict[str, dict[str, Tensor]], History]:
    sections: dict[str, dict[str, Tensor]] = {}
    with safe_open(path, framework="pt") as file:
        for key in file.keys():  # noqa: SIM118
            section, _, name = key.partition("/")
            sections.setdefault(section, {})[name] = file.get_tensor(key)
        return sections, json.loads(file.metadata()["history"])
