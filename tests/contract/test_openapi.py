import copy
import json

import pytest

from tests.contract.openapi import RECORDED, breaks, current

OLD = json.loads(RECORDED.read_text())


def test_no_promise_is_broken_and_the_document_is_up_to_date():
    assert list(breaks(OLD, current())) == []
    assert current() == OLD, "run python -m tests.contract.openapi"


def fields(document, name):
    return document["components"]["schemas"][name]["properties"]


@pytest.mark.parametrize(
    ("change", "is_break"),
    [
        (lambda new: new["paths"].pop("/v1/workers"), True),
        (lambda new: fields(new, "Job").pop("attempt"), True),
        (lambda new: fields(new, "Job")["attempt"].update(type="string"), True),
        (lambda new: fields(new, "Fairness")["notion"]["enum"].pop(), True),
        (lambda new: fields(new, "JobSpec")["priority"].update(maximum=10), True),
        (lambda new: new["components"]["schemas"]["JobSpec"]["required"].append("seed"), True),
        (lambda new: fields(new, "JobSpec")["priority"].update(maximum=1000), False),
        (lambda new: fields(new, "JobSpec").update(more={"type": "integer", "minimum": 0}), False),
        (lambda new: fields(new, "Job").update(more={"type": "string"}), False),
    ],
)
def test_a_break_is_told_from_an_addition(change, is_break):
    change(new := copy.deepcopy(OLD))
    assert bool(list(breaks(OLD, new))) == is_break
