"""Real reports of every kind, against the one description that the API and the client share."""

import json
import subprocess
import sys
from collections import defaultdict
from typing import get_args, get_type_hints

import pytest
from pydantic import TypeAdapter
from typing_extensions import is_typeddict

import fairhead
import fairhead_client
from fairhead.common.limits import Limits
from fairhead.data.dataset import dataset_from_table
from fairhead.pipeline.run import run_job
from fairhead.planning.plan import Sources
from fairhead.report import schema
from fairhead.spec import PredictSpec, parse_spec
from tests.checkpoints import POSTS_JOB, classifier, posts, save
from tests.core.made_up import QUICK_FDR, TABLE_SPEC, applicants, hiring
from tests.support import ROOT

REPORT = TypeAdapter(schema.Report)


def text_report(folder):
    save(folder / "ours", *classifier("bert"))
    backbone = {"name": "transformers/ours", "text_column": "post"}
    spec = parse_spec(POSTS_JOB | {"dataset": "data", "backbone": backbone})
    data, limits = dataset_from_table(posts(), folder / "posts"), Limits(pretrained_folder=folder)
    return run_job(spec, Sources({"data": data}, limits=limits), cache=folder / "cache").report


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder, frame = tmp_path_factory.mktemp("schema"), hiring(1500)
    bundle, judged = str(folder / "model.zip"), {"label": "hired", "sensitive": ["sex"]}
    first = fairhead.finetune(frame, **TABLE_SPEC, fairness={"max_gap": 0.2})
    first.model.save(bundle)
    weighted = applicants(1500).assign(weight=lambda rows: 1 + rows.exam.abs())
    weighted.loc[::20, "age"] = None
    sources = Sources({"data": dataset_from_table(frame, folder)}, {"model": folder / "model.zip"})
    predict = PredictSpec(kind="predict", dataset="data", model="model")
    state = json.loads((ROOT / "tests/contract/format-1/state.json").read_text())
    return {
        "finetune": first.report,
        "weighted": fairhead.finetune(
            weighted,
            **TABLE_SPEC | {"label": "grade", "sensitive": ["sex", "age"]},
            sample_weight="weight",
            require={"auc": {"min": 0.6}},
        ).report,
        "stored backbone": fairhead.finetune(
            frame,
            **judged,
            backbone={"model": bundle},
            method={"name": "fair_n", "epochs": 1},
            operating_point={"costs": {"false_positive": 2, "false_negative": 1}},
        ).report,
        "audit of a model": fairhead.audit(frame, **judged, model=bundle),
        "audit over sites": fairhead.audit(
            frame,
            **judged,
            model=bundle,
            over={"column": "city"},
            require={"accuracy": {"min": 0.99}, "auc": {"max": 0.5}},
        ),
        "audit of a column": fairhead.audit(
            frame, sensitive=["sex"], prediction_column="hired", positive="yes"
        ),
        "compare": fairhead.compare(
            weighted, **TABLE_SPEC | {"label": "grade"}, methods=[QUICK_FDR]
        ),
        "text": text_report(folder),
        "predict": run_job(predict, sources, cache=folder / "cache").report,
        "first release": next(v for k, v in state["answers"].items() if k.endswith("/report")),
    }


def test_reports_are_plain_json_with_no_field_that_the_schema_lacks(reports):
    for name, report in reports.items():
        assert type(report) is dict
        assert json.loads(json.dumps(report, allow_nan=False)) == report, name
        # Validation drops the fields that it does not know.
        assert REPORT.validate_python(report, strict=True) == report, name


def test_every_field_of_the_schema_occurs_in_a_report(reports):
    found = defaultdict(set)

    def visit(hint, values):
        if is_typeddict(hint):
            objects = [value for value in values if isinstance(value, dict)]
            found[hint].update(*objects)
            for name, inner in get_type_hints(hint).items() if objects else ():
                visit(inner, [each[name] for each in objects if name in each])
            return
        if getattr(hint, "__origin__", None) in (list, dict):
            values = [v.values() if isinstance(v, dict) else v for v in filter(None, values)]
            values = [item for value in values for item in value]
        for inner in get_args(hint):
            visit(inner, values)

    visit(schema.Report, list(reports.values()))
    unused = {part.__name__: part.__annotations__.keys() - names for part, names in found.items()}
    assert {name: fields for name, fields in unused.items() if fields} == {}


def test_the_client_gives_back_the_json_that_it_was_sent(reports):
    for name, report in reports.items():
        again = fairhead_client.Report.model_validate_json(json.dumps(report)).as_dict()
        assert json.dumps(again, sort_keys=True) == json.dumps(report, sort_keys=True), name


def test_the_client_has_the_attributes_of_its_first_release(reports):
    report, compared, scored = (
        fairhead_client.Report.model_validate(reports[name])
        for name in ("finetune", "compare", "predict")
    )
    model, check = report.test.model, report.verdict.checks[0]
    assert isinstance(model.groups[0].cells[0].recall, fairhead_client.Metric)
    assert isinstance(report.verdict, fairhead_client.Verdict)
    assert (model.views, model.unknown, report.test.original, check.min) == ([], None, None, None)
    assert model.metrics["auc"].reason is None
    assert report.warnings[0].code == reports["finetune"]["warnings"][0]["code"]
    for name in ("selection", "scores", "method", "frontier", "training", "provenance"):
        assert getattr(report, name) == reports["finetune"][name]
    entry = compared.comparison[0]
    assert entry.test["auc"].mean == entry.runs[0]["test"]["auc"]
    assert (scored.test, scored.verdict, scored.comparison) == (None, None, [])


def test_the_client_accepts_what_a_later_service_may_add(reports):
    verdict = {"status": "waived", "checks": [], "by": "rule 7"}
    later = reports["finetune"] | {"kind": "monitor", "drift": 0.1, "verdict": verdict}
    report = fairhead_client.Report.model_validate(later)
    assert (report.drift, report.verdict.by, report.as_dict()) == (0.1, "rule 7", later)


def test_the_schema_loads_without_numpy():
    code = "import sys, fairhead.report.schema; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
