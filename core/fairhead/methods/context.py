"""What a method works with: a job's rows, its pretrained backbone and their features."""

import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor

from fairhead.backbones.base import Backbone, UnseenFeatures
from fairhead.common.arrays import Floats, Ints, Mask
from fairhead.common.cache import digest, writing
from fairhead.common.errors import Notice
from fairhead.common.population import Objective, Part, Population
from fairhead.common.progress import History, ProgressReporter
from fairhead.common.sampling import mean_weights, weights_among
from fairhead.heads.baseline import Baseline, PlainFit, fit_plain, fit_scale
from fairhead.heads.linear import Head
from fairhead.metrics.thresholds import shift_to_point
from fairhead.notions import Notion
from fairhead.notions.base import Aim
from fairhead.notions.cells import Cells, Constraint
from fairhead.training.runtime import Runtime
from fairhead.training.trainer import Trainer

T = TypeVar("T")

_LARGEST_TILT = 3.0
"""In log odds. With more lopsided class weights, the light class would hardly shape the fit."""
_HASHED_ROWS = 256


@dataclass(frozen=True)
class Classifier:
    head: Head
    backbone: Backbone | None = None
    """Set by a method that has trained the backbone too."""
    history: History = field(default_factory=list)

    def shifted(self, shift: Floats) -> "Classifier":
        return replace(self, head=self.head.shifted(shift))


