"""What the features say about a row's group. Nothing here runs with `infer_group` off."""

import numpy as np
import torch
from scipy.special import chdtrc, expit

from fairhead.common.arrays import Floats, Mask
from fairhead.common.population import UNKNOWN
from fairhead.heads.logistic import Basis, Design, fit_logistic
from fairhead.methods.auto.evidence import Evidence
from fairhead.methods.auto.tally import MOST_DENSE_GROUPS

_GROUP_RIDGE = 0.02
_MOST_DIRECTIONS = 12
_MOST_KNOWN = 0.7
"""If a larger share of the rows has a group, guessing that of the others adds little."""
_ROWS_OF_RIDGE = 5.0


def group_directions(evidence: Evidence, design: Design) -> Floats:
    """Ridge heads [fold, score, coordinate] that predict a group, to shift its threshold."""
    grouping, variances = evidence.population.grouping, design.basis.variances
    sizes = grouping.constrained.rows.sum(axis=1).copy()
    for family in grouping.families:  # Its largest group is the reference, and needs no head.
        sizes[np.argmax(sizes * family)] = 0
    others = np.argsort(-sizes, kind="stable")[:_MOST_DIRECTIONS]
    others = others[sizes[others] >= grouping.constrained.minimum]
    if not len(others):
        return np.zeros((evidence.fold_count, 0, len(variances) + 1))
    members, is_known = grouping.membership(evidence.rows).T[others], _is_known(evidence)
    weights = evidence.outside_each_fold * evidence.shares * is_known
    shares = (weights / weights.sum(axis=1, keepdims=True).clip(min=1e-30))[:, None]
    centred = members - (members * shares).sum(axis=2, keepdims=True)
    ridge = _GROUP_RIDGE + len(variances) / max(is_known.sum(), 1)
    heads = design.gradient(centred * shares) / np.append(variances + ridge, np.inf)
    spreads = np.sqrt(heads[..., :-1] ** 2 @ variances).mean(axis=0)
    return np.asarray(heads / spreads[:, None].clip(min=1e-6))


def guess_groups(evidence: Evidence, design: Design) -> Floats | None:
    """[row, group]: out-of-fold chances from the features and the label, if few rows have a group.

    The report's gap is that of the rows with a group. So if those differ from the others, as when
    one office alone recorded it, the others are left out of the rates.
    """
    grouping, is_known = evidence.population.grouping, _is_known(evidence)
    if (
        evidence.shares @ is_known > _MOST_KNOWN
        or len(grouping.keys) > MOST_DENSE_GROUPS
        or len(np.unique(evidence.folds[is_known])) < 2
        or not _is_like_the_rest(evidence, design, is_known)
    ):
        return None
    labels = np.eye(len(evidence.population.classes), dtype=np.float32)[evidence.labels]
    features = evidence.context.features_of(evidence.rows)
    features = torch.cat([features, features.new_tensor(labels * float(features.std(0).mean()))], 1)
    known, everyone = features[torch.from_numpy(is_known)], np.arange(len(evidence.rows))
    basis = Basis.fit(features, evidence.shares)
    on_known, on_all = Design(basis, known), Design(basis, features)
    weights = (evidence.outside_each_fold * evidence.shares)[:, is_known]
    l2 = np.full(evidence.fold_count, _ROWS_OF_RIDGE / is_known.sum())
    start = np.zeros((evidence.fold_count, 1, len(basis.variances) + 1))
    heads = (
        fit_logistic(on_known, members.astype(np.intp), weights, l2, start, tolerance=3e-3)
        for members in grouping.membership(evidence.rows[is_known]).T
    )
    return np.stack([expit(on_all.logits(h)[evidence.folds, 0, everyone]) for h in heads], axis=1)


def _is_known(evidence: Evidence) -> Mask:
    return np.asarray(evidence.population.grouping.codes[evidence.rows] != UNKNOWN)


def _is_like_the_rest(evidence: Evidence, design: Design, is_known: Mask) -> bool:
    """A chi-squared test of the two sets' means within each label, on the ten main axes."""
    labels, shares = evidence.labels, evidence.shares
    known_share = (
        np.bincount(labels, shares * is_known)[labels] / np.bincount(labels, shares)[labels]
    )
    contrast = shares * (is_known - known_share)
    variances = design.basis.variances[-10:] * max(float(contrast @ contrast), 1e-30)
    distance = (design.gradient(contrast[None])[0, :-1][-10:] ** 2 / variances).sum()
    return bool(chdtrc(len(variances), distance * evidence.independence) > 1e-4)
