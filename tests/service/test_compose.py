"""docker-compose.yml without a Docker engine: its own commands, as plain processes."""

import os
import re
import subprocess
from contextlib import ExitStack

import pytest
import yaml
from sqlalchemy import make_url

from tests.processes import PATIENCE_SECONDS, Program, free_port
from tests.servers import Redis, find_program
from tests.services import FAIRHEAD, Api, environment, problem
from tests.support import ROOT, code_blocks

PASSWORD = "p@ss/w:rd #1"


def compose_config(folder, flags=("--profile", "gpu"), **variables):
    """With `folder` as the place of the file .env, so that a developer's own plays no part."""
    files = ["--file", ROOT / "docker-compose.yml", "--project-directory", folder]
    command = [find_program("docker-compose"), *files, *flags, "config"]
    return subprocess.run(command, env=environment() | variables, capture_output=True, text=True)


def services_of(result):
    assert result.returncode == 0, result.stderr
    return yaml.safe_load(result.stdout)["services"]


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    return services_of(
        compose_config(tmp_path_factory.mktemp("compose"), POSTGRES_PASSWORD=PASSWORD)
    )


def test_there_is_no_default_password(tmp_path):
    result = compose_config(tmp_path, POSTGRES_PASSWORD="")
    assert result.returncode != 0
    assert "POSTGRES_PASSWORD" in result.stderr


def test_settings_in_the_env_file_reach_every_fairhead_process(tmp_path):
    settings = {
        "FAIRHEAD_MAX_QUEUED_JOBS": "5",
        "FAIRHEAD_STORAGE_URL": "s3://ours/fairhead",
        "FAIRHEAD_BROKER_URL": "rediss://ours",
        "AWS_DEFAULT_REGION": "eu-north-1",
    }
    lines = settings | {"POSTGRES_PASSWORD": "secret", "FAIRHEAD_REQUIRE_KEYS": "false"}
    (tmp_path / ".env").write_text("".join(f"{name}={value}\n" for name, value in lines.items()))
    services = services_of(compose_config(tmp_path))
    for name in ("migrate", "api", "worker", "worker-gpu"):
        assert settings.items() <= services[name]["environment"].items()
        assert services[name]["environment"]["FAIRHEAD_REQUIRE_KEYS"] == "true"


def test_the_documented_upgrade_stops_every_service(services, tmp_path):
    manual = "".join(code_blocks("docs/deployment.md", "sh"))
    [flags] = re.findall(r"^docker compose (.*)down", manual, re.MULTILINE)
    stopped = services_of(compose_config(tmp_path, flags.split(), POSTGRES_PASSWORD=PASSWORD))
    assert stopped.keys() == services.keys()


def test_only_the_api_is_published_and_only_on_loopback(services):
    assert [name for name, service in services.items() if "ports" in service] == ["api"]
    assert "127.0.0.1" in str(services["api"]["ports"])


def test_the_gpu_worker_is_the_worker_with_a_gpu(services):
    worker, on_gpu = services["worker"], services["worker-gpu"]
    assert (on_gpu["command"], on_gpu["volumes"]) == (worker["command"], worker["volumes"])
    assert on_gpu["environment"] == worker["environment"] | {"FAIRHEAD_DEVICE": "cuda"}
    [device] = on_gpu["deploy"]["resources"]["reservations"]["devices"]
    assert device["capabilities"] == ["gpu"]


def test_the_commands_complete_a_job(services, postgres, tmp_path, small_adult_path):
    with Redis.running() as redis, ExitStack() as stack:
        database = make_url(postgres.new_database())
        port = free_port()

        def start(name, command):
            """Only the addresses differ from the file's."""
            given = services[name]["environment"]
            url = make_url(given["FAIRHEAD_DATABASE_URL"])
            assert (url.host, given["PGPASSWORD"]) == ("postgres", PASSWORD)
            url = url.set(host=database.host, port=database.port, database=database.database)
            assert given["FAIRHEAD_BROKER_URL"] == "redis://redis:6379/0"
            local = {
                "FAIRHEAD_DATABASE_URL": url.render_as_string(),
                "FAIRHEAD_BROKER_URL": redis.url,
                "FAIRHEAD_STORAGE_URL": f"{tmp_path}{given['FAIRHEAD_STORAGE_URL']}",
                "FAIRHEAD_LISTEN_HOST": "127.0.0.1",
                "FAIRHEAD_LISTEN_PORT": str(port),
                "FAIRHEAD_HEALTH_FILE": str(tmp_path / "alive"),
                "PATH": f"{FAIRHEAD.parent}:{os.defpath}",
            }
            log = tmp_path / f"{name}-{command[0]}.log"
            env = environment() | given | local
            return stack.enter_context(Program(command, log, cwd=tmp_path, env=env))

        assert start("migrate", services["migrate"]["command"]).wait(PATIENCE_SECONDS) == 0
        start("worker", services["worker"]["command"])
        api = Api(start("api", services["api"]["command"]))
        stack.callback(api.close)

        problem(api.get("/v1/jobs"), 401, "missing_key")
        creation = start("migrate", ["fairhead", "keys", "create"])
        assert creation.wait(PATIENCE_SECONDS) == 0
        api.headers["Authorization"] = "Bearer " + re.search(r"fairhead_\w+", creation.output())[0]
        form, *check = services["api"]["healthcheck"]["test"]
        assert (form, start("api", check).wait(PATIENCE_SECONDS)) == ("CMD", 0)
        assert api.succeeded(api.submit(api.upload(small_adult_path)))["model"]
        check = services["worker"]["healthcheck"]["test"][1].replace("$$", "$")
        assert start("worker", ["sh", "-c", check]).wait(PATIENCE_SECONDS) == 0
        assert not (tmp_path / "fairhead-data").exists()
