"""What Fairhead needs of a library's model of boosted trees."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import zip_longest
from typing import Any, ClassVar, Self

from fairhead.backbones.architecture import Category, TreeColumn
from fairhead.backbones.boosters.trees import Tree
from fairhead.common.arrays import Floats
from fairhead.common.errors import InputError, suggest


class TreeModel(ABC):
    """It never changes. A matrix is float64, with NaN for missing and codes for categories.

    Margins, contributions and leaves are all in log odds, whatever scale the file keeps.
    """

    title: ClassVar[str]

    width: int
    """The number of columns."""
    output_count: int
    """1 for the log odds of one of two classes, or else one for each class."""
    names: Sequence[str] | None
    """None if it was trained on an array."""
    categorical: Sequence[int]
    """The columns that are split by sets of codes. The others are split by thresholds."""

    @classmethod
    @abstractmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Runs the library's native parser, which a damaged file can crash."""

    @abstractmethod
    def to_bytes(self, notes: Mapping[str, Any] | None = None) -> bytes:
        """The library's own file, with `notes` as JSON under the name `fairhead`."""

    @property
    @abstractmethod
    def monotone(self) -> Sequence[int]:
        """For each column: 1 if the margins never fall as it rises, -1 if they never rise, or 0."""

    @property
    def closed_columns(self) -> Sequence[int]:
        """Those that added trees must leave alone, since they may have a constraint unknown."""
        return ()

    @abstractmethod
    def margins(self, matrix: Floats) -> Floats:
        """[row, output], by the library's own prediction."""

    def margins_after(self, earlier: Self, known: Floats, matrix: Floats) -> Floats:
        """As `margins`, given those of the `earlier` model that this one adds trees to."""
        return self.margins(matrix)

    @abstractmethod
    def contributions(self, matrix: Floats) -> Floats:
        """[row, output, column] by TreeSHAP, with the mean margin as one more column."""

    @abstractmethod
    def trees(self) -> list[Tree]:
        """Trees whose sum is the margins."""

    def with_trees(self, trees: Sequence[Tree]) -> Self:
        """The model's own trees as they are, and then these."""
        if not all(t.is_sound(self.width) and 0 <= t.output < self.output_count for t in trees):
            raise ValueError("the trees do not fit the model's columns and outputs")
        # Both libraries count in rounds, each with one tree for every output.
        by_output = [[t for t in trees if t.output == k] for k in range(self.output_count)]
        rounds = [
            [tree or Tree.constant(0.0, output) for output, tree in enumerate(row)]
            for row in zip_longest(*by_output)
        ]
        return self._with_rounds(rounds) if rounds else self

    def columns(
        self,
        names: Sequence[str] | None = None,
        categories: Mapping[str, Sequence[Category]] | None = None,
    ) -> list[TreeColumn]:
        """The arguments supply what the file does not hold, or overrule it."""
        names = names or self.names
        if names is None or len(set(names)) != len(names) or len(names) != self.width:
            raise InputError(
                "columns_required",
                f"The model takes {self.width:,} columns, "
                + (f"but has {len(set(names)):,} names." if names else "and does not name them."),
                field="columns",
                hint="Set `columns` to their names, in the order of training.",
            )
        given = {}
        for name, values in (categories or {}).items():
            alike = [i for i, own in enumerate(names) if own in (name, name.replace(" ", "_"))]
            if not alike:
                message = f"The model has no column {name!r}."
                hint = suggest(name, names)
                raise InputError("unknown_column", message, field="categories", hint=hint)
            given[alike[0]] = values
        with self._reading():
            found = self._categories(names, given)
        for split in (split for tree in self.trees() for split in tree.splits) if given else ():
            listed = given.get(split.feature)
            if listed is not None and max(split.categories or [0]) >= len(listed):
                name = names[split.feature]
                raise categories_required(f"Column {name!r} has more categories than are given.")
        return [TreeColumn(name, found.get(index)) for index, name in enumerate(names)]

    def check_trees(self) -> None:
        """The libraries do not, and follow a damaged tree out of their memory or round a loop."""
        with self._reading():
            if not (trees := self.trees()):
                raise ValueError("it holds no trees")
            for index, tree in enumerate(trees):
                if not (tree.is_sound(self.width) and 0 <= tree.output < self.output_count):
                    raise ValueError(f"tree {index} has a broken branch or leaf")

    @abstractmethod
    def _with_rounds(self, rounds: Sequence[Sequence[Tree]]) -> Self: ...

    @abstractmethod
    def _categories(
        self, names: Sequence[str], given: Mapping[int, Sequence[Category]]
    ) -> Mapping[int, Sequence[Category]]: ...

    @classmethod
    @contextmanager
    def _reading(cls, *native_errors: type[Exception]) -> Iterator[None]:
        errors: list[type[Exception]] = [ArithmeticError, LookupError, TypeError, ValueError]
        try:
            yield
        except InputError:
            raise
        except tuple(errors + list(native_errors)) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
            raise damaged_model(cls.title, cause) from error


def damaged_model(title: str, cause: str) -> InputError:
    # XGBoost's messages begin with a time and a source file, and end with a stack.
    line = "".join(filter(str.isprintable, cause.partition("\n")[0].rpartition(".cc:")[2]))
    return InputError(
        "invalid_model",
        f"The file is damaged, or is no {title} model: {line.lstrip('0123456789: ')[:200]}",
        field="file",
        hint="Check `library`, and save the model again with its `save_model`.",
    )


def unsupported_model(what: str, hint: str) -> InputError:
    return InputError("unsupported_model", f"The model {what}.", field="file", hint=hint)


def unsupported_objective(objective: str, kind: str | None, supported: str) -> InputError:
    """`kind` is what the model is, if it is no classifier at all."""
    what = f"is a {kind}" if kind else "does not give probabilities that sum to 1"
    hint = f"Fairhead takes classifiers with the objective {supported}."
    return unsupported_model(f"{what}: its objective is {objective[:100]!r}", hint)


def categories_required(cause: str) -> InputError:
    return InputError(
        "categories_required",
        cause,
        field="categories",
        hint="Set `categories` to each such column's values in the order of their codes: "
        '{name: list(frame[name].cat.categories) for name in frame.select_dtypes("category")}.',
    )
