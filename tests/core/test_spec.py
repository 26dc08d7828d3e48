import pytest
from pydantic import ValidationError

from fairhead.spec import parse_spec

JUDGED = {"dataset": "d", "label": "y", "sensitive": ["sex"]}
EVERY_KIND = [
    JUDGED,
    JUDGED | {"kind": "compare", "compare": {"methods": ["auto"]}},
    JUDGED | {"kind": "audit", "model": "m"},
    {"kind": "predict", "dataset": "d", "model": "m"},
]


@pytest.mark.parametrize("spec", EVERY_KIND)
def test_every_kind_of_job_takes_a_name(spec):
    assert parse_spec(spec).name is None
    assert parse_spec(spec | {"name": "Crédit 审计 #3"}).name == "Crédit 审计 #3"


@pytest.mark.parametrize("name", ["", "a" * 201, "a\0", "a\n", "\x1b[2J", "a\u2028b", "\ud800", 7])
def test_a_name_is_one_short_line_of_text(name):
    with pytest.raises(ValidationError) as refusal:
        parse_spec(JUDGED | {"name": name})
    assert refusal.value.errors()[0]["loc"] == ("name",)
