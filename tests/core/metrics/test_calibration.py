import json

import numpy as np
import pytest
from scipy.special import expit

from fairhead.metrics.calibration import Calibration


def test_it_recovers_the_true_map():
    random = np.random.default_rng(0)
    scores = random.normal(3, 5, 40_000)
    calibration = Calibration.fit(scores, random.random(40_000) < expit(0.4 * scores - 2))
    assert (calibration.slope, calibration.intercept) == pytest.approx((0.4, -2), rel=0.03)


@pytest.mark.parametrize(
    ("scores", "labels"),
    [
        ([], []),
        ([0.3], [1]),
        ([-2, -1, 1, 2], [0, 0, 1, 1]),
        ([-2, -1, 1, 2], [1, 1, 0, 0]),
        ([-2, -1, 1, 2], [0, 0, 0, 0]),
        ([0.1] * 7, [0, 1, 0, 1, 1, 0, 0]),
        ([-1e6, -1, 1, 2], [0, 1, 0, 1]),
    ],
    ids=["empty", "one row", "separable", "reversed", "one label", "one score", "outlier"],
)
def test_awkward_samples_keep_the_order_and_claim_no_certainty(scores, labels):
    calibration = Calibration.fit(np.array(scores, float), np.array(labels, bool))
    probabilities = calibration.apply(np.linspace(-2, 2, 50))
    assert (np.diff(probabilities) > 0).all()
    assert 0.05 < probabilities.min() < probabilities.max() < 0.95


def test_scores_that_point_the_wrong_way_give_the_base_rate():
    scores = np.linspace(-3, 3, 1000)
    assert Calibration.fit(scores, scores < -1.8).apply(scores) == pytest.approx(0.2, abs=0.002)


def test_it_survives_json():
    calibration = Calibration(0.123456789, -4.2)
    assert Calibration.from_json(json.loads(json.dumps(calibration.to_json()))) == calibration


@pytest.mark.parametrize("change", [{"slope": -1}, {"intercept": np.nan}, {"method": "other"}])
def test_a_damaged_map_is_refused(change):
    with pytest.raises(ValueError, match="calibration"):
        Calibration.from_json(Calibration(1.0, 0.0).to_json() | change)
