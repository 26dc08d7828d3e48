import numpy as np
import pytest
import torch
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from fairhead.heads.logistic import Basis, fit_logistic


@pytest.mark.parametrize("class_count", [2, 4])
def test_the_solver_agrees_with_scikit_learn(class_count):
    random = np.random.default_rng(0)
    labels = random.integers(class_count, size=500)
    raw = random.normal(size=(500, 5)) * [1, 2, 1, 3, 1] + labels[:, None] * [1, 0, -1, 1, 0] + 40
    # A constant and a repeated column leave the covariance singular.
    features = torch.tensor(np.column_stack([raw, np.ones(500), raw[:, 0]]))
    weights, l2 = 1.0 + (labels == 1), 0.01
    basis = Basis.fit(features)
    coordinates = basis.coordinates(features)
    start = features.new_zeros(1, class_count - 1, coordinates.shape[1])

    (solved,) = fit_logistic(
        basis,
        coordinates,
        torch.tensor(labels),
        torch.tensor(weights),
        features.new_tensor([l2]),
        start,
    )

    # With two classes scikit-learn penalises the one difference, which is twice our two halves.
    strength = l2 * weights.sum() * (1 if class_count == 2 else 2)
    oracle = LogisticRegression(C=1 / strength, tol=1e-10, max_iter=1000)
    oracle.fit(coordinates[:, :-1].numpy(), labels, sample_weight=weights)
    ours = softmax(basis.head(solved).logits(features.numpy()), axis=1)
    np.testing.assert_allclose(ours, oracle.predict_proba(coordinates[:, :-1].numpy()), atol=3e-3)
