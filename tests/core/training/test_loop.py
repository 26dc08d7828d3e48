import numpy as np
import pytest
import torch

from fairhead.backbones.architecture import Architecture
from fairhead.common.errors import InputError
from fairhead.common.progress import ProgressReporter
from fairhead.methods.auto_rgn import relative_gradient_norms
from fairhead.training.inputs import Inputs
from fairhead.training.loop import Schedule, train
from fairhead.training.losses import CrossEntropy
from fairhead.training.network import Network, weights_of
from fairhead.training.runtime import Runtime
from tests.core.networks import build_backbone

RUNTIME = Runtime(torch.device("cpu"))
LABELS = np.arange(48) % 2
ARCHITECTURES = {
    "table": Architecture("mlp", input_width=4, hidden=(32,)),
    "images": Architecture("test_resnet", image_size=32),
}


class KilledError(Exception):
    pass


def run(checkpoint, schedule, kind="table", progress=None, scale=1.0):
    random = np.random.default_rng(0)
    data = (scale * random.normal(size=(48, 4))).astype(np.float32)
    if kind == "images":
        data = random.integers(256, size=(48, 32, 32, 3), dtype=np.uint8)
    with RUNTIME.seeded(0):
        network = Network(build_backbone(ARCHITECTURES[kind]), 2, RUNTIME)
    history = train(
        network,
        Inputs(data.__getitem__, 48, kind),
        np.arange(33),
        CrossEntropy(LABELS),
        schedule,
        checkpoint=checkpoint,
        progress=progress or ProgressReporter(),
        validation_rows=np.arange(33, 48),
    )
    return network, history, data


@pytest.mark.parametrize("kind", ARCHITECTURES)
@pytest.mark.parametrize("patience", [0, 5])
def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(tmp_path, kind, patience):
    schedule = Schedule(epochs=4, learning_rate=0.01, batch_size=16, seed=1, patience=patience)
    unbroken, unbroken_history, _ = run(tmp_path / "unbroken", schedule, kind)

    def interrupt(done, figures):
        if done > 0.6:
            raise KilledError

    with pytest.raises(KilledError):
        run(tmp_path / "broken", schedule, kind, ProgressReporter(interrupt))
    seen = []
    resumed, history, _ = run(
        tmp_path / "broken", schedule, kind, ProgressReporter(lambda done, _: seen.append(done))
    )

    assert min(seen) > 0.5
    assert history == unbroken_history
    torch.testing.assert_close(weights_of(resumed), weights_of(unbroken), rtol=0, atol=0)


def test_early_stopping_keeps_the_best_epoch(tmp_path):
    schedule = Schedule(epochs=100, learning_rate=0.05, batch_size=8, seed=1, patience=3)

    network, history, data = run(tmp_path / "run", schedule)

    losses = [epoch["validation_loss"] for epoch in history]
    assert len(losses) == np.argmin(losses) + 4 < 100
    kept = CrossEntropy(LABELS)(network, torch.tensor(data[33:]), np.arange(33, 48))
    assert kept.item() == pytest.approx(min(losses))


def test_a_loss_that_is_not_finite_is_an_error(tmp_path):
    with pytest.raises(InputError, match="Lower the learning rate"):
        run(tmp_path / "run", Schedule(2, 0.01, 8, 1), scale=np.inf)


def test_training_leaves_the_callers_random_state_alone(tmp_path):
    before = torch.get_rng_state()
    run(tmp_path / "run", Schedule(1, 0.01, 8, 1))
    assert torch.get_rng_state().equal(before)


def test_auto_rgn_scales_by_gradient_norm_over_weight_norm():
    network = Network(build_backbone(Architecture("none", input_width=1)), 2, RUNTIME)
    weight, bias = network.last_layer.weight, network.last_layer.bias
    weight.data, bias.data = torch.tensor([[3.0], [4.0]]), torch.tensor([0.0, 2.0])

    scales = relative_gradient_norms(network, lambda rows: weight[0, 0] + 4 * bias[1], [LABELS])

    assert scales[bias] == pytest.approx(1)
    assert scales[weight] == pytest.approx((1 / 5) / (4 / 2))
