"""Matches label values that are typed or spelled differently, such as `1`, `"1"` and `true`."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from fairhead.common.arrays import Ints
from fairhead.common.population import UNKNOWN, LabelValue
from fairhead.data.values import as_text, canonical

_PLAIN_PAIRS = (["0", "1"], ["false", "true"], ["no", "yes"])


def place_among(keys: Sequence[str], classes: Sequence[LabelValue]) -> Ints:
    """Each key's index into `classes`, or `UNKNOWN`. 0/1, false/true and no/yes stand for each
    other, as long as the keys keep to one such pair."""
    known = [label_key(value) for value in classes]
    if not set(keys) <= set(known) and is_plain_pair(known):
        for pair in _PLAIN_PAIRS:
            if {key.lower() for key in keys} <= set(pair):
                order = np.argsort([key.lower() for key in known])
                return order[[pair.index(key.lower()) for key in keys]]
    places = {key: place for place, key in enumerate(known)}
    return np.array([places.get(key, UNKNOWN) for key in keys], dtype=np.int64)


def is_plain_pair(keys: Sequence[str]) -> bool:
    return sorted(key.lower() for key in keys) in _PLAIN_PAIRS


def label_key(value: LabelValue) -> str:
    """One spelling for `1`, `"1"` and `1.0`."""
    text = as_text(pa.array([value if isinstance(value, float) else str(value).strip()]))
    return str(canonical(text)[0].as_py())


def class_keys(classes: Sequence[LabelValue]) -> list[str]:
    """Like `label_key` for each class. The pairs false/true and no/yes also become 0/1."""
    keys = [label_key(value) for value in classes]
    folded = [key.lower() for key in keys]
    if (pair := sorted(folded)) in _PLAIN_PAIRS:
        return [str(pair.index(key)) for key in folded]
    return keys


def class_places(wanted: Sequence[LabelValue], among: Sequence[LabelValue]) -> list[int] | None:
    """Where each wanted class is among the others. None unless they are the same classes."""
    keys, others = class_keys(wanted), class_keys(among)
    return [others.index(key) for key in keys] if sorted(keys) == sorted(others) else None
