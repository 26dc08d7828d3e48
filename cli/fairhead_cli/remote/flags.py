"""The options that describe a file and a job, and the spec that they add up to."""

import csv
import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from fairhead_cli.remote.base import UsageError, option_in

Spec = dict[str, Any]

_read = option_in("Reading the files")
_job = option_in("The job")
_over = option_in("An audit over time")
_naming = option_in("Finding it again")
_filter = option_in("Filters")


@dataclass(frozen=True)
class NamingFlags:
    name: Annotated[str | None, _naming("It need not be unique.")] = None
    metadata: Annotated[
        list[str] | None, _naming("Text to keep with it, such as commit=1a2b.", metavar="KEY=VALUE")
    ] = None

    def options(self) -> dict[str, Any]:
        """The keywords for the client. Values stay text, as a commit may look like a number."""
        pairs = [text.partition("=") for text in self.metadata or ()]
        for key, equals, value in pairs:
            if not (key and equals):
                raise UsageError(f"--metadata takes KEY=VALUE, not {key + equals + value!r}.")
        if len(metadata := {key: value for key, _, value in pairs}) < len(pairs):
            raise UsageError("--metadata has the same key twice.")
        return {"name": self.name, "metadata": metadata or None}


@dataclass(frozen=True)
class FilterFlags(NamingFlags):
    name: Annotated[str | None, _filter("Only those with this name.")] = None
    metadata: Annotated[
        list[str] | None, _filter("Only those with this in their metadata.", metavar="KEY=VALUE")
    ] = None
    search: Annotated[str | None, _filter("Only those whose name or id contains this.")] = None

    def options(self) -> dict[str, Any]:
        return super().options() | {"search": self.search}


@dataclass(frozen=True)
class ReadFlags:
    columns: Annotated[
        str | None, _read("Names for a file without a header.", metavar="A,B,...")
    ] = None
    header: Annotated[
        bool | None, _read("Whether it has one.", "--header/--no-header", show_default=False)
    ] = None
    delimiter: Annotated[str | None, _read("One character, or tab.")] = None
    encoding: Annotated[str | None, _read("By default utf-8.")] = None
    decimal: Annotated[Literal[".", ","] | None, _read("The decimal mark.")] = None
    types: Annotated[str | None, _read("Columns' types.", metavar="A:text,B:number")] = None
    sheet: Annotated[str | None, _read("The name of a workbook's sheet.")] = None
    skip_rows: Annotated[int | None, _read("Leading rows to leave out.", min=0)] = None
    skip_footer: Annotated[int | None, _read("Trailing rows to leave out.", min=0)] = None
    missing: Annotated[
        list[str] | None, _read("Further values that mean missing.", metavar="-999,Exempt")
    ] = None

    def options(self) -> dict[str, Any]:
        """The keywords for `Client.upload`. The service splits the lists at their commas."""
        return asdict(self) | {"missing": ", ".join(self.missing) if self.missing else None}


