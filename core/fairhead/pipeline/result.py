"""What a job hands back."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fairhead.bundle.model import Model
from fairhead.bundle.predictions import Predictions
from fairhead.common.cache import writing
from fairhead.common.population import Part, Population
from fairhead.common.spreadsheet import write_csv
from fairhead.planning.plan import Planned
from fairhead.report.html import report_html
from fairhead.report.schema import Report


@dataclass(frozen=True)
class Result:
    """What a job produces.

    Attributes:
        report: The report, as a dict.
        model: The trained model. Only a `finetune` job makes one.
        predictions: An Arrow table with a row for each input row. It is None for a `compare` job,
            and for an audit of a column.
    """

    report: Report
    model: Model | None
    predictions: pa.Table | None

    def save_predictions(self, path: str | PathLike[str]) -> None:
        """Saves the predictions as CSV.

        Args:
            path: The file to write or replace.

        Raises:
            ValueError: The job made no predictions.
        """
        if self.predictions is None:
            raise ValueError("this job made no predictions")
        with writing(Path(path)) as draft:
            write_csv(self.predictions, str(draft))

    def save_report(self, path: str | PathLike[str]) -> None:
        """Saves the report as one HTML file.

        Args:
            path: The file to write or replace.

        Raises:
            InputError: The job is a `predict` job, which has no such page.
        """
        with writing(Path(path)) as draft:
            draft.write_text(report_html(self.report), encoding="utf-8")


def predictions_table(
    plan: Planned, predictions: Predictions, population: Population | None = None
) -> pa.Table:
    counts = plan.dataset_rows
    columns: dict[str, Any] = {}
    if len(counts) > 1:
        columns["dataset"] = np.repeat(list(plan.spec.dataset_fields.values()), counts)
    columns["row"] = np.concatenate([np.arange(count) for count in counts])
    columns["split"] = pa.array([part.name.lower() for part in Part]).take(plan.parts)
    outputs = predictions.columns(plan.classes)
    columns |= {name: pa.array(values, mask=plan.skipped) for name, values in outputs.items()}
    if (reasons := predictions.reasons) is not None and predictions.contributions is not None:
        for place, pushes in enumerate(predictions.contributions.T):
            columns[f"reason_{place + 1}"] = pa.array(reasons[:, place], pa.string())
            columns[f"reason_{place + 1}_contribution"] = pa.array(pushes, mask=np.isnan(pushes))
    last = {}
    if population is not None and len(population.unlabelled_test):
        last["evaluated"] = np.isin(np.arange(len(plan.parts)), population.evaluated_rows)
    if name := plan.spec.id_column:
        columns[f"id_{name}" if name in columns | last else name] = plan.ids()
    return pa.table(columns | last)
