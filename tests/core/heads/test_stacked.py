import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

from fairhead.common.population import CellSizes
from fairhead.heads.loss import FairLoss
from fairhead.heads.stacked import HeadSettings, Stack, fit_stacked, initial_weights
from fairhead.notions import NOTIONS
from fairhead.notions.cells import Cells, Constraint

GRID = [
    HeadSettings(rate, epochs, alpha, seed)
    for rate, alpha, seed in [(0.1, 0.5, 3), (0.02, 3, 4)]
    for epochs in (5, 25)
]
POSITIVE = 1


def spread(values):
    values = torch.stack(values)
    return values.max() - values.min()


def plain_loss(notion, logits, labels, groups, class_weights, alpha):
    """Each notion's objective, written out one group at a time."""
    classes, members = range(logits.shape[1]), [groups == g for g in range(groups.max() + 1)]
    p, losses = logits.softmax(1), cross_entropy(logits, labels, reduction="none")
    if notion == "max_min":
        return max(losses[m & (labels == j)].mean() for m in members for j in classes)
    if notion is None:
        penalty = 0
    elif notion == "equalized_odds":
        penalty = sum(
            spread([p[m & (labels == j), k].sum() / m.sum() for m in members])
            for j in classes
            for k in classes
            if j != k
        )
    elif notion == "accuracy_equality":
        penalty = spread([losses[m].mean() for m in members])
    elif notion == "equal_opportunity":
        penalty = spread([p[m & (labels == POSITIVE), POSITIVE].mean() for m in members])
    elif notion == "demographic_parity":
        penalty = spread([p[m, POSITIVE].mean() for m in members])
    elif notion == "recourse":
        distance = logits.max(1).values - logits[:, POSITIVE]
        refused = (distance > 0) & (groups >= 0)
        gap = spread([distance[refused & m].mean() for m in members])
        penalty = gap / distance[refused].mean().clamp(min=0.5)
    return cross_entropy(logits, labels, class_weights) + alpha * penalty


def plain_loop(notion, features, labels, groups, class_weights, settings):
    start = initial_weights(len(class_weights), features.shape[1], settings.seed).double()
    weight, bias = start[:, :-1].clone().requires_grad_(), start[:, -1].clone().requires_grad_()
    optimizer = torch.optim.SGD([weight, bias], settings.learning_rate, 0.9, weight_decay=5e-4)
    for _ in range(settings.epochs):
        optimizer.zero_grad()
        logits = features @ weight.T + bias
        plain_loss(notion, logits, labels, groups, class_weights, settings.alpha).backward()
        optimizer.step()
    return (weight - weight[0]).detach(), (bias - bias[0]).detach()


def problem(class_count, group_count, device="cpu"):
    generator = torch.Generator().manual_seed(0)
    labels = torch.randint(class_count, (300,), generator=generator)
    groups = torch.randint(-1, group_count, (300,), generator=generator)
    features = torch.randn(300, 6, generator=generator).double()
    features[:, 0] += labels + 0.7 * groups
    rows = np.zeros((group_count, class_count))
    np.add.at(rows, (groups[groups >= 0], labels[groups >= 0]), 1)
    constraint = Constraint(CellSizes(rows, 1), POSITIVE, POSITIVE)
    return features.to(device), labels.to(device), groups.to(device), constraint


NEEDS_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=NEEDS_GPU)])
@pytest.mark.parametrize(("class_count", "group_count"), [(2, 2), (3, 4)])
@pytest.mark.parametrize("notion", [None, *NOTIONS])
def test_stacked_heads_equal_a_plain_autograd_loop(notion, class_count, group_count, device):
    features, labels, groups, constraint = problem(class_count, group_count, device)
    class_weights = torch.linspace(1, 2, class_count, dtype=torch.float64, device=device)
    cells = Cells(groups, labels, constraint, torch.float64)

    heads = fit_stacked(features, cells, NOTIONS.get(notion), class_weights, GRID)

    on_cpu = [tensor.cpu() for tensor in (features, labels, groups, class_weights)]
    for head, settings in zip(heads, GRID, strict=True):
        weight, bias = plain_loop(notion, *on_cpu, settings)
        np.testing.assert_allclose(head.weight, weight, atol=1e-6)
        np.testing.assert_allclose(head.bias, bias, atol=1e-6)


def test_bfloat16_products_give_nearly_the_same_heads():
    features, labels, groups, constraint = problem(2, 2)
    cells, notion = Cells(groups, labels, constraint), NOTIONS["equalized_odds"]

    exact, coarse = (
        fit_stacked(features.to(dtype), cells, notion, torch.ones(2), GRID)
        for dtype in (torch.float32, torch.bfloat16)
    )

    for first, second in zip(exact, coarse, strict=True):
        np.testing.assert_allclose(first.weight, second.weight, atol=0.02)


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("notion", [None, *NOTIONS])
def test_a_step_reads_no_value_back_so_a_graph_can_hold_it(notion, class_count):
    """Tensors on the meta device have no values, so any such read raises."""
    features, labels, groups, constraint = problem(class_count, 3, "meta")
    ones = features.new_ones
    cells = Cells(groups, labels, constraint, torch.float64)
    loss = FairLoss.build(cells, NOTIONS.get(notion), ones(4), ones(class_count))
    stack = Stack(features, loss, ones(4), ones(4, class_count, 7))
    stack.step()
    assert stack.weights.shape == (4, class_count - 1, 7)
