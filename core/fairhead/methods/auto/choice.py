"""Step 3 of `auto`: chooses a point on the path from the baseline through the tuned blends."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from fairhead.common.arrays import Floats, Mask
from fairhead.common.errors import InputError
from fairhead.heads.logistic import with_first_class
from fairhead.methods.auto.blend import POWER, Blender, Goal

_SHARPNESS = 3.0
"""Candidates are judged with this many times less blur than they were tuned with."""
_LEAST_ALLOWANCE = 0.008
"""What may be spent where nothing shows that the baseline is over the limit."""
_MOST_OF_LEAD = 0.8, 0.4
"""Guessing closes any gap. These shares of the baseline's lead over it may be given up, by a
candidate that keeps the budget and by any other."""
_NEGLIGIBLE_GAP = 0.02
"""Without a budget, the limit that the evidence is weighed against."""
_HIGHEST_PRICE = 4.0
"""The most points of the objective that are given for a point of the gap."""
_AS_NEAR, _NOISE_FLOORS = 0.01, 2.2
"""If the budget is out of reach, a gap this close to the nearest counts as equally good. So does
one within this many times the gap that is expected when all estimated rates are equal."""
_CLOSE = 0.05
"""If even the nearest is further than this from the budget, AF alone decides."""
_WORTH_OF_MET, _MOST_FOR_MARGIN = 0.25, 0.025
_LEAST_CHANCE_BOUGHT = 0.15
_LEAST_GAIN, _LUCKY_ROWS = 0.003, 2
"""A gain must also exceed this much, plus the worth of this many rows of the rarest class."""
_COST_OF_CHANGE = 0.01
"""Of changing every decision. Between equally good candidates, it favours the baseline."""
_LOGITS_AT_ONCE = 400_000
_MANY_LOGITS = 300_000
"""Of one head. With more, as with many classes, fewer blends are tuned and judged."""


@dataclass(frozen=True)
class Points:
    """What is expected of some points of the path."""

    place: Floats
    """0 is the baseline, 1 the first tuned blend, and so on."""
    objective: Floats
    unfairness: Floats
    chance: Floats
    """That the test rows confirm the budget."""
    changed: Floats
    """The share of the baseline's decisions that it changes, with labels weighted equally."""
    sameness: Floats

    def __add__(self, other: "Points") -> "Points":
        return Points(*(np.r_[getattr(self, f.name), getattr(other, f.name)] for f in fields(self)))

    @property
    def unbeaten(self) -> Mask:
        """Those that no other usable point beats on both counts. The baseline is always usable."""
        usable = (self.sameness < 0.4) | (self.place == 0)
        objective = np.where(usable, self.objective, -np.inf)
        order = np.lexsort((self.place, -objective, self.unfairness))
        best_before = np.maximum.accumulate(np.r_[-np.inf, objective[order]])[:-1]
        return np.asarray((objective[order] > best_before)[np.argsort(order)])


