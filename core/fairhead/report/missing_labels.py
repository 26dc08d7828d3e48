"""Warns when the rows that have a label may be unlike the rows that lack one."""

from fairhead.arrays import Ints, Mask
from fairhead.metrics.contrasts import Ranges
from fairhead.metrics.evaluation import Evaluation
from fairhead.metrics.layout import Units
from fairhead.metrics.margins import TWO_SIDED, bonferroni
from fairhead.metrics.table import shares
from fairhead.notices import Notice
from fairhead.population import UNKNOWN
from fairhead.report.wording import group_name


def missing_label_warnings(model: list[Evaluation]) -> list[Notice]:
    """Takes the model's evaluation on the population's evaluated rows, by each grouping."""
    first = model[0]
    if first.labelled_count in (0, first.row_count):
        return []
    population, decided = first.population, first.decided.overall
    known = population.labels[population.evaluated_rows] != UNKNOWN
    decisions = [f"rows predicted {value}" for value in population.classes]
    splits = {"the decision": (decided.outputs.predictions, decisions)}
    for each in model:
        names = [group_name(each.grouping, group) for group in range(len(each.grouping.keys))]
        title = " and ".join(each.grouping.attributes)
        splits[title] = (each.decided.by_group.sample.groups, names)
    z = bonferroni(TWO_SIDED, len(splits))
    findings = [
        f"{title} ({found})"
        for title, (codes, names) in splits.items()
        if (found := _difference(decided.sample.units, known, codes, names, z))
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


def _difference(units: Units, known: Mask, codes: Ints, names: list[str], z: float) -> str | None:
    """The two shares of labelled rows that are furthest apart, if more than by chance."""
    table = shares(units.layout((1, len(names) + 1), codes, slice(None)), known)
    compared = table.rows > 0
    compared[0, -1] = False
    ranges = Ranges(table, compared)
    if compared.sum() < 2 or ranges.bound(-z) <= 0:
        return None
    _, most, least = ranges.leader
    return " against ".join(f"{table.value[0, i]:.0%} of {names[i]}" for i in (most, least))
