"""The chart's pods as processes, with PgBouncer, Redis over TLS, S3, and nginx in front.

These share one file, so that parallel test runners start only one cluster.
"""

import os
import ssl
import time
from itertools import chain
from urllib.parse import urlsplit

import httpx
import pytest
from playwright.sync_api import expect
from redis import Redis

from fairhead_store.blobs import paths
from tests.browser import chromium, download, tick, watched_page
from tests.core.made_up import hiring
from tests.processes import PATIENCE_SECONDS, wait_until
from tests.servers import TlsProxy
from tests.services import ENDLESS, body, problem

PROBES = ["startupProbe", "readinessProbe", "livenessProbe"]

LISTEN_TO_THE_END = """path => new Promise(resolve => {
  const source = new EventSource(path), statuses = [];
  source.addEventListener("status", event => statuses.push(JSON.parse(event.data).status));
  let breaks = 0;
  source.onerror = () => {
    const state = source.readyState;
    if (state === EventSource.CLOSED || ++breaks > 1) resolve([state, statuses]);
  };
})"""


@pytest.fixture
def api(cluster):
    return cluster.api


@pytest.fixture
def few_rows(small_adult_path, tmp_path):
    lines = small_adult_path.read_text().splitlines(keepends=True)
    (tmp_path / "rows.csv").write_text("".join(lines[:600]))
    return tmp_path / "rows.csv"


def test_the_api_passes_its_probes_and_takes_its_settings(cluster, api):
    assert [cluster.api_pod.passes(probe) for probe in PROBES] == [True] * 3
    assert cluster.api_pod.exec(["touch", "/anything"]).returncode == 1
    problem(cluster.before_the_first_key, 401, "missing_key")
    limits = body(api.get("/v1/project"))["limits"]
    assert (limits["max_upload_bytes"], limits["max_running_jobs"]) == (50_000_000_000, 8)


def test_an_api_without_its_database_is_not_ready_but_is_not_restarted(cluster, pgbouncer):
    with pgbouncer.down():
        assert [cluster.api_pod.passes(probe) for probe in PROBES] == [True, False, True]
    wait_until(lambda: cluster.api_pod.passes("readinessProbe"))


def test_erasure_leaves_nothing_in_the_bucket_or_on_any_pod(cluster, api, few_rows):
    pods = [cluster.api_pod, cluster.worker()]

    def in_bucket():
        return {blob.key for root in paths.ROOTS for blob in cluster.bucket.under(root)}

    def on_pods():
        # Unlike a glob, a walk passes over a folder that is erased under it.
        walks = (os.walk(pod.folder / "data/copies") for pod in pods)
        files = (f"{folder}/{name}" for folder, _, names in chain(*walks) for name in names)
        keys = {file.partition("/copies/")[2] for file in files}
        # The API marks a new bucket with the database's id, at a moment of its own.
        return keys - {paths.OWNER}

    others = in_bucket() | on_pods()
    dataset = api.upload(few_rows)
    spec = ENDLESS | {"backbone": {"name": "mlp", "epochs": 1}}
    job = api.succeeded(api.submit(dataset, spec))
    for stored in (in_bucket(), on_pods()):
        assert {paths.root_of(key) for key in stored - others} >= set(paths.ROOTS)
    assert "broker is down" not in cluster.api_pod.program.output()

    assert api.delete(f"/v1/datasets/{dataset}").status_code == 204
    assert in_bucket() - others == {paths.bundle_key(job["id"], 1)}
    assert api.delete(f"/v1/models/{job['model']}").status_code == 204
    assert in_bucket() - others == set()
    wait_until(lambda: on_pods() - others == set())


def test_a_workers_probes_follow_its_last_sign_of_life(cluster):
    worker = cluster.worker()
    worker.program.wait_until((worker.folder / "tmp/alive").exists)
    assert [worker.passes(probe) for probe in PROBES] == [True] * 3

    silent = cluster.pod("Deployment/fairhead-worker-cpu")
    assert not silent.passes("startupProbe")
    (sign := silent.folder / "tmp/alive").touch()
    for minutes, passed in [(5, [False, False, True]), (20, [False] * 3)]:
        os.utime(sign, (time.time() - 60 * minutes,) * 2)
        assert [silent.passes(probe) for probe in PROBES] == passed


