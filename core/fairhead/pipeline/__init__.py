"""A job from start to end: read -> split -> pretrain -> embed -> fit head -> evaluate."""

from fairhead.pipeline.result import Result
from fairhead.pipeline.run import run_job, warm_up

__all__ = ["Result", "run_job", "warm_up"]
