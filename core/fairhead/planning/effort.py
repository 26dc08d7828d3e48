"""Refuses a job that asks for more training than the operator allows."""

from fairhead.errors import InputError
from fairhead.limits import Limits
from fairhead.notions import NOTIONS
from fairhead.spec import JobSpec


def check_effort(spec: JobSpec, limits: Limits) -> None:
    fits = sum(method.fits(NOTIONS[name]) for method in spec.methods for name in set(spec.notions))
    if spec.compare and spec.compare.search == "every_seed":
        fits *= spec.compare.seeds
    elif spec.compare:
        fits += len(spec.methods) * len(set(spec.notions)) * (spec.compare.seeds - 1)
    if fits > limits.max_fits:
        raise InputError(
            "too_many_fits",
            f"The job would fit about {fits:,} models, and the limit is {limits.max_fits:,}.",
            field="compare" if spec.compare else "method",
            hint="Use smaller grids, or fewer methods and seeds. The operator can raise "
            "FAIRHEAD_MAX_FITS.",
        )
