"""The one training loop. ERM, full, surgical and FaiR-N training differ only in the loss and in
which weights move."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils import clip_grad_norm_

from fairhead.common.arrays import Ints
from fairhead.common.errors import InputError
from fairhead.common.progress import History, ProgressReporter
from fairhead.training.checkpoint import RunState
from fairhead.training.inputs import Inputs
from fairhead.training.network import Network, weights_of

WEIGHT_DECAY = 0.01
WARM_UP_SHARE = 0.03
LONGEST_GRADIENT = 1.0
"""The gradient clip. FaiR-N's 1 / distance is huge at first, and would distort Adam's moments."""
_VALIDATION_BATCH_FACTOR = 4

BatchLoss = Callable[[Network, Tensor, Ints], Tensor]
"""Takes the network, a batch of its inputs and the numbers of their rows."""
RateScales = Callable[[Network, Callable[[Ints], Tensor], list[Ints]], Mapping[Tensor, float]]
"""A factor on each moving tensor's learning rate, from the loss and the coming epoch's batches."""


@dataclass(frozen=True)
class Schedule:
    epochs: int
    learning_rate: float
    batch_size: int
    seed: int
    patience: int = 0


def train(
    network: Network,
    inputs: Inputs,
    rows: Ints,
    loss: BatchLoss,
    schedule: Schedule,
    *,
    checkpoint: Path,
    progress: ProgressReporter,
    validation_rows: Ints | None = None,
    rate_scales: RateScales | None = None,
) -> History:
    """Runs AdamW on the weights that require gradients. A broken run resumes from `checkpoint`."""
    runtime = network.runtime
    moving = [weight for weight in network.parameters() if weight.requires_grad]
    # One fused kernel updates a whole group, so tensors part only to learn at their own rates.
    groups = [{"params": each} for each in ([[w] for w in moving] if rate_scales else [moving])]
    optimizer = torch.optim.AdamW(groups, weight_decay=WEIGHT_DECAY, fused=True)
    state = RunState(network, optimizer)
    with suppress(FileNotFoundError):
        state.restore(checkpoint)
    if inputs.is_heavy:
        # So that validation fits in memory whenever training does.
        most = _VALIDATION_BATCH_FACTOR * schedule.batch_size
        inputs = replace(inputs, batch_rows=min(inputs.batch_rows, most))

    def loss_on(batch: Ints) -> Tensor:
        return loss(network, runtime.tensor(inputs.read(batch)), batch)

    for epoch in range(len(state.history), schedule.epochs):
        if schedule.patience and state.epochs_since_best >= schedule.patience:
            break
        # Each epoch draws from its own seed, so that a resumed run needs no generator state.
        random = np.random.default_rng([schedule.seed, epoch])
        # Batches of equal size: batch norm cannot learn from a last batch of one row.
        batches = np.array_split(random.permutation(rows), max(1, len(rows) // schedule.batch_size))
        total = torch.zeros((), device=runtime.device)
        with runtime.seeded(int(random.integers(2**31))), runtime.numerics():
            network.train()
            scales = rate_scales(network, loss_on, batches) if rate_scales else {}
            for step, batch in enumerate(batches):
                done = (epoch + (step + 0.5) / len(batches)) / schedule.epochs
                rate = schedule.learning_rate * _warm_cosine(done)
                for group in optimizer.param_groups:
                    group["lr"] = rate * scales.get(group["params"][0], 1.0)
                optimizer.zero_grad()
                batch_loss = loss_on(batch)
                batch_loss.backward()
                clip_grad_norm_(moving, LONGEST_GRADIENT)
                optimizer.step()
                total += batch_loss.detach()
                progress(done)

        figures = {"epoch": epoch + 1, "loss": total.item() / len(batches)}
        if validation_rows is not None:
            network.eval()
            with torch.no_grad(), runtime.numerics():
                sums = [loss_on(b).item() * len(b) for b in inputs.batches(validation_rows)]
            figures["validation_loss"] = sum(sums) / len(validation_rows)
        _require_finite(figures)
        state.history.append(figures)
        if schedule.patience and state.epochs_since_best == 0:
            state.best_weights = weights_of(network)
        state.save(checkpoint)
        progress((epoch + 1) / schedule.epochs, **figures)

    if state.best_weights:
        network.load_state_dict(state.best_weights)
    optimizer.zero_grad()
    network.eval()
    return state.history


def _warm_cosine(done: float) -> float:
    return min(1.0, done / WARM_UP_SHARE) * (1 + math.cos(math.pi * done)) / 2


def _require_finite(figures: Mapping[str, float]) -> None:
    if not all(map(math.isfinite, figures.values())):
        raise InputError(
            "training_diverged",
            f"The loss stopped being a finite number in epoch {figures['epoch']}.",
            hint="Lower the learning rate or the penalty's weight.",
        )
