"""A service with no keys."""

import pytest

from tests.processes import PATIENCE_SECONDS
from tests.services import Deployment, problem


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"Host": "rebound.example"}, "foreign_host"),
        ({"Host": "localhost.example"}, "foreign_host"),
        ({"X-Forwarded-For": "203.0.113.9"}, "foreign_host"),
        ({"Origin": "https://other.example"}, "foreign_origin"),
        ({"Origin": "http://localhost:1"}, "foreign_origin"),
        ({"Origin": "null"}, "foreign_origin"),
    ],
)
def test_without_keys_only_this_machines_own_callers_are_served(api, headers, code):
    problem(api.get("/v1/jobs", headers=headers), 403, code)
    assert api.get("/v1/jobs", headers={"Origin": api.url}).status_code == 200


def test_without_keys_it_listens_only_on_loopback(tmp_path):
    with Deployment(tmp_path) as deployment:
        deployment.migrate()
        program = deployment.start("api", "--host", "0.0.0.0", "--port", 0)
        assert program.wait(PATIENCE_SECONDS) == 1
        assert "fairhead keys create" in program.output()