@dataclass(frozen=True)
class JobFlags(NamingFlags):
    spec: Annotated[
        Path | None,
        _job("A spec in JSON. Flags override it.", exists=True, dir_okay=False, metavar="FILE"),
    ] = None
    kind: Annotated[str | None, _job("finetune, compare, audit or predict.")] = None
    label: Annotated[str | None, _job("The true outcome. An audit can do without.")] = None
    positive: Annotated[str | None, _job("The label value that counts as positive.")] = None
    favourable: Annotated[str | None, _job("The outcome that people want.")] = None
    label_map: Annotated[
        str | None, _job("Label values to read as others, as a JSON object.", metavar="JSON")
    ] = None
    label_threshold: Annotated[float | None, _job("Cuts a numeric label in two.")] = None
    sensitive: Annotated[list[str] | None, _job("Columns that make the groups.")] = None
    separator: Annotated[
        list[str] | None,
        _job("What parts the groups in a sensitive column's cells.", metavar="COLUMN=TEXT"),
    ] = None
    flags: Annotated[
        list[str] | None, _job("Columns that each flag one group.", metavar="A,B,...")
    ] = None
    flag_threshold: Annotated[float | None, _job("The least value of a set flag.")] = None
    across: Annotated[
        str | None, _job("How sensitive columns combine: intersection, each or both.")
    ] = None
    exclude: Annotated[list[str] | None, _job("Columns that the model must not see.")] = None
    categorical: Annotated[list[str] | None, _job("Numeric columns that hold codes.")] = None
    id_column: Annotated[str | None, _job("Names each row in the predictions.")] = None
    sample_weight: Annotated[str | None, _job("A column of the rows' weights.")] = None
    notion: Annotated[
        str | None, _job("By default equalized_odds, or with no label demographic_parity.")
    ] = None
    max_gap: Annotated[float | None, _job("The budget.")] = None
    min_accuracy: Annotated[float | None, _job("The budget of max_min.")] = None
    aim: Annotated[
        str | None, _job("How to keep the budget: confirm (with a margin) or expected.")
    ] = None
    selection_rate: Annotated[
        float | None, _job("The share of rows that should get the favourable outcome.")
    ] = None
    costs: Annotated[
        str | None, _job("The costs of a false positive and a false negative.", metavar="FP,FN")
    ] = None
    require: Annotated[
        list[str] | None, _job("A further check, such as 'auc>=0.85'.", metavar="CHECK")
    ] = None
    method: Annotated[str | None, _job("By default auto.")] = None
    backbone: Annotated[
        str | None, _job("lightgbm, mlp, none, a timm name, or transformers/NAME.")
    ] = None
    text_column: Annotated[list[str] | None, _job("What a text model reads. Two make a pair.")] = (
        None
    )
    max_length: Annotated[int | None, _job("How many tokens of a text it reads.")] = None
    model: Annotated[
        str | None, _job("The model to start from, audit or predict with.", metavar="FILE|ID")
    ] = None
    description: Annotated[
        Path | None,
        _job(
            "Describes a network's or a booster's file, in JSON.",
            exists=True,
            dir_okay=False,
            metavar="FILE",
        ),
    ] = None
    reasons: Annotated[int | None, _job("How many reasons a predict job gives a row.")] = None
    prediction_column: Annotated[str | None, _job("The decisions or scores to audit.")] = None
    threshold: Annotated[float | None, _job("Turns those scores into decisions.")] = None
    over: Annotated[str | None, _over("A column of dates, periods or sites.", metavar="COLUMN")] = (
        None
    )
    every: Annotated[str | None, _over("For dates: day, week, month, quarter or year.")] = None
    date_order: Annotated[str | None, _over("For dates such as 03/04/25: dmy, mdy or ymd.")] = None
    time_zone: Annotated[str | None, _over("Where days begin, such as Europe/Paris.")] = None
    immature_periods: Annotated[
        int | None, _over("How many of the latest periods have labels that are not final.")
    ] = None
    validation: Annotated[str | None, _job("Validation rows.", metavar="FILE|ID|SHARE")] = None
    test: Annotated[str | None, _job("Test rows.", metavar="FILE|ID|SHARE")] = None
    seed: Annotated[int | None, _job("Of the split and all training.")] = None
    settings: Annotated[
        list[str] | None,
        _job("Any other field, such as backbone.epochs=5.", "--set", metavar="FIELD=VALUE"),
    ] = None

    def build(self, dataset: str | None) -> Spec:
        """Builds the spec. Its dataset and model fields may still hold paths in place of ids."""
        spec = read_object(self.spec)
        _rename(spec, "method", self.method)
        _rename(spec, "backbone", self.backbone)
        for field, value in self._fields(dataset).items():
            if value is not None:
                put(spec, field, value)
        if metadata := self.options()["metadata"]:
            known = spec.get("metadata", {})
            spec["metadata"] = known | metadata if isinstance(known, dict) else known
        for setting in self.settings or ():
            put(spec, *_setting(setting))
        within = "" if spec.get("kind") in ("audit", "predict") else "backbone."
        for field, value in {"model": self.model, "text_column": _names(self.text_column)}.items():
            if value is not None:
                put(spec, within + field, value)
        return spec

    def _fields(self, dataset: str | None) -> dict[str, Any]:
        return {
            "dataset": dataset,
            "kind": self.kind,
            "name": self.name,
            "label": self.label,
            "positive": self.positive,
            "favourable": self.favourable,
            "label_map": self.label_map and _parse(self.label_map, "--label-map"),
            "label_threshold": self.label_threshold,
            "sensitive": self._sensitive() or None,
            "exclude": _names(self.exclude),
            "categorical": _names(self.categorical),
            "id_column": self.id_column,
            "sample_weight": self.sample_weight,
            "fairness.notion": self.notion,
            "fairness.across": self.across,
            "fairness.max_gap": self.max_gap,
            "fairness.min_accuracy": self.min_accuracy,
            "fairness.aim": self.aim,
            "operating_point.selection_rate": self.selection_rate,
            "operating_point.costs": None if self.costs is None else _costs(self.costs),
            **dict(map(_requirement, self.require or ())),
            "backbone.max_length": self.max_length,
            "reasons": self.reasons,
            "prediction_column": self.prediction_column,
            "threshold": self.threshold,
            "over.column": self.over,
            "over.every": self.every,
            "over.date_order": self.date_order,
            "over.time_zone": self.time_zone,
            "over.immature_periods": self.immature_periods,
            "split.validation": _part(self.validation),
            "split.test": _part(self.test),
            "seed": self.seed,
        }

    def _sensitive(self) -> list[str | Spec]:
        found: dict[str, str | Spec] = {name: name for name in _names(self.sensitive) or ()}
        for text in self.separator or ():
            column, _, separator = text.partition("=")
            if column not in found or not separator:
                raise UsageError(
                    f"--separator takes COLUMN=TEXT for a column of --sensitive, not {text!r}."
                )
            found[column] = {"column": column, "separator": separator}
        if self.flags:
            return [
                *found.values(),
                {"flags": _names(self.flags), "threshold": self.flag_threshold},
            ]
        if self.flag_threshold is not None:
            raise UsageError("--flag-threshold needs --flags.")
        return list(found.values())


