"""What the chart renders. test_cluster.py runs it."""

from copy import deepcopy
from importlib.metadata import version

import pytest

from fairhead_store.settings import Settings
from tests.cluster.helm import MANUAL_VALUES, helm, plain_variables, pod_template, render
from tests.support import ROOT

LEAST_VALUES = "{image: {repository: fairhead}, storageUrl: 's3://bucket'}"


@pytest.fixture(scope="module")
def objects():
    return render(changes={"workers.gpu.replicas": 1})


@pytest.fixture(scope="module")
def workloads(objects):
    return [each for each in objects.values() if pod_template(each)]


@pytest.mark.parametrize("values", [LEAST_VALUES, MANUAL_VALUES], ids=["least", "manual"])
def test_the_chart_passes_lint(values):
    result = helm("lint", "--strict", values=values)
    assert result.returncode == 0, result.stdout


def test_the_defaults_need_no_keda_no_gpu_and_no_metrics_token():
    objects = render(values=LEAST_VALUES)
    api = {f"{kind}/fairhead-api" for kind in ("Deployment", "Service", "PodDisruptionBudget")}
    assert objects.keys() == api | {"Deployment/fairhead-worker-cpu", "Job/fairhead-migration"}
    [container] = pod_template(objects["Deployment/fairhead-api"])["spec"]["containers"]
    [token] = [each for each in container["env"] if each["name"] == "FAIRHEAD_METRICS_TOKEN"]
    assert token["valueFrom"]["secretKeyRef"]["optional"]
    assert container["image"] == f"fairhead:{version('fairhead')}"
    assert plain_variables(objects["Deployment/fairhead-api"])["FAIRHEAD_LISTEN_HOST"] == "0.0.0.0"


@pytest.mark.parametrize(
    ("name", "value", "named"),
    [
        ("storageUrl", "/data/storage", "storageUrl"),
        ("image.repository", "", "repository"),
        ("workers.cpu.replica", 3, "replica"),
        ("terminationGracePeriodSeconds", 0, "terminationGracePeriodSeconds"),
        ("settings.FAIRHEAD_DATABASE_URL", "postgresql://a:password@b", "FAIRHEAD_DATABASE_URL"),
        ("settings.FAIRHEAD_REQUIRE_KEYS", False, "FAIRHEAD_REQUIRE_KEYS"),
    ],
)
def test_a_wrong_value_is_refused_by_name(name, value, named):
    result = helm("template", changes={name: value})
    assert (result.returncode, named in result.stderr) == (1, True)


def test_every_variable_is_one_that_fairhead_reads(workloads):
    """Fairhead ignores a misspelt one."""
    known = {f"FAIRHEAD_{name.upper()}" for name in Settings.model_fields}
    known |= {"FAIRHEAD_LISTEN_HOST", "FAIRHEAD_LISTEN_PORT"}
    for workload in workloads:
        names = [each["name"] for each in pod_template(workload)["spec"]["containers"][0]["env"]]
        assert len(names) == len(set(names))
        assert {name for name in names if name.startswith("FAIRHEAD")} <= known


def test_settings_of_any_type_become_the_text_that_fairhead_reads():
    given = {"A": 2**40, "B": False, "C": ["x", "y"], "D": {"x": 10**10}, "E": 'a: "$(HOME)" #\n'}
    found = plain_variables(render(changes={"settings": given})["Deployment/fairhead-api"])
    expected = ["1099511627776", "false", "x,y", '{"x":10000000000}', 'a: "$$(HOME)" #\n']
    assert [found[name] for name in given] == expected


def test_every_pod_is_confined_and_has_resources(workloads):
    assert len(workloads) == 6
    for workload in workloads:
        pod = pod_template(workload)["spec"]
        [container] = pod["containers"]
        assert (
            f"\nUSER {pod['securityContext']['runAsUser']}\n" in (ROOT / "Dockerfile").read_text()
        )
        assert pod["securityContext"]["runAsNonRoot"]
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert (pod["enableServiceLinks"], pod["automountServiceAccountToken"]) == (False, False)
        assert (
            "memory" in container["resources"]["requests"].keys() & container["resources"]["limits"]
        )


def test_the_migration_comes_first_and_needs_nothing_that_comes_later(objects):
    migration = objects["Job/fairhead-migration"]
    assert migration["metadata"]["annotations"]["helm.sh/hook"] == "pre-install,pre-upgrade"
    referable = ("Secret/", "ConfigMap/", "ServiceAccount/", "PersistentVolumeClaim/")
    assert [name for name in objects if name.startswith(referable)] == []


def test_the_ingress_leads_to_the_apis_pods_and_to_no_others(objects, workloads):
    [rule] = objects["Ingress/fairhead-api"]["spec"]["rules"]
    backend = rule["http"]["paths"][0]["backend"]["service"]
    service = objects[f"Service/{backend['name']}"]["spec"]
    assert backend["port"]["name"] == service["ports"][0]["name"]
    selector = service["selector"].items()
    chosen = [w for w in workloads if selector <= pod_template(w)["metadata"]["labels"].items()]
    assert chosen == [objects["Deployment/fairhead-api"]]


@pytest.mark.parametrize("name", ["Deployment/fairhead-worker", "ScaledJob/fairhead-extra"])
def test_a_gpu_worker_is_the_cpu_worker_with_a_gpu(objects, name):
    def all_but_the_hardware(kind):
        pod = deepcopy(pod_template(objects[f"{name}-{kind}"])["spec"])
        [container] = pod["containers"]
        own = ("FAIRHEAD_DEVICE", "FAIRHEAD_IDLE_EXIT_SECONDS")
        container["env"] = [each for each in container["env"] if each["name"] not in own]
        gpus = container.pop("resources")["limits"].get("nvidia.com/gpu")
        device = plain_variables(objects[f"{name}-{kind}"])["FAIRHEAD_DEVICE"]
        return pod | {"tolerations": None}, (device, gpus)

    (cpu, without_gpu), (gpu, with_gpu) = map(all_but_the_hardware, ["cpu", "gpu"])
    assert cpu == gpu
    assert (without_gpu, with_gpu) == (("cpu", None), ("cuda", 1))


@pytest.mark.parametrize(("cpu_workers", "queues"), [(1, ["gpu"]), (0, ["gpu", "any"])])
def test_a_job_for_any_worker_starts_a_gpu_only_if_nothing_else_would_run_it(cpu_workers, queues):
    objects = render(changes={"workers.cpu.replicas": 0, "workers.cpu.maxExtra": cpu_workers})
    triggers = objects["ScaledJob/fairhead-extra-gpu"]["spec"]["triggers"]
    assert [trigger["metadata"]["valueLocation"].split('"')[1] for trigger in triggers] == queues


def test_the_longest_release_name_leaves_room_for_suffixes():
    names = [each["metadata"]["name"] for each in render("r" * 53).values()]
    assert max(map(len, names)) <= 63 - len("-abcde-abcde")
