"""Warns of test rows that a stored model may have been trained on."""

from collections.abc import Collection

import numpy as np

from fairhead.bundle.model import Model
from fairhead.common.arrays import Ints
from fairhead.common.errors import Notice


def count_seen(stored: Model, fingerprints: Ints) -> int:
    """How many of these rows the model was fitted on, or 0 if chance explains the matches."""
    seen = int(np.isin(fingerprints, stored.fitted_rows).sum())
    by_chance = len(fingerprints) * stored.manifest.provenance.get("repeated_test_share", 0)
    return seen if seen > by_chance + 3 * by_chance**0.5 else 0


def seen_rows_warnings(stored: Model, test_fingerprints: Ints) -> list[Notice]:
    seen, total = count_seen(stored, test_fingerprints), len(test_fingerprints)
    if not seen:
        return []
    message = (
        f"{seen:,} of the {total:,} test rows are among those that the stored model was "
        "trained on, so the test figures are too hopeful. Test on rows that it never saw."
    )
    return [Notice("test_rows_seen", message)]


def unknown_rows_warnings(stored: Model, unseen: Collection[str]) -> list[Notice]:
    """`unseen` are the parts that the user has declared new to an uploaded model."""
    if stored.manifest.origin is None:
        return []
    if "test" not in unseen:
        message = (
            "The model was trained outside Fairhead, perhaps on these test rows. If so, every "
            "test figure is too hopeful, and gaps look smaller than they are. Test on rows that it "
            'never saw, and say so with `backbone.unseen`, such as ["test"].'
        )
        return [Notice("test_rows_maybe_seen", message)]
    if not {"train", "validation"}.intersection(unseen):
        message = (
            "The model may have been trained on every row that the method fits on. It makes "
            "few errors there, which hides the gaps that are to be closed. The test figures "
            "still hold. Give it validation rows that it never saw, and list them in "
            "`backbone.unseen`."
        )
        return [Notice("fit_rows_maybe_seen", message)]
    return []
