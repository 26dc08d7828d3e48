"""Matches the classes of a stored model with a dataset's, which may be typed otherwise."""

from collections.abc import Sequence

from fairhead.planning.label_values import label_key
from fairhead.population import LabelValue

_PLAIN_PAIRS = (["0", "1"], ["false", "true"], ["no", "yes"])


def class_keys(classes: Sequence[LabelValue]) -> list[str]:
    """One spelling for each: `"1"` is `1.0`, and no and yes are also false and true, or 0 and 1."""
    keys = [label_key(value) for value in classes]
    folded = [key.lower() for key in keys]
    if (pair := sorted(folded)) in _PLAIN_PAIRS:
        return [str(pair.index(key)) for key in folded]
    return keys


def class_places(wanted: Sequence[LabelValue], among: Sequence[LabelValue]) -> list[int] | None:
    """Where each wanted class is among the others. None unless they are the same classes."""
    keys, others = class_keys(wanted), class_keys(among)
    return [others.index(key) for key in keys] if sorted(keys) == sorted(others) else None