def put(spec: Spec, field: str, value: Any) -> None:
    *parents, last = field.split(".")
    for name in parents:
        if name == "method" and isinstance(spec.get(name), str):
            spec[name] = {"name": spec[name]}
        spec = spec.setdefault(name, {})
        if not isinstance(spec, dict):
            raise UsageError(f"Cannot set {field}, because {name} is not an object.")
    spec[last] = value


def _rename(spec: Spec, field: str, name: str | None) -> None:
    """The file's settings stay only if they are for the method or backbone of this name."""
    if name is not None:
        known = spec.get(field)
        fits = isinstance(known, dict) and known.get("name", name) == name
        spec[field] = (spec[field] if fits else {}) | {"name": name}


def read_object(path: Path | None) -> dict[str, Any]:
    found = _parse(path.read_bytes(), str(path)) if path else {}
    if not isinstance(found, dict):
        raise UsageError(f"{path} must hold one JSON object.")
    return found


def read_rows(path: Path) -> list[dict[str, Any]]:
    """A list of rows, or the body of a request with such a list."""
    found = _parse(path.read_bytes(), str(path))
    rows = found.get("rows") if isinstance(found, dict) else found
    if not (isinstance(rows, list) and all(isinstance(row, dict) for row in rows)):
        raise UsageError(f"{path} must hold a JSON list with one object for each row.")
    return rows


def _parse(text: str | bytes, source: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise UsageError(f"{source} is not valid JSON: {error}.") from error


def _names(lists: list[str] | None) -> list[str] | None:
    if not lists:
        return None
    try:
        rows = csv.reader(lists, skipinitialspace=True, strict=True)
        return [name.strip() for row in rows for name in row]
    except csv.Error as error:
        raise UsageError(f"{' '.join(lists)} is not a list of columns: {error}.") from error


def _part(text: str | None) -> str | float | None:
    return float(text) if text and re.fullmatch(r"\d*\.\d+", text) else text


def _costs(text: str) -> dict[str, float]:
    try:
        false_positive, false_negative = map(float, text.split(","))
    except ValueError as error:
        raise UsageError(f"--costs takes two numbers, such as 5,1, not {text!r}.") from error
    return {"false_positive": false_positive, "false_negative": false_negative}


def _requirement(text: str) -> tuple[str, float]:
    found = re.fullmatch(r"\s*(\w+)\s*([<>])=\s*(-?\d*\.?\d+)\s*", text)
    if not found:
        raise UsageError(f"--require takes 'METRIC>=0.8' or 'METRIC<=0.1', not {text!r}.")
    return f"require.{found[1]}.{'min' if found[2] == '>' else 'max'}", float(found[3])


def _setting(text: str) -> tuple[str, Any]:
    field, equals, value = text.partition("=")
    if not (field and equals):
        raise UsageError(f"--set takes FIELD=VALUE, not {text!r}.")
    try:
        return field, json.loads(value)
    except ValueError:
        if value.startswith(("[", "{")):
            return field, _parse(value, f"--set {field}")
        return field, value
