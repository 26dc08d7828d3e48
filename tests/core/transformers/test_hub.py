"""Fetching, from a stand-in for the hub on loopback."""

import hashlib
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
from huggingface_hub import close_session, constants

import fairhead
from fairhead.backbones.transformers.hub import fetch
from fairhead.common.errors import InputError, UnreachableError
from fairhead.common.limits import Limits
from fairhead.data.dataset import dataset_from_table
from fairhead.pipeline.check import check_job
from fairhead.planning.plan import Sources
from fairhead.spec import parse_spec
from tests.checkpoints import POSTS_JOB, classifier, posts, save

COMMITS = {"main": "a" * 40, "older": "b" * 40}


class Hub(BaseHTTPRequestHandler):
    """Serves the server's `files` under any name but those that stand for a fault."""

    def do_GET(self):
        path, files = urlsplit(self.path).path, self.server.files
        self.server.asked.append(path)
        revision = path.partition("/revision/")[2] or "main"
        if "/wrong" in path:
            self.answer(401, b"{}", {"X-Error-Code": "RepoNotFound"})
        elif "/down" in path or "/busy" in path:
            self.answer(503 if "/down" in path else 429, b"{}")
        elif "/resolve/" in path and "/gated" in path:
            self.answer(403, b"{}", {"X-Error-Code": "GatedRepo"})
        elif "/resolve/" in path:
            commit, _, name = path.partition("/resolve/")[2].partition("/")
            tag = hashlib.sha1(files[name]).hexdigest()
            self.answer(200, files[name], {"X-Repo-Commit": commit, "ETag": tag})
        elif "/tree/" in path:
            listed = [
                {"type": "file", "path": n, "size": len(c), "oid": hashlib.sha1(c).hexdigest()}
                for n, c in files.items()
            ]
            self.answer(200, json.dumps(listed).encode())
        elif revision in (*COMMITS, *COMMITS.values()):
            self.answer(
                200, json.dumps({"id": "a/b", "sha": COMMITS.get(revision, revision)}).encode()
            )
        else:
            self.answer(404, b"{}", {"X-Error-Code": "RevisionNotFound"})

    do_HEAD = do_GET  # noqa: N815

    def answer(self, status, content, headers=()):
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else content)

    def log_message(self, *_):
        pass


def loopback_only(host, *arguments, resolve=socket.getaddrinfo, **options):
    if host != "127.0.0.1":
        pytest.fail(f"The test tried to reach {host}.")
    return resolve(host, *arguments, **options)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = save(tmp_path_factory.mktemp("published"), *classifier("bert"))
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def hub(files, tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files, server.asked = files | {"model.py": b"", "pytorch_model.bin": b""}, []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        # The client makes the URLs of files from a template, which it fills in on import.
        url, template = f"http://127.0.0.1:{server.server_port}", "HUGGINGFACE_CO_URL_TEMPLATE"
        files_url = getattr(constants, template).replace(constants.ENDPOINT, url)
        monkeypatch.setattr(constants, template, files_url)
        monkeypatch.setattr(constants, "ENDPOINT", url)
        close_session()
        monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        yield server
        server.shutdown()


def test_the_revision_is_in_the_provenance_and_the_cache_key(hub, tmp_path):
    def run(**settings):
        backbone = {"name": "transformers/team/model", "text_column": "post", **settings}
        report = fairhead.finetune(posts(), **POSTS_JOB, backbone=backbone, cache=tmp_path).report
        return report["provenance"]["hub_revision"], len(list(tmp_path.glob("features-*")))

    assert [run(), run(), run(revision="older")] == [("a" * 40, 1), ("a" * 40, 1), ("b" * 40, 2)]
    assert not [path for path in hub.asked if path.endswith((".py", ".bin"))]


@pytest.mark.parametrize(
    ("name", "revision", "code"),
    [
        ("team/wrong", None, "unknown_backbone"),
        ("team/model", "nope", "unknown_revision"),
        ("team/gated", None, "gated_model"),
        ("team/down", None, "hub_unreachable"),
        ("team/busy", None, "hub_unreachable"),
    ],
)
def test_each_fault_has_its_message_and_only_an_outage_is_retried(hub, name, revision, code):
    with pytest.raises(InputError, match=name) as refusal:
        fetch(name, revision, None)
    assert refusal.value.code == code
    assert isinstance(refusal.value, UnreachableError) == (code == "hub_unreachable")


def test_without_the_hub_only_what_is_cached_is_served(hub, tmp_path, monkeypatch):
    fetch("team/model", None, None)
    hub.shutdown()
    hub.server_close()
    assert fetch("team/model", None, None).revision == COMMITS["main"]
    with pytest.raises(UnreachableError):
        fetch("team/other", None, None)

    def offline(folder):
        assert fetch("team/model", None, folder).revision == COMMITS["main"]
        with pytest.raises(InputError, match="runs without the hub") as refusal:
            fetch("team/other", None, folder)
        assert not isinstance(refusal.value, UnreachableError)

    offline(tmp_path / "hub")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    offline(None)


def test_code_and_pickles_are_refused_before_any_weights_are_fetched(hub):
    del hub.files["model.safetensors"]
    with pytest.raises(InputError, match="never opens a pickle"):
        fetch("team/pickled", None, None)
    hub.files |= {
        "config.json": b'{"auto_map": {"AutoModel": "model.M"}}',
        "model.safetensors": b"",
    }
    with pytest.raises(InputError, match="never runs remote code"):
        fetch("team/custom", None, None)
    assert not [path for path in hub.asked if path.endswith((".safetensors", ".py", ".bin"))]


def test_the_operator_limits_the_names_and_no_name_is_a_path(tmp_path):
    limits = Limits(allowed_pretrained="resnet18, transformers/team/*")
    sources = Sources({"data": dataset_from_table(posts(), tmp_path)}, limits=limits)

    def check(name):
        backbone = {"name": f"transformers/{name}", "text_column": "post"}
        check_job(parse_spec(POSTS_JOB | {"dataset": "data", "backbone": backbone}), sources)

    check("team/model")
    with pytest.raises(InputError, match="does not allow"):
        check("other/model")
    for name in ("team/../other", "team/..", "/team", "team/a/b", "team/a b", "", "team/a\n"):
        with pytest.raises(InputError, match="No backbone is named"):
            check(name)


def test_editing_an_operators_plain_folder_changes_its_revision(tmp_path):
    config = save(tmp_path / "team" / "model", *classifier("bert")) / "config.json"
    before = fetch("team/model", None, tmp_path).revision
    assert fetch("team/model", before, tmp_path).revision == before
    config.write_text(config.read_text().replace('"gelu"', '"relu"'))
    assert fetch("team/model", None, tmp_path).revision != before
