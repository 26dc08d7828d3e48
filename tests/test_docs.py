import inspect
import json
import re

import pytest

import fairhead
import fairhead_client
from fairhead.spec import ANY_SPEC, parse_spec
from fairhead_store.settings import Settings
from tests.support import ROOT, code_blocks

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_the_library_example_runs(tmp_path, monkeypatch, capsys):
    (example,) = code_blocks("docs/library.md", "python")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)

    exec(example, {})

    verdict, first_rows = capsys.readouterr().out.splitlines()
    assert verdict == "met"
    assert "'<=50K'" in first_rows


@pytest.mark.parametrize(
    "name",
    ["spec.md", "methods.md", "audits.md", "operating-point.md", "transformers.md", "groups.md"],
)
def test_the_example_specs_are_valid(name):
    (example,) = code_blocks(f"docs/{name}", "json")
    assert parse_spec(json.loads(example)).dataset == "ds_..."


def test_every_field_of_the_spec_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    schema = ANY_SPEC.json_schema()
    fields = {
        name
        for model in [schema, *schema["$defs"].values()]
        for name in model.get("properties", {})
    }
    assert [name for name in sorted(fields) if not re.search(rf'[`".]{name}[`"]', manual)] == []


def test_every_setting_and_route_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    paths = json.loads((ROOT / "docs" / "openapi.json").read_text())["paths"]
    names = [f"FAIRHEAD_{name.upper()}" for name in Settings.model_fields]
    names += [re.sub(r"\w+_id", "id", path) for path in paths]
    assert [name for name in names if f"{name}`" not in manual] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def public_interface():
    for package in (fairhead, fairhead_client):
        for name in package.__all__:
            member = getattr(package, name)
            yield pytest.param(member, id=f"{package.__name__}.{name}")
            for method, value in vars(member).items():
                if inspect.isfunction(value) and not method.startswith(("_", "model_")):
                    yield pytest.param(value, id=f"{package.__name__}.{name}.{method}")


@pytest.mark.parametrize("public", list(public_interface()))
def test_the_public_interface_documents_its_arguments_results_and_errors(public):
    assert public.__doc__
    text = inspect.cleandoc(public.__doc__)
    assert not text.startswith(f"{public.__name__}("), "a dataclass's generated docstring"
    if inspect.isclass(public) and public is not fairhead_client.Client:
        return
    signature = inspect.signature(public)
    arguments = "".join(re.findall(r"^Args:\n((?: .*\n?)+)", text, re.MULTILINE))
    documented = re.findall(r"^    \**(\w+):", arguments, re.MULTILINE)
    assert documented == [name for name in signature.parameters if name != "self"]
    if inspect.isfunction(public):
        assert signature.return_annotation in (None, "None") or re.search("Returns:|Yields:", text)
        assert not re.search(r"^ +raise ", inspect.getsource(public), re.M) or "Raises:" in text
