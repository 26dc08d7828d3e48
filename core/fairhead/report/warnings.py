"""What a reader should know before trusting the headline figures."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from fairhead.common.arrays import Mask
from fairhead.common.errors import Notice
from fairhead.common.population import UNKNOWN
from fairhead.metrics.confusion import constant_prediction, rates_of
from fairhead.metrics.evaluation import Evaluation
from fairhead.metrics.intervals.contrasts import Ranges
from fairhead.metrics.intervals.margins import ONE_SIDED, TWO_SIDED, bonferroni
from fairhead.metrics.intervals.measure import Change, Measure, change
from fairhead.metrics.intervals.table import Table, shares
from fairhead.metrics.sample import Sample
from fairhead.metrics.wording import amount, attribute_name, group_name, listed, name_of, written
from fairhead.notions import NOTIONS, rates
from fairhead.report.operating_point import operating_point_warnings
from fairhead.report.schema import WORSE_ON_BOTH, ReportWarning
from fairhead.report.sections import Pair
from fairhead.spec import JobSpec


def warnings_json(notices: Iterable[Notice]) -> list[ReportWarning]:
    return [{"code": notice.code, "message": notice.message} for notice in notices]


def model_warnings(spec: JobSpec, test: Sequence[Pair], fit: Pair) -> list[Notice]:
    model = test[0].model
    return [
        *standalone_warnings(model),
        *_levelling_down(test[0], spec.objective),
        *_other_notions(test[0]),
        *_other_attributes(test[1:]),
        *_overfitted(model, fit.model, spec.fairness.budget),
    ]


def worse_on_both(sides: Sequence[Evaluation], objective: str) -> list[Notice]:
    """Takes the evaluations of the model, the baseline and any original, which is tried first."""
    model, *earlier = sides
    notion, names = model.notion, ("the baseline", "your own model")
    for name, before in reversed(list(zip(names, earlier, strict=False))):
        scored, fairness = (_change(Pair(before, model), m) for m in (objective, notion.metric))
        if not (scored and fairness and scored.value < 0 and notion.sign * fairness.value < 0):
            continue
        is_sure = (
            scored.bound(TWO_SIDED) < 0,
            notion.sign * fairness.bound(notion.sign * TWO_SIDED) < 0,
        )
        sureness = (
            "Either loss may be chance",
            "One of the losses is beyond chance",
            "Both losses are beyond chance",
        )
        message = (
            f"On the test rows, the result is worse than {name} on both counts: "
            f"{name_of(objective)} {_moved(objective, scored)}, and the "
            f"{name_of(notion.metric)} {_moved(notion.metric, fairness)}. "
            f"{sureness[sum(is_sure)]}. These rows give no reason to prefer the new model."
        )
        return [Notice(WORSE_ON_BOTH, message)]
    return []


def _moved(metric: str, moved: Change) -> str:
    """With as many digits as it takes to tell the two figures apart."""
    before, after = moved.before.value, moved.after.value
    middle = (before + after) / 2
    return "went from " + " to ".join(written(metric, v, against=middle) for v in (before, after))


def standalone_warnings(model: Evaluation) -> list[Notice]:
    """The warnings that need no baseline."""
    return [*_uninformative(model), *operating_point_warnings(model), *_unmeasured(model)]


def _uninformative(model: Evaluation) -> Iterator[Notice]:
    counts, decisions = (each.overall.weight_sums[0] for each in (model.labelled, model.decided))
    balanced, auc = model.metrics["balanced_accuracy"], model.metrics["auc"]
    evenness = model.population.evenness
    if (constant := model.constant_prediction) is not None:
        yield Notice(
            "nearly_constant",
            f"The model predicts {model.population.classes[constant]} for "
            f"{decisions[:, constant].sum() / decisions.sum():.1%} of test rows, almost "
            "regardless of their label. Its gaps are small because it decides almost nothing.",
        )
    elif isinstance(balanced, Measure) and constant_prediction(counts, evenness) is None:
        chance = 1 / np.count_nonzero(counts.sum(axis=1))
        # Where one decision is rare, even a perfect ranking has a balanced accuracy near chance.
        ranks_well = evenness < 1 and isinstance(auc, Measure) and auc.bound(-ONE_SIDED) > 0.5
        if balanced.bound(-ONE_SIDED) <= chance and not ranks_well:
            yield Notice(
                "no_better_than_chance",
                f"The test rows do not show that the model beats guessing: its balanced accuracy "
                f"is {amount(balanced.value, 'percent')}, and guessing gives "
                f"{amount(chance, 'percent')}. Small gaps mean little, since guessing has none.",
            )


def _unmeasured(model: Evaluation) -> Iterator[Notice]:
    population, notion = model.population, model.notion
    absent = np.flatnonzero(model.labelled.overall.counts[0].sum(axis=1) == 0)
    if absent.size and model.labelled_count:
        yield Notice(
            "label_not_tested",
            f"No test row has the label {listed([str(population.classes[k]) for k in absent])}, "
            "so no figure says how the model treats it.",
        )
    wanted = rates_of(notion, len(population.classes), population.positive)
    if wanted is None:
        return
    rows, lack = wanted.rows(model.tables_for(wanted).by_group.counts), "test rows"
    if notion.form == "distance" and population.favourable is not None:
        rows = model.decided.by_group.shortfall(population.favourable).rows
        lack = "unfavourable predictions on test rows"
    missing = (wanted.qualifying(model.grouping.judged) & (rows == 0)).any(axis=0)
    if missing.any():
        names = [group_name(model.grouping, int(group)) for group in np.flatnonzero(missing)]
        yield Notice(
            "group_not_tested",
            f"For lack of {lack}, the {name_of(notion.metric)} is not fully measured for: "
            f"{listed(names)}. The true figure may be worse.",
        )


def _levelling_down(pair: Pair, objective: str) -> Iterator[Notice]:
    """Warns if the gap narrowed only because some group got worse.

    Each group is judged by the job's objective and by its recall of the favourable class.
    """
    model, notion = pair.model, pair.model.notion
    moved = _change(pair, notion.metric)
    if notion.form == "floor" or moved is None or moved.bound(ONE_SIDED) >= 0:
        return
    population = model.population
    if objective == "savings":  # They go to whoever decides, and say nothing of a group's lot.
        objective = "balanced_accuracy"
    tables: dict[str, tuple[Table, Table]] = {
        name_of(objective): (
            getattr(pair.baseline.labelled.by_group, objective),
            getattr(model.labelled.by_group, objective),
        )
    }
    if population.favourable is not None:
        recall = rates.recall(population.favourable, len(population.classes))
        tables[f"recall of {population.classes[population.favourable]}"] = (
            pair.baseline.labelled.by_group.share(recall),
            model.labelled.by_group.share(recall),
        )
    judged: Mask = model.large_groups[0]
    z = bonferroni(ONE_SIDED, max(int(judged.sum()), 1) * len(tables))
    losses = []
    for name, (before, after) in tables.items():
        difference = after.minus(before)
        if (difference.bound(-z)[0, judged] > 0).any():
            return
        losses += [
            f"{name} for {group_name(model.grouping, int(group))} fell from "
            f"{amount(before.value[0, group], 'percent')} to "
            f"{amount(after.value[0, group], 'percent')}"
            for group in np.flatnonzero(judged & (difference.bound(z)[0] < 0))
        ]
    if losses:
        yield Notice(
            "levelling_down",
            f"The gap narrowed, but no group measurably gained in {' or '.join(tables)}, and at "
            f"least one is worse off: {listed(losses)}.",
        )


def _other_notions(pair: Pair) -> Iterator[Notice]:
    others = [notion for notion in NOTIONS.values() if notion is not pair.model.notion]
    found = [text for notion in others if (text := _worsening(pair, notion.metric, notion.sign))]
    if found:
        yield Notice(
            "other_notion_worse",
            f"By other notions of fairness the model is worse than the baseline, beyond chance: "
            f"{listed(found, most=len(found))}.",
        )


def _other_attributes(views: Sequence[Pair]) -> Iterator[Notice]:
    for view in views:
        notion = view.model.notion
        if text := _worsening(view, notion.metric, notion.sign):
            yield Notice(
                "other_attribute_worse",
                f"By {attribute_name(view.model.grouping)} the model is less fair than the "
                f"baseline, beyond chance: {text}.",
            )


def _overfitted(test: Evaluation, fit: Evaluation, budget: float | None) -> Iterator[Notice]:
    notion = test.notion
    unseen, seen = test.metrics[notion.metric], fit.metrics[notion.metric]
    if not (isinstance(unseen, Measure) and isinstance(seen, Measure)):
        return
    # The fit rows' figure is what training achieved on them, so it is taken as it stands.
    best_case = unseen.bound(notion.sign * TWO_SIDED)
    keeps_budget = budget is not None and notion.sign * (unseen.value - budget) >= 0
    if notion.sign * (seen.value - best_case) > 0 and not keeps_budget:
        yield Notice(
            "fairness_overfitted",
            f"The {name_of(notion.metric)} is {written(notion.metric, seen.value)} on the rows "
            f"that the model was fitted on, but {written(notion.metric, unseen.value)} on test "
            "rows, which is more than chance explains. Expect the test figure on new data.",
        )


def _change(pair: Pair, metric: str) -> Change | None:
    moved = change(pair.model.metrics[metric], pair.baseline.metrics[metric])
    return moved if isinstance(moved, Change) else None


def _worsening(pair: Pair, metric: str, better: int) -> str | None:
    moved = _change(pair, metric)
    if moved is None or better * moved.value >= 0 or better * moved.bound(better * TWO_SIDED) >= 0:
        return None
    before, after = (written(metric, side.value) for side in (moved.before, moved.after))
    return f"the {name_of(metric)} went from {before} to {after}"


def missing_label_warnings(model: list[Evaluation]) -> list[Notice]:
    """Takes the model's evaluation on the population's evaluated rows, by each grouping."""
    first = model[0]
    if first.labelled_count in (0, first.row_count):
        return []
    population, decided = first.population, first.decided.overall
    known = population.labels[population.evaluated_rows] != UNKNOWN
    decisions = [f"rows predicted {value}" for value in population.classes]
    by_decision = replace(
        decided.sample, groups=decided.outputs.predictions, group_count=len(decisions) + 1
    )
    splits = {"the decision": (by_decision, decisions)}
    for each in model:
        if len(each.grouping.families) == 1:
            names = [group_name(each.grouping, group) for group in range(len(each.grouping.keys))]
            splits[attribute_name(each.grouping)] = (each.decided.by_group.sample, names)
    z = bonferroni(TWO_SIDED, len(splits))
    findings = [
        f"{title} ({found})"
        for title, (sample, names) in splits.items()
        if (found := _difference(sample, known, names, z))
    ]
    if not findings:
        return []
    message = (
        f"Only {first.labelled_count:,} of {first.row_count:,} rows have a label, and having one "
        f"depends on {', and on '.join(findings)}. Accuracy and error rates describe the labelled "
        "rows alone, and may be far from the truth for everyone. Selection rates and impact "
        "ratios cover all the rows."
    )
    return [Notice("labels_missing", message)]


def _difference(sample: Sample, known: Mask, names: list[str], z: float) -> str | None:
    """Names the highest and lowest shares of labelled rows, if they differ beyond chance."""
    table = shares(sample.links, known[sample.places])
    compared = table.rows > 0
    compared[0, -1] = False
    ranges = Ranges(table, compared)
    if compared.sum() < 2 or ranges.bound(-z) <= 0:
        return None
    _, most, least = ranges.leader
    return " against ".join(f"{table.value[0, i]:.0%} of {names[i]}" for i in (most, least))