class Choice:
    def __init__(self, blender: Blender) -> None:
        self._blender, trial, belief = blender, blender.trial, blender.belief
        self.mixture = blender.mixture
        self.limit = None if trial.budget is None else -trial.notion.sign * trial.budget
        """The budget, as the largest unfairness."""
        self._can_be_met = trial.ignores_small_cells or not blender.rates.tally.leaves_cells_out
        self._blends = np.zeros((1, blender.mixture.size))
        self._decisions = self._decide(blender.mixture.base[None])
        self.points = self._judge(np.zeros(1))

        self._noise_floor = -np.inf
        if not belief.is_floor:
            self._noise_floor = belief.unfairness(belief.luck[None], belief.errors(belief.unit))[0][
                0
            ]

        p_value = 0.0
        if self.limit is not None or not belief.is_floor:
            p_value = belief.p_value(_NEGLIGIBLE_GAP if self.limit is None else self.limit)
        self.allowance = (
            blender.rates.gains.range * _LEAST_ALLOWANCE / max(p_value, 1e-9) ** (1 / 3)
        )
        """The most of the objective that may be given up. It grows with the evidence of a gap."""
        self.shows_excess = p_value < 0.05

        is_large = blender.mixture.base.size > _MANY_LOGITS
        self._goals = self._goals_for_path()[is_large :: 1 + is_large] if belief.families else []
        steps = 2 if is_large else 4
        if self._goals:
            self._blends = np.r_[self._blends, blender.fit(self._goals)]
            self._add(np.arange(1, steps * len(self._goals) + 1) / steps)
            near = np.arange(1, steps) / steps**2
            self._add(np.add.outer(self.points.place[list({*self._best()})], np.r_[-near, near]))
        self.without_margin, self.best = self._best()
        self.is_given = False
        """Whether the spec has named the point."""

    def take(self, place: float) -> None:
        if place > len(self._goals):
            raise InputError(
                "invalid_value",
                f"This job's frontier ends at the point {len(self._goals)}.",
                field="method.point",
                hint="Take a point from the frontier of a job with the same spec.",
            )
        if place not in self.points.place:
            self._add(np.array([place]))
        self.without_margin = self.best = int(np.argmax(self.points.place == place))
        self.is_given = True

    def _goals_for_path(self) -> list[Goal]:
        if (limit := self.limit) is None:
            return [Goal(price, -1.0) for price in (0.15, 0.3, 0.6, 1.0, 1.3, 2.5)]
        scale = self._blender.rates.gains.range
        goals = [Goal(scale * price, limit) for price in (0.25, 0.6, 1.5, _HIGHEST_PRICE)]
        if self._blender.trial.aim == "confirm" and self._can_earn_met(limit):
            return [*goals, Goal(2 * scale, limit, 0.6), Goal(3 * scale, limit, 1.1)]
        tighter = limit - 0.05 if self._blender.belief.is_floor else limit / 2
        return [*goals, Goal(2 * scale, tighter), Goal(3 * scale, -1.0)]

    def _can_earn_met(self, limit: float) -> bool:
        """Whether the test rows are enough to confirm a model that has no gap at all."""
        belief = self._blender.belief
        chance = belief.chance_of_met(belief.luck[None] + belief.is_floor, belief.unit, limit)[0]
        return self._can_be_met and bool(chance > _LEAST_CHANCE_BOUGHT / 2)

    def blend_at(self, places: Floats) -> Floats:
        knots = np.arange(len(self._blends))
        return np.asarray((1 - np.abs(places[..., None] - knots)).clip(min=0) @ self._blends)

    def settings(self, index: int) -> dict[str, Any]:
        """The point, and the weights of the goals on either side of it, interpolated."""
        weights = [[0.0, 0.0], *([goal.price, goal.margin] for goal in self._goals)]
        place, knots = self.points.place[index], np.arange(len(weights))
        price, margin = (round(float(np.interp(place, knots, w)), 3) for w in np.transpose(weights))
        return {"fairness_weight": price, "budget_weight": margin, "point": float(place)}

    def _add(self, places: Floats) -> None:
        places = np.unique(places[(places > 0) & (places <= len(self._goals))])
        size = max(1, _LOGITS_AT_ONCE // self.mixture.base.size)
        for start in range(0, len(places), size):
            self.points += self._judge(places[start : start + size])

    def _decide(self, logits: Floats) -> Floats:
        if logits.shape[1] > 1:
            return np.asarray(with_first_class(logits).argmax(axis=1))
        return np.asarray(self._blender.rates.at_selection_rate(30 * logits)[:, 0] > 0)

    def _judge(self, places: Floats) -> Points:
        blender, rates, belief = self._blender, self._blender.rates, self._blender.belief
        logits = blender.mixture.held_out(self.blend_at(places))
        reading = rates.read(logits, rates.softness / _SHARPNESS)
        unit, objective = rates.unit_variance(reading), reading.objective
        unfairness, _ = belief.unfairness(reading.values, belief.errors(unit, blender.unseen_rows))
        chance: Floats = np.zeros(len(places))
        if self.limit is not None and self._can_be_met and belief.families:
            chance = belief.chance_of_met(reading.values, unit, self.limit)
        is_changed = self._decide(logits) != self._decisions
        changed = is_changed @ rates.balanced
        if places.any():
            # The blends were tuned on these rows, so a gain counts only well beyond its noise.
            gain = objective - self.points.objective[0]
            error = rates.gains.label_weight * np.sqrt(is_changed @ rates.balanced**2)
            error += _LEAST_GAIN + _LUCKY_ROWS * rates.balanced.max()
            objective = objective - gain.clip(0, error * rates.gains.range)
            objective -= _COST_OF_CHANGE * changed
        return Points(places, objective, unfairness, chance, changed, reading.sameness)

    def _best(self) -> tuple[int, int]:
        """The best point if the budget need only hold on average, and that for the job's aim."""
        points, scale = self.points, self._blender.rates.gains.range
        lost = points.objective[0] - points.objective
        lead = max(points.objective[0] - self._blender.rates.gains.guessing, 0)
        most = np.where(points.unfairness <= (self.limit or -np.inf), *_MOST_OF_LEAD)
        allowed = points.unbeaten & (lost <= np.minimum(self.allowance, most * lead))

        def highest(values: Floats, among: Mask) -> int:
            return int(np.where(among, values, -np.inf).argmax())

        if self.limit is None:
            return (best := highest(points.objective - points.unfairness, allowed)), best
        if not (keeps := allowed & (points.unfairness <= self.limit)).any():
            best = highest(points.objective - scale * points.unfairness, allowed)
            # A tighter budget should not give a far less fair model than a looser one would.
            nearest = points.unfairness[allowed].min()
            reach = max(nearest + _AS_NEAR, _NOISE_FLOORS * self._noise_floor)
            is_close = nearest <= max(self.limit + _CLOSE, _NOISE_FLOORS * self._noise_floor)
            if is_close and points.unfairness[best] > reach:
                price = scale * _HIGHEST_PRICE
                best = highest(points.objective - price * points.unfairness.clip(reach), allowed)
            return best, best
        best = highest(points.objective, keeps)
        if self._blender.trial.aim == "expected":
            return best, best
        chance = points.chance.clip(max=POWER)
        keeps &= points.objective >= points.objective[best] - scale * _MOST_FOR_MARGIN
        surer = highest(points.objective + scale * _WORTH_OF_MET * chance, keeps)
        is_worthwhile = chance[surer] >= _LEAST_CHANCE_BOUGHT
        return best, surer if is_worthwhile else best
