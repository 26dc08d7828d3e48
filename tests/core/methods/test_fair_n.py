"""FaiR-N's loss and the input-space searches, on a network whose lead is 3x + 4y."""

from math import exp, log

import numpy as np
import pytest
import torch

from fairhead.backbones.architecture import Architecture
from fairhead.heads.linear import Head
from fairhead.methods.fair_n.input_space import boundary_distances, survives_attack
from fairhead.methods.fair_n.loss import FairNLoss
from fairhead.training.network import Network
from fairhead.training.runtime import Runtime
from tests.core.networks import build_backbone

INPUTS = [[1.0, 0.0], [0.0, -0.25], [0.0, 0.5], [-2.0, 0.0]]
LEADS = [3, -1, 2, -6]
LABELS = np.array([1, 0, 0, 0])
CROSS_ENTROPY = sum(log(1 + exp(margin)) for margin in (-3, -1, 2, -6)) / 4
SEX, AGE = [0, 0, 1, 1], [0, 1, 1, 0]


@pytest.fixture
def network():
    head = Head(np.array([[0, 0], [3, 4]]), np.zeros(2))
    backbone = build_backbone(Architecture("none", input_width=2))
    return Network(backbone, 2, Runtime(torch.device("cpu")), head)


def loss_of(network, attributes, **options):
    members = [np.array(each)[:, None] == [0, 1] for each in attributes]
    loss = FairNLoss(LABELS, np.arange(4), members, np.ones(4), np.ones(2), 0.5, 0.25, **options)
    value = loss(network, torch.tensor(INPUTS), np.arange(4))
    value.backward()
    assert network.last_layer.weight.grad.isfinite().all()
    return value.item()


@pytest.mark.parametrize(
    ("attributes", "options", "gap", "mean_distance"),
    [
        ([SEX], {}, 4 - 2, 3),
        ([SEX, AGE], {}, (4 - 2) + (4.5 - 1.5), 3),
        ([SEX], {"favourable": 1}, 6 - 1, 3),
        ([SEX], {"favourable": 0}, 3 - 2, 3),
        ([SEX], {"normalised": True}, (4 - 2) / 5, 3 / 5),
        ([[0, 0, 0, 0]], {}, 0, 3),
        ([[-1, -1, -1, -1]], {}, 0, 3),
        ([[0, -1, 1, -1]], {"favourable": 1}, 0, 3),
    ],
)
def test_the_loss_matches_its_equation(network, attributes, options, gap, mean_distance):
    expected = CROSS_ENTROPY + 0.5 * gap + 0.25 / mean_distance
    assert loss_of(network, attributes, **options) == pytest.approx(expected)


@pytest.mark.parametrize(("movable", "slope"), [([True, True], 5), ([False, True], 4)])
def test_the_boundary_is_found_along_the_inputs_that_may_move(network, movable, slope):
    found = boundary_distances(network, torch.tensor(INPUTS), torch.tensor(movable))
    np.testing.assert_allclose(found, np.abs(LEADS) / slope, rtol=1e-4)


def test_shrinking_the_logits_does_not_shrink_the_distance(network):
    network.last_layer.weight.data /= 100
    found = boundary_distances(network, torch.tensor(INPUTS), torch.tensor([True, True]))
    np.testing.assert_allclose(found, np.abs(LEADS) / 5, rtol=1e-4)


def test_a_boundary_out_of_reach_has_no_distance(network):
    found = boundary_distances(network, torch.tensor(INPUTS), torch.tensor([False, False]))
    assert found.isnan().all()


def test_the_attack_flips_rows_that_are_near_enough(network):
    arguments = (network, torch.tensor(INPUTS), torch.tensor(LABELS), torch.tensor([True, True]))
    assert survives_attack(*arguments, 0.1).tolist() == [True, True, False, True]
    assert survives_attack(*arguments, 0.2).tolist() == [True, False, False, True]
