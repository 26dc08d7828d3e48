"""The seam for kinds of input. The planner, pipeline and bundle ask it, and never the kind.

It loads without torch, because the API checks specs with it.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from fairhead.backbones.architecture import Architecture, TreeColumn
from fairhead.backbones.family import Family
from fairhead.backbones.settings import BackboneSpec
from fairhead.common.arrays import Floats, Ints, Mask
from fairhead.common.cache import Cache
from fairhead.common.errors import InputError, Notice
from fairhead.common.limits import Limits
from fairhead.common.onnx_graph import Graph
from fairhead.common.progress import ProgressReporter
from fairhead.data.options import CellFormat
from fairhead.data.profile import DatasetKind
from fairhead.data.rows import Rows
from fairhead.modalities.request_rows import RequestReader
from fairhead.spec import JobSpec, JudgedSpec, Spec
from fairhead.training.inputs import Inputs

NOTABLE_SHARE = 0.01
"""Repeats in fewer rows than this are ignored."""


@dataclass(frozen=True)
class Feature:
    """A column that a model reads."""

    name: str
    kind: str
    """Such as `numeric`, `categorical` or `embedding`."""


@dataclass(frozen=True)
class Copies:
    codes: Ints
    """A row and its copies share a code. Other rows have `UNKNOWN`."""
    differing: tuple[str, ...] = ()
    """The columns in which copies may differ, row ids aside."""


@dataclass(frozen=True)
class Scan:
    """What a running job lends for checks that are too slow to make at submission."""

    cache: Cache
    progress: ProgressReporter


@dataclass(frozen=True)
class JobRows:
    """A job's rows, once each has its part."""

    rows: Rows
    parts: Ints
    cache: Cache


@dataclass(frozen=True)
class Truncation:
    """The rows that are longer than a model reads."""

    max_length: int
    rows: Mask

    def warnings(self) -> list[Notice]:
        if not self.rows.any():
            return []
        message = (
            f"The model reads only {self.max_length:,} tokens of a row (`max_length`), which cuts "
            f"{self.rows.sum():,} of the {len(self.rows):,} rows short."
        )
        return [Notice("truncated_text", message)]


class Preprocessor(ABC):
    """Turns rows into a backbone's inputs, in the same way in training and ever after."""

    architecture: Architecture
    """Of the backbone that takes these inputs."""

    @property
    def features(self) -> Sequence[Feature]:
        return ()

    @property
    def scaling(self) -> tuple[Floats, Floats] | None:
        """The shift and scale of each input, if an exported first layer should absorb them."""
        return None

    @property
    def tree_columns(self) -> Sequence[TreeColumn]:
        return ()

    @property
    def input_features(self) -> Ints:
        """For each input, the index of the one of `features` that it comes from."""
        return np.arange(len(self.features))

    def reference_row(self, warnings: list[Notice]) -> Floats | None:
        """The inputs with which reasons compare a row's, if the backbone needs any."""
        return None

    def for_columns(self, names: Collection[str]) -> Self:
        """With its columns named as these rows name them, if its library has respelled some."""
        return self

    @property
    def settings(self) -> dict[str, Any]:
        """The `backbone` settings that it was made with, and that a later job may change."""
        return {}

    def with_settings(self, settings: BackboneSpec) -> Self:
        return self

    def to_json(self) -> dict[str, Any] | None:
        """The manifest's `encoder`: all that was fitted and that `architecture` does not hold."""
        return None

    @abstractmethod
    def check(self, rows: Rows, field: str) -> None:
        """Refuses rows that have the columns of `features`, but cannot be read."""

    @abstractmethod
    def inputs(self, job: JobRows) -> Inputs: ...

    @abstractmethod
    def fingerprints(self, rows: Rows) -> Ints:
        """A 64-bit hash of each row as the model sees it."""

    def warnings(self, job: JobRows, *, is_drawn: bool) -> list[Notice]:
        """About rows that differ from those it was fitted on. `is_drawn` if chance chose both."""
        return []

    def truncation(self, job: JobRows) -> Truncation | None:
        """None if this kind of input has no limit on its length."""
        return None

    def movable_inputs(self, without: Collection[str]) -> Mask | None:
        """Which inputs are quantities, less those of the columns `without`."""
        return None

    @abstractmethod
    def batches(self, data: Any, warnings: list[Notice]) -> Iterator[Any]:
        """The inputs for what a user passes to `Model.predict`. It adds to `warnings`."""

    @abstractmethod
    def add_to_graph(self, graph: Graph) -> str:
        """Adds the ONNX graph's inputs and this preprocessing, and gives the result's name."""

    def add_batch_input(self, graph: Graph) -> str:
        """For online prediction: adds an input that takes a batch as it is, and gives its name."""
        raise InputError("export_unsupported", "Its kind of input has no such form.")

    def request_reader(self) -> RequestReader:
        """For online prediction: what makes such batches of a request's rows."""
        raise NotImplementedError

    def describe(self, format: str) -> dict[str, Any]:
        """What an exported file says about its inputs."""
        return {}


class Modality(ABC):
    name: ClassVar[str]
    """The `kind` in a model's manifest."""
    dataset_kind: ClassVar[DatasetKind]
    noun: ClassVar[str]
    """Completes "The model takes ..."."""
    task: ClassVar[str]
    """The model hub's name for classifying it, which goes into the model card."""
    families: ClassVar[Sequence[Family]]
    default_backbone: ClassVar[str]

    def family_of(self, name: str) -> Family:
        return max((f for f in self.families if f.covers(name)), key=lambda each: len(each.name))

    def reading(self, columns: Sequence[str]) -> Self:
        """For a job that names the columns of its input, or whose stored model does."""
        return self

    def check(self, spec: JobSpec) -> None:
        """Refuses the settings that make no sense for this kind of input."""
        return

    def unusable_rows(self, spec: Spec, rows: Rows, scan: Scan | None) -> tuple[Mask, list[Notice]]:
        """The rows that a job leaves out. Raises `InputError` unless the spec allows that."""
        return np.zeros(len(rows), dtype=bool), []

    def identical_rows(self, rows: Rows) -> Ints | None:
        """Codes for the inputs, if two equal ones must be copies and cannot be chance."""
        return None

    def find_copies(self, spec: JudgedSpec, rows: Rows, among: Mask, strata: Ints) -> Copies | None:
        """Where inputs can be equal by chance: the rows of `among` that are copies nonetheless."""
        return None

    @abstractmethod
    def choose_features(
        self, spec: JobSpec, rows: Rows, seen: Mask
    ) -> tuple[Sequence[Feature], list[Notice]]:
        """The columns that a new backbone reads, judged by the rows that are `seen`."""

    @abstractmethod
    def fit(self, spec: JobSpec, features: Sequence[Feature], job: JobRows) -> Preprocessor:
        """The preprocessing for a new backbone. It must not learn from test rows."""

    @abstractmethod
    def restore(
        self,
        architecture: Architecture,
        encoder: dict[str, Any] | None,
        formats: Mapping[str, CellFormat],
    ) -> Preprocessor:
        """A stored model's preprocessing, from these parts of its manifest."""

    @abstractmethod
    def check_stored(
        self, architecture: Architecture, encoder: dict[str, Any] | None, limits: Limits
    ) -> Iterator[tuple[str, bool]]:
        """Whether each named part of an uploaded manifest is one that `fit` could have made."""