@dataclass(frozen=True)
class FitContext:
    population: Population
    objective: Objective
    trainer: Trainer
    backbone: Backbone
    saw_train_rows: bool
    """Whether the backbone was trained on the train rows, and not on the validation rows."""
    features: Floats
    """Of every row, as the downloaded backbone gives them."""
    movable_inputs: Mask | None = None
    """Which of a table's encoded inputs are quantities, and not sensitive."""
    unseen: UnseenFeatures | None = None
    margin_count: int = 0
    """How many of the first features are a booster's margins, which a new head only adds to."""

    @property
    def fit_features(self) -> Floats:
        """Those that heads are fitted and chosen on."""
        return self.features if self.unseen is None else self.unseen.features

    @property
    def runtime(self) -> Runtime:
        return self.trainer.runtime

    @cached_property
    def constraint(self) -> Constraint:
        population = self.population
        weights = mean_weights(population, population.rows_in(Part.TRAIN, Part.VALIDATION))
        grouping, outcomes = population.grouping, (population.positive, population.favourable)
        return Constraint(
            grouping.constrained, *outcomes, weights, grouping.members, grouping.families
        )

    @cached_property
    def class_shares(self) -> Floats:
        """How much each class counts in a loss. They bring a fit near the operating point."""
        if not self.population.has_operating_point:
            return self.objective_shares
        if self.population.error_costs is None:
            tilt = np.log(self.objective_shares) + self.shift(Classifier(self._plain_fit.head))
        else:
            tilt = np.log(self.label_shares * self.population.error_costs)
        return np.asarray(softmax([0, np.diff(tilt)[0].clip(-_LARGEST_TILT, _LARGEST_TILT)]))

    @cached_property
    def objective_shares(self) -> Floats:
        """How much each class's recall counts in accuracy, or else in balanced accuracy."""
        shares = self.label_shares
        return shares if self.objective == "accuracy" else np.full_like(shares, 1 / len(shares))

    @cached_property
    def label_shares(self) -> Floats:
        rows = self.population.rows_in(Part.TRAIN, Part.VALIDATION)
        return self._class_totals(rows, weights_among(self.population, rows)) / len(rows)

    @cached_property
    def baseline(self) -> Baseline:
        plain = self._plain_fit
        shift = self.shift(Classifier(plain.head))
        return Baseline(plain.head.shifted(shift), plain.train_only.shifted(shift))

    @cached_property
    def _plain_fit(self) -> Baseline:
        if not (count := self.margin_count):
            return self.logistic_fit.baseline
        rows, weights, class_weights = self._baseline_rows()
        features, labels = self.fit_features[rows], self.population.labels[rows]
        scale, shifts, _ = fit_scale(features[:, :count], labels, weights * class_weights[labels])
        head = Head(scale * np.eye(count, features.shape[1]), shifts)
        return Baseline(head, head)

    @cached_property
    def logistic_fit(self) -> PlainFit:
        """A network's baseline, before its threshold is moved to the operating point."""

        def fit(context: FitContext) -> dict[str, Floats]:
            rows, *weights = self._baseline_rows()
            labels, parts = self.population.labels[rows], self.population.parts[rows]
            features, is_train = context.features_of(rows), parts == Part.TRAIN
            return fit_plain(features, labels, weights[0], weights[1], is_train).to_arrays()

        return PlainFit.from_arrays(self.cached("baseline", lambda: self.with_room(fit)))

    def with_room(self, fit_heads: Callable[["FitContext"], T]) -> T:
        """Fits heads on the job's device or, if that runs out of memory, on the CPU."""
        try:
            return fit_heads(self)
        except torch.OutOfMemoryError:
            if not self.runtime.is_gpu:
                raise
        # Out here, because the error holds on to the failed fit's tensors.
        message = "The GPU had no room for all rows' features, so heads were fitted on the CPU."
        self.trainer.warnings.append(Notice("heads_on_cpu", message))
        on_cpu = replace(self, trainer=replace(self.trainer, runtime=Runtime(torch.device("cpu"))))
        # With what is cached so far, so that both have the same baseline.
        vars(on_cpu).update(vars(self) | vars(on_cpu))
        return fit_heads(on_cpu)

    def _baseline_rows(self) -> tuple[Ints, Floats, Floats]:
        """The rows, their weights, and the classes' weights."""
        rows = self.population.rows_in(Part.TRAIN, Part.VALIDATION)
        weights = weights_among(self.population, rows)
        return rows, weights, self.class_weights(rows, weights, self.objective_shares)

    def cached(
        self, name: str, compute: Callable[[], Mapping[str, Any]], *ingredients: object
    ) -> dict[str, Any]:
        """Arrays that follow from the known rows' features, labels and weights, and from these."""
        path = self.trainer.cache.path(f"{name}.npz", self._fingerprint, *ingredients)
        if not path.exists():
            arrays = compute()
            with writing(path) as draft:
                np.savez(draft, **arrays)
        with np.load(path) as stored:
            return dict(stored)

    @cached_property
    def _fingerprint(self) -> str:
        rows, *weights = self._baseline_rows()
        # SHA-256 of all the features would take as long as a fit that it saves.
        blocks = np.array_split(rows, 1 + len(rows) // _HASHED_ROWS)
        sums = [zlib.crc32(self.fit_features[block].tobytes()) for block in blocks]
        known = self.population.labels[rows], self.population.parts[rows]
        return digest(sums, *known, *weights, self.runtime.device.type)

    def _threshold_rows(self, classifier: Classifier) -> Ints:
        """The train and validation rows whose scores are spread like those of new rows."""
        known = self.population.rows_in(Part.TRAIN, Part.VALIDATION)
        if self.unseen is not None:
            return known[self.unseen.trust[known] > 0]
        saw_train_rows = self.saw_train_rows or bool(classifier.history)
        return self.population.rows_in(Part.VALIDATION) if saw_train_rows else known

    def shift(self, classifier: Classifier, places: Sequence[int] = (0, 1)) -> Floats:
        """What to add to each class's logit to put the threshold at the operating point.

        `places` finds the job's classes among the outputs of a stored model.
        """
        if not self.population.has_operating_point:
            return np.zeros(len(self.population.classes))
        rows = self._threshold_rows(classifier)
        logits = self.logits(classifier, rows)[:, places]
        if self.unseen is not None:
            weight = classifier.head.weight[np.ix_(places, places)]
            logits += (self.unseen.features[rows] - self.features[rows]) @ weight.T
        return shift_to_point(self.population, rows, logits)

    def class_weights(self, rows: Ints, weights: Floats, shares: Floats | None = None) -> Floats:
        """Factors on the rows' `weights` that give each class its share, by default of the loss."""
        shares = self.class_shares if shares is None else shares
        totals, wanted = self._class_totals(rows, weights), shares * len(rows)
        return np.divide(wanted, totals, out=np.zeros(len(totals)), where=totals > 0)

    def features_of(self, rows: Ints) -> Tensor:
        return torch.from_numpy(np.asarray(self.fit_features[rows], np.float32)).to(
            self.runtime.device
        )

    def labels_of(self, rows: Ints) -> Tensor:
        return self.runtime.tensor(self.population.labels[rows], torch.long)

    def cells_of(self, rows: Ints, weights: Floats) -> Cells:
        groups = self.runtime.tensor(self.population.grouping.codes[rows], torch.long)
        by_row = self.runtime.tensor(weights, torch.float32)
        return Cells(groups, self.labels_of(rows), self.constraint, weights=by_row)

    def backbone_of(self, classifier: Classifier) -> Backbone:
        return self.backbone if classifier.backbone is None else classifier.backbone

    def embed(self, classifier: Classifier, rows: Ints) -> Iterator[Floats]:
        """The features under the classifier's head, batch by batch."""
        inputs, backbone = self.trainer.inputs, self.backbone_of(classifier)
        for batch in inputs.batches(rows):
            if backbone is self.backbone:
                yield self.features[batch]
            else:
                yield backbone.embed_after(self.backbone, self.features[batch], inputs.read(batch))

    def logits(
        self, classifier: Classifier, rows: Ints, progress: ProgressReporter | None = None
    ) -> Floats:
        pieces, done = [], 0
        for features in self.embed(classifier, rows):
            pieces.append(classifier.head.logits(features))
            done += len(features)
            if progress:
                progress(done / len(rows))
        return np.concatenate(pieces)

    def _class_totals(self, rows: Ints, weights: Floats) -> Floats:
        totals = np.bincount(self.population.labels[rows], weights, len(self.population.classes))
        return totals.astype(np.float64)


@dataclass(frozen=True)
class Trial:
    """One run of one method."""

    context: FitContext
    notion: Notion
    budget: float | None
    seed: int
    progress: ProgressReporter = field(default_factory=ProgressReporter)
    needs_held_out: bool = True
    """Whether a frontier and held-out logits are wanted, beyond what choosing takes."""
    aim: Aim = "confirm"
    ignores_small_cells: bool = False
    """Whether the verdict can be `met` although cells were left out."""

    def with_room(self, fit_heads: Callable[["Trial"], T]) -> T:
        """As `FitContext.with_room`."""
        return self.context.with_room(lambda context: fit_heads(replace(self, context=context)))


@dataclass(frozen=True)
class Fitted:
    classifier: Classifier
    rows: Ints
    """Those that the classifier was fitted on."""
    settings: dict[str, Any]
    """What the search chose."""
    frontier: list[dict[str, Any]] = field(default_factory=list)
    held_out: tuple[Ints, Floats] | None = None
    """The rows that the winner was scored on, and its logits there before any refit."""
    warnings: tuple[Notice, ...] = ()
    aim: dict[str, Any] | None = None
    """What the method expects of its budget, as the report's section of that name."""
