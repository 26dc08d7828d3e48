"""Gives each column of a text file its type, judged from all of its cells."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from fairhead.data.options import ReadOptions
from fairhead.data.values import (
    BOOLEAN,
    EXPONENT,
    INTEGER,
    MINUS,
    NUMBER,
    WHOLE,
    matches,
    numbers,
    show,
    without_markers,
)
from fairhead.data.vectors import WRITTEN_VECTOR, parse_vectors
from fairhead.errors import InputError, suggest

Converter = Callable[[pa.Array], pa.Array]

_SPACES = r" \x{a0}\x{202f}'\x{2019}"
_FORMS = {
    "boolean": BOOLEAN,
    "integer": INTEGER,
    "plain": NUMBER,
    ".": rf"{NUMBER}|[+-]?[1-9]\d{{0,2}}([,{_SPACES}]\d{{3}}){{1,5}}(\.\d+)?",
    ",": rf"[+-]?({WHOLE}(,\d+)?{EXPONENT}|[1-9]\d{{0,2}}([.{_SPACES}]\d{{3}}){{1,5}}(,\d+)?)",
    "vector": WRITTEN_VECTOR,
}
_WIDER = {"integer": ("plain", ".", ","), "plain": (".",)}


@dataclass
class Survey:
    """The forms that every cell of a column has had so far. `.` and `,` are decimal marks."""

    forms: set[str] = field(default_factory=lambda: set(_FORMS))
    has_cells: bool = False
    has_values: bool = False
    has_long_list: bool = False
    """Pairs alone, such as `[18, 25]`, may be intervals."""
    marked: str | None = None
    """A cell with a point or a comma in it."""

    def see(self, cells: pa.Array) -> None:
        self.has_cells |= cells.null_count < len(cells)
        if not self.forms:
            return
        values = _values(pc.unique(cells)).drop_null()
        self.has_values |= len(values) > 0
        self._narrow(values)
        if "vector" in self.forms and not self.has_long_list:
            self.has_long_list = bool(matches(values, r"(?s).*(\w\.?[,\s]+[^,\s\]].*){2}").any())
        if self.marked is None and self.marks and "integer" not in self.forms:
            marked = values.filter(matches(values, ".*[.,].*"))
            self.marked = marked[0].as_py() if len(marked) else None

    def _narrow(self, values: pa.Array) -> None:
        proven: set[str] = set()
        for form, pattern in _FORMS.items():
            if form not in self.forms or form in proven:
                continue
            # A few cells rule most forms out at no cost.
            if matches(values[:32], pattern).all() and matches(values, pattern).all():
                proven.update(_WIDER.get(form, ()))
            else:
                self.forms.remove(form)

    @property
    def marks(self) -> set[str]:
        return self.forms & {".", ","}


def all_converters(
    surveys: Mapping[str, Survey], separator: str, options: ReadOptions, as_text: Collection[str]
) -> dict[str, Converter]:
    declared = {*as_text, *options.types}
    typed = {name: survey for name, survey in surveys.items() if name not in declared}
    converters = choose_converters(typed, separator, options.decimal)
    return converters | _declared_converters(options, surveys, separator)


def choose_converters(
    surveys: Mapping[str, Survey], separator: str, decimal: str | None = None
) -> dict[str, Converter]:
    """For the columns that are not text."""
    proven = {mark for s in surveys.values() if s.marked and len(s.marks) == 1 for mark in s.marks}
    if separator == "," and "." in proven:
        # Beside decimal points, a quoted "1,2" is a list of codes.
        proven = {"."}
    if decimal:
        proven = {decimal}
    converters: dict[str, Converter] = {}
    for name, survey in surveys.items():
        if not survey.has_values:
            continue
        if "boolean" in survey.forms:
            converters[name] = partial(_cast, kind=pa.bool_())
        elif "integer" in survey.forms:
            converters[name] = _integers
        elif "vector" in survey.forms and survey.has_long_list:
            converters[name] = to_vectors
        elif mark := _decimal_mark(name, survey, proven, separator):
            plain = mark == "." and "plain" in survey.forms
            converters[name] = (
                partial(_cast, kind=pa.float64()) if plain else partial(_decimals, mark=mark)
            )
    return converters


def _declared_converters(
    options: ReadOptions, surveys: Mapping[str, Survey], separator: str
) -> dict[str, Converter]:
    """For the columns that the user has declared numbers, whatever they look like."""
    converters: dict[str, Converter] = {}
    for name, kind in options.types.items():
        if name not in surveys:
            raise InputError(
                "unknown_column",
                f"The file has no column {name!r}.",
                field="types",
                hint=suggest(name, surveys),
            )
        if kind == "number":
            found = choose_converters({name: surveys[name]}, separator, options.decimal)
            converters[name] = found.get(name) or partial(_forced, name=name, mark=options.decimal)
    return converters


def to_vectors(cells: pa.Array) -> pa.Array:
    return parse_vectors(without_markers(cells))


def _forced(cells: pa.Array, name: str, mark: str | None) -> pa.Array:
    if mark == ",":
        # Swapped, not dropped: a point is then a stray mark that is named, not a decimal one.
        cells = pc.replace_substring(
            pc.replace_substring(without_markers(cells), ".", "'"), ",", "."
        )
    return pa.array(numbers(cells, name, field="types"), from_pandas=True)


def _decimal_mark(name: str, survey: Survey, proven: set[str], separator: str) -> str | None:
    if survey.marked is None:
        return max(survey.marks, default=None)
    if len(survey.marks) < 2 or len(proven) == 1:
        return max(survey.marks & proven, default=None)
    # Semicolons are the mark of places where 1.250 is over a thousand.
    if separator == "," or (separator != ";" and not proven and "plain" in survey.forms):
        return "."
    raise InputError(
        "ambiguous_number",
        f"Column {name!r} has numbers such as {show(survey.marked)}, where the mark may separate "
        "decimals or thousands.",
        field="decimal",
        hint="Set the option decimal to '.' or ','.",
    )


def _values(cells: pa.Array) -> pa.Array:
    return pc.replace_substring(without_markers(cells), MINUS, "-")


def _cast(cells: pa.Array, kind: pa.DataType) -> pa.Array:
    return _values(cells).cast(kind)


def _integers(cells: pa.Array) -> pa.Array:
    return pc.ascii_ltrim(_values(cells), "+").cast(pa.int64())


def _decimals(cells: pa.Array, mark: str) -> pa.Array:
    thousands = "," if mark == "." else "."
    digits = pc.replace_substring_regex(_values(cells), f"[{thousands}{_SPACES}]", "")
    return pc.replace_substring(digits, mark, ".").cast(pa.float64())