def test_the_console_works_behind_a_tls_proxy(cluster, api, authority, tmp_path):
    cluster.worker()
    frame = hiring()
    # Larger than the 1 MiB that nginx takes by default.
    frame.assign(note=" " * (2**21 // len(frame))).to_csv(tmp_path / "hiring.csv", index=False)
    [service_port] = cluster.objects["Service/fairhead-api"]["spec"]["ports"]
    port = cluster.api_pod.port(service_port["targetPort"])
    with (
        TlsProxy.running(authority.issue(), port) as proxy,
        chromium() as browser,
        watched_page(browser, proxy.url, ignore_https_errors=True) as page,
    ):
        page.set_default_timeout(1000 * PATIENCE_SECONDS)
        page.goto(f"{proxy.url}/#/datasets")
        page.get_by_label("API key").fill(cluster.key)
        page.keyboard.press("Enter")
        page.get_by_label("File", exact=True).set_input_files(tmp_path / "hiring.csv")
        [cookie] = page.context.cookies()
        assert (cookie["secure"], cookie["httpOnly"]) == (True, True)
        page.get_by_role("button", name="Upload").click()
        page.get_by_role("link", name="New job").click()
        page.get_by_role("combobox", name="Label", exact=True).select_option("hired")
        page.get_by_role("combobox", name="Positive value", exact=True).select_option(label="yes")
        tick(page, "sex")
        page.get_by_role("button", name="Start the job").click()
        page.wait_for_url("**/jobs/job_*")
        job = api.job(page.url.rpartition("/")[2])

        state, statuses = page.evaluate(LISTEN_TO_THE_END, job["links"]["events"])
        assert (state, statuses) == (2, ["queued", "running", "succeeded"]), "2 means closed"
        expect(page.locator("#summary")).to_contain_text("a gap of at most")
        stored = cluster.bucket.download(paths.bundle_key(job["id"], 1))
        assert download(page, "Model bundle").read_bytes() == b"".join(stored.chunks)

        trusting = ssl.create_default_context(cafile=authority.file)
        moved = httpx.get(f"{proxy.url}/v1/jobs/", headers=api.headers, verify=trusting)
        assert moved.headers["location"] == f"{proxy.url}/v1/jobs"


def test_messages_reach_the_worker_over_tls(cluster, authority):
    cluster.worker()
    with Redis.from_url(cluster.redis.url, ssl_ca_certs=authority.file) as redis:
        wait_until(lambda: any(client["cmd"] == "brpop" for client in redis.client_list()))


def test_a_deleted_worker_hands_its_job_to_an_extra_one_that_leaves_when_idle(
    cluster, api, few_rows
):
    def wanted_by_keda():
        total = 0
        for trigger in cluster.objects["ScaledJob/fairhead-extra-cpu"]["spec"]["triggers"]:
            name, url = trigger["authenticationRef"]["name"], urlsplit(trigger["metadata"]["url"])
            [token] = cluster.objects[f"TriggerAuthentication/{name}"]["spec"]["secretTargetRef"]
            assert url.netloc == "fairhead-api.ml.svc:80"
            bearer = {"Authorization": f"Bearer {cluster.secrets[token['name']][token['key']]}"}
            lines = api.get(url.path, headers=bearer).text.splitlines()
            series = dict(line.rsplit(" ", 1) for line in lines)
            total += float(series[trigger["metadata"]["valueLocation"]])
        return total

    worker = cluster.worker()
    job_id = api.submit(api.upload(few_rows), ENDLESS)
    api.wait_for_training(job_id)
    assert wanted_by_keda() == 0

    assert worker.delete() == 0
    assert api.events(job_id)[-1]["reason"] == "The worker handed the job back."
    assert wanted_by_keda() == 1

    extra = cluster.start("ScaledJob/fairhead-extra-cpu")
    extra.program.wait_until(lambda: "The attempt started" in extra.program.output())
    assert api.job(job_id, wait=2)["status"] == "running", "a busy worker stays past idleSeconds"
    assert wanted_by_keda() == 0
    api.post(f"/v1/jobs/{job_id}/cancel")
    assert extra.program.wait(PATIENCE_SECONDS) == 0
    assert (api.job(job_id)["attempt"], body(api.get("/v1/workers"))["data"]) == (2, [])
