"""`auto` with its whole frontier, against one fit of Fairlearn's reduction."""

from collections.abc import Iterator

from benchmarks.cases import NOTION, UTKFACE
from benchmarks.peers.contenders import contenders
from benchmarks.speed.timing import Row, faster, timed
from fairhead.methods.auto import Auto
from fairhead.methods.context import Trial


def measure() -> Iterator[Row]:
    context, fairlearn = UTKFACE.context(), contenders(memorised=False)["fairlearn"]
    slow, _ = timed(lambda: fairlearn.predict(context, 0, l2=3e-3, bound=0.01, memorised=False))
    fast, _ = timed(lambda: Auto().fit(Trial(context, NOTION, None, seed=0)))
    yield faster("`auto`'s frontier on UTKFace", slow, fast, 5)
