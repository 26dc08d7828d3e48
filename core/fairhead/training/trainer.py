"""Training and embedding on one job's inputs, with every slow result cached."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np
import torch

from fairhead.common.arrays import Floats, Ints
from fairhead.common.cache import Cache
from fairhead.common.errors import Notice
from fairhead.common.progress import History, ProgressReporter
from fairhead.training.checkpoint import load_sections, save_sections
from fairhead.training.frozen_layers import above_frozen
from fairhead.training.inference import fast_embedder
from fairhead.training.inputs import Inputs, write_rows
from fairhead.training.known_features import KnownFeatures
from fairhead.training.loop import BatchLoss, RateScales, Schedule, train
from fairhead.training.network import (
    FeatureExtractor,
    Network,
    weight_arrays,
    weights_of,
)
from fairhead.training.runtime import Runtime

_SMALLEST_BATCH = 2
"""Batch norm cannot learn from one row."""


@dataclass(frozen=True)
class Trainer:
    inputs: Inputs
    runtime: Runtime
    cache: Cache
    warnings: list[Notice] = field(default_factory=list)

    def train(
        self,
        network: Network,
        rows: Ints,
        loss: BatchLoss,
        schedule: Schedule,
        progress: ProgressReporter,
        *,
        validation_rows: Ints | None = None,
        rate_scales: RateScales | None = None,
    ) -> History:
        """Trains the network in place. The loss must be a dataclass: it is part of the key."""
        start, asked = weights_of(network), schedule.batch_size
        while True:
            try:
                history = self._train_once(
                    network, rows, loss, schedule, progress, validation_rows, rate_scales
                )
                break
            except torch.OutOfMemoryError:
                if min(schedule.batch_size, len(rows)) < 2 * _SMALLEST_BATCH:
                    raise
            # Out here, because the error holds on to the failed step's tensors.
            network.zero_grad()
            network.load_state_dict(start)
            schedule = replace(schedule, batch_size=min(schedule.batch_size, len(rows)) // 2)
        if schedule.batch_size != asked:
            message = (
                f"The GPU had no room for batches of {asked:,} rows, so the network was trained "
                f"on batches of {schedule.batch_size:,}. Ask for that size to get the same model."
            )
            self.warnings.append(Notice("batch_size_reduced", message))
        return history

    def _train_once(
        self,
        network: Network,
        rows: Ints,
        loss: BatchLoss,
        schedule: Schedule,
        progress: ProgressReporter,
        validation_rows: Ints | None,
        rate_scales: RateScales | None,
    ) -> History:
        moving = [name for name, weight in network.named_parameters() if weight.requires_grad]
        scaling = rate_scales and rate_scales.__name__
        key = (
            self.inputs.identity,
            *self._identify(network),
            moving,
            rows,
            validation_rows,
            loss,
            schedule,
            scaling,
        )
        finished = self.cache.path("trained.safetensors", *key)
        if not finished.exists():
            checkpoint = self.cache.path("checkpoint.safetensors", *key)
            decoding, training = progress.split(0.2 if self.inputs.is_heavy else 0, schedule.epochs)
            name = partial(self.cache.path, "activations.npy", self.inputs.identity, self._numerics)
            read = rows if validation_rows is None else np.append(rows, validation_rows)
            top = above_frozen(network, self.inputs, read, name, decoding)
            history = train(
                *(top or (network, self._for_training(decoding))),
                rows,
                loss,
                schedule,
                checkpoint=checkpoint,
                progress=training,
                validation_rows=validation_rows,
                rate_scales=rate_scales,
            )
            save_sections(finished, {"network": weights_of(network)}, history)
            checkpoint.unlink(missing_ok=True)
        sections, history = load_sections(finished)
        network.load_state_dict(sections["network"])
        network.eval()
        return history

    def _for_training(self, progress: ProgressReporter) -> Inputs:
        inputs, runtime = self.inputs.for_many_passes(self.cache, progress), self.runtime
        size = inputs.count * inputs.read(np.arange(1)).nbytes
        fits_on_gpu = runtime.is_gpu and 4 * size < torch.cuda.mem_get_info(runtime.device)[0]
        return resident(inputs, runtime) if fits_on_gpu and not inputs.is_ragged else inputs

    def embed_all(self, backbone: FeatureExtractor, progress: ProgressReporter) -> Floats:
        """Every row's float32 features, mapped from the cache."""
        network = replace(self, runtime=self.runtime.exact)._identify(backbone)
        keys = self.inputs.keys
        path = self.cache.path("features.npy", self.inputs.identity, *network)
        if not path.exists():
            known = KnownFeatures(self.cache, network)
            # Made only when a row needs it, since earlier jobs may have embedded them all.
            embedder = cache(partial(fast_embedder, backbone, self.inputs, self.runtime))
            embed: Callable[[Ints], Floats] = lambda rows: embedder()(rows)  # noqa: E731
            if keys is not None:
                embed = known.before(embed, keys, backbone.width)
            shape = (self.inputs.count, backbone.width)
            write_rows(path, self.inputs, shape, np.float32, embed, progress)
            if keys is not None:
                known.remember(path.name, keys)
        features: Floats = np.load(path, mmap_mode="r")
        return features

    def _identify(self, module: FeatureExtractor | Network) -> tuple[object, ...]:
        backbone = module.backbone if isinstance(module, Network) else module
        return (backbone.architecture, weight_arrays(module), self._numerics)

    @property
    def _numerics(self) -> tuple[str, ...]:
        return (torch.__version__, self.runtime.device.type, self.runtime.precision)


def resident(inputs: Inputs, runtime: Runtime) -> Inputs:
    """All rows on the runtime's device, so that a step sends only their numbers."""
    whole = runtime.tensor(inputs.read(np.arange(1)))
    whole = whole.new_empty(inputs.count, *whole.shape[1:])
    for rows in inputs.batches(np.arange(inputs.count)):
        whole[rows[0] : rows[-1] + 1] = runtime.tensor(inputs.read(rows))
    return replace(inputs, read=lambda rows: whole[runtime.tensor(rows)])
