import json
import re

import pytest

from fairhead import JobSpec
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_the_library_example_runs(tmp_path, monkeypatch, capsys):
    (example,) = blocks(ROOT / "docs" / "library.md", "python")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)

    exec(example, {})

    verdict, first_rows = capsys.readouterr().out.splitlines()
    assert verdict == "met"
    assert "'<=50K'" in first_rows


@pytest.mark.parametrize("name", ["spec.md", "methods.md"])
def test_the_example_specs_are_valid(name):
    (example,) = blocks(ROOT / "docs" / name, "json")
    assert JobSpec.model_validate(json.loads(example)).label == "income"


def test_every_field_of_the_spec_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    schema = JobSpec.model_json_schema()
    fields = {
        name
        for model in [schema, *schema["$defs"].values()]
        for name in model.get("properties", {})
    }
    assert [name for name in sorted(fields) if not re.search(rf'[`".]{name}[`"]', manual)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
