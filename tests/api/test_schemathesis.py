"""Generated requests, valid and not, against the service's own OpenAPI document."""

import subprocess

import pytest

from tests.services import FAIRHEAD, QUICK, Deployment, body, log_lines

CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
]


@pytest.mark.parametrize("new_database", ["postgres"], indirect=True)
def test_no_server_error_and_no_mismatch(new_database, tmp_path, small_adult_path, stored_bundle):
    with Deployment(tmp_path, database_url=new_database()) as deployment:
        deployment.migrate()
        api = deployment.listen("api")
        dataset = api.upload(small_adult_path)
        job = api.submit(dataset, QUICK)
        api.post(f"/v1/jobs/{job}/cancel")
        model = body(api.post("/v1/models", content=stored_bundle.read_bytes()), 201)["id"]
        # With real ids, requests get past the 404. Deleting is tried on made-up ones.
        ids = f'job_id = "{job}", dataset_id = "{dataset}", model_id = "{model}"'
        (tmp_path / "schemathesis.toml").write_text(
            f'[[operations]]\nexclude-method = "DELETE"\nparameters = {{ {ids} }}\n'
        )
        flags = ["--checks", ",".join(CHECKS), "--max-examples", "25", "--seed", "0"]
        flags += ["--phases", "examples,fuzzing", "--generation-database", "none"]
        flags += ["--request-timeout", "120"]  # An export starts a process that imports torch.
        done = subprocess.run(
            [FAIRHEAD.with_name("schemathesis"), "run", f"{api.url}/openapi.json", *flags],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        assert len(log_lines(api.program, job_id=job, status=200)) > 20
