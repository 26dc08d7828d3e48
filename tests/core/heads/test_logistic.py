import numpy as np
import pytest
import torch
from scipy.optimize import rosen, rosen_der
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from fairhead.heads.lbfgs import minimise
from fairhead.heads.logistic import Basis, Design, fit_logistic


@pytest.mark.parametrize("class_count", [2, 4])
def test_the_solver_agrees_with_scikit_learn(class_count):
    random = np.random.default_rng(0)
    labels = random.integers(class_count, size=500)
    raw = random.normal(size=(500, 5)) * [1, 2, 1, 3, 1] + labels[:, None] * [1, 0, -1, 1, 0] + 40
    # A constant and a repeated column leave the covariance singular.
    features = torch.tensor(np.column_stack([raw, np.ones(500), raw[:, 0]]))
    weights, l2 = 1.0 + (labels == 1), 0.01
    basis = Basis.fit(features, np.ones(500))
    coordinates = (features.numpy() - basis.mean) @ basis.axes
    start = np.zeros((1, class_count - 1, coordinates.shape[1] + 1))

    (solved,) = fit_logistic(Design(basis, features), labels, weights, np.array([l2]), start)

    # With two classes scikit-learn penalises the one difference, which is twice our two halves.
    strength = l2 * weights.sum() * (1 if class_count == 2 else 2)
    oracle = LogisticRegression(C=1 / strength, tol=1e-10, max_iter=1000)
    oracle.fit(coordinates, labels, sample_weight=weights)
    ours = softmax(basis.head(solved).logits(features.numpy()), axis=1)
    np.testing.assert_allclose(ours, oracle.predict_proba(coordinates), atol=3e-3)


def test_each_problem_of_a_stack_is_solved_whatever_the_others_do():
    def loss(points):
        return rosen(points.T), rosen_der(points.T).T

    def tenth(steps):
        return steps / 10

    starts = np.array([[-1.2, 1.0], [1.0, 1.0], [3.0, -2.0]])
    together = minimise(loss, starts, tenth, iterations=300, tolerance=1e-7)

    np.testing.assert_allclose(together, 1, atol=1e-4)
    np.testing.assert_array_equal(together[:1], minimise(loss, starts[:1], tenth, 300, 1e-7))
