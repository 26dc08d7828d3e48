"""Markdown tables for the benchmarks' output."""

from collections.abc import Iterable, Sequence
from statistics import fmean, stdev


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints each row as soon as it is there: some take minutes."""
    print(f"\n### {title}\n")
    _print_row(header)
    _print_row(["---"] * len(header))
    for row in rows:
        _print_row(row)


def mean_and_spread(values: Sequence[float]) -> str:
    return f"{fmean(values):.3f}" + (f" ± {stdev(values):.3f}" if len(values) > 1 else "")


def _print_row(cells: Sequence[object]) -> None:
    texts = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)
