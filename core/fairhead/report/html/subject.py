"""Which job, model and data a report is about, and how its rows were counted."""

from collections.abc import Iterator
from dataclasses import dataclass

from fairhead.metrics.wording import limit
from fairhead.report.html.view import ReportView, quoted
from fairhead.report.schema import (
    ModelIdentity,
)
from fairhead.spec.rows import FLAG_THRESHOLD

_DATASET_TITLES = {
    "dataset": "Dataset",
    "split.validation": "Validation dataset",
    "split.test": "Test dataset",
}


@dataclass(frozen=True)
class Fact:
    title: str
    text: str
    hash_name: str = ""
    hash: str = ""


def subject(view: ReportView) -> Iterator[Fact]:
    """A report from an earlier release has only the method and its spec's ids."""
    origin, spec = view.report["provenance"], view.spec
    job = [f"{view.report['kind']} job", origin.get("job_id")]
    date = f", on {origin['date']} (UTC)" if "date" in origin else ""
    yield Fact("Job", " ".join(filter(None, job)) + date)

    if model := origin.get("model"):
        yield _model("Model", model, spec.get("model"))
    elif method := view.report.get("method"):
        yield Fact("Model", f"fitted by the method {method['name']}")
    elif spec.get("model"):
        yield Fact("Model", spec["model"])
    if start := origin.get("backbone_model"):
        yield _model("Started from", start, spec["backbone"]["model"])

    if revision := origin.get("hub_revision"):
        name = spec["backbone"]["name"] if "backbone" in spec else "from the hub"
        yield Fact("Backbone", name, "Revision", revision)

    if "datasets" not in origin:
        yield Fact("Dataset", spec["dataset"])
    for dataset in origin.get("datasets", ()):
        names = [dataset["id"], dataset["filename"] and quoted(dataset["filename"])]
        text = ", ".join(filter(None, names)) or "an unnamed table"
        yield Fact(_DATASET_TITLES[dataset["field"]], text, "Digest", dataset["digest"])


def _model(title: str, model: ModelIdentity, path: str | None) -> Fact:
    made = f"fitted by the method {model['method']}" if model["method"] else "an uploaded model"
    text = ", ".join(filter(None, [model["id"] or path, made]))
    return Fact(title, text, "SHA-256 of weights.safetensors", model["weights_sha256"])


def counting(view: ReportView) -> Iterator[Fact]:
    """The facts that a reader needs to recompute the figures from the data."""
    spec, report = view.spec, view.report
    if column := spec.get("prediction_column"):
        yield Fact("Decisions", f"The column {quoted(column)}. {decision_rule(view)}".strip())
    label = (
        "The job names no label."
        if spec["label"] is None
        else f"The column {quoted(spec['label'])}."
    )
    if spec["label_threshold"] is not None:
        label += f" It is true from {spec['label_threshold']} up."
    yield Fact("True label", label)
    if spec["label_map"]:
        pairs = (f"{quoted(old)} as {quoted(new)}" for old, new in spec["label_map"].items())
        yield Fact("Values read as others", "; ".join(pairs))
    for name in ("positive", "favourable"):
        if spec[name] is not None:
            yield Fact(f"{name.capitalize()} outcome", quoted(spec[name]))
    for each in spec["sensitive"]:
        if isinstance(each, dict) and each.get("flags"):
            least = FLAG_THRESHOLD if each["threshold"] is None else each["threshold"]
            flags = ", ".join(map(quoted, each["flags"]))
            yield Fact("Flags", f"A row is in each of {flags} whose value is {least} or more.")
    parts = (f"{count:,} {part}" for part, count in report["rows"].items() if count)
    joined = view.rows - report["rows"]["test"]
    note = f". {joined:,} of the unlabelled rows join the test rows in selection rates."
    yield Fact("Rows", ", ".join(parts) + (note if 0 < joined < view.rows else ""))
    yield Fact("Weights", weighting(view) or "Every row counts the same.")


def decision_rule(view: ReportView) -> str:
    """Empty unless a column of scores was audited."""
    if (threshold := view.spec.get("threshold")) is None:
        return ""
    return f"A score of {threshold} or more counts as {quoted(view.spec['positive'])}."


def operating_point(view: ReportView) -> str:
    """Empty unless the job set one."""
    if not (point := view.spec.get("operating_point")):
        return ""
    start = "One threshold for everyone was set"
    if (costs := point["costs"]) is None:
        rate = limit(point["selection_rate"], "percent")
        return f"{start} so that {rate} of rows get {quoted(view.spec['favourable'])}."
    return (
        f"{start} for a cost of {limit(costs['false_positive'], 'plain')} for a false positive, "
        f"and {limit(costs['false_negative'], 'plain')} for a false negative."
    )


def labelling(view: ReportView) -> str:
    """Empty if every row had a label, or none."""
    if view.labelled_rows in (0, view.rows):
        return ""
    return (
        f"{view.labelled_rows:,} of {view.rows:,} test rows had a label. Selection rates "
        "describe all the rows, but accuracy and error rates describe only those with a label."
    )


def weighting(view: ReportView) -> str:
    if not (column := view.report.get("sample_weight")):
        return ""
    return f"Every rate is weighted by {quoted(column)}; counts of rows are not."
