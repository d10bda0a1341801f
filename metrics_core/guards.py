"""The paired difference of two arms, with the guards against a false win.

A percentile interval knows only what the sample shows. The widenings make room for what a small or
skewed sample is likely to have missed. They are tuned with `python -m benchmarks.false_pass`.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from metrics_core.arrays import Floats
from metrics_core.evidence import Evidence
from metrics_core.intervals import Spread, finite_estimate
from metrics_core.measures.measure import (
    CutMeasure,
    ListMeasure,
    LorenzMeasure,
    LossMeasure,
    Measure,
)
from metrics_core.noise import TAIL, Z_95, BoundReach, Noise
from metrics_core.resampling import Resampler
from metrics_core.results import Estimate

MIN_ENTITIES = 30
# A bound read from B resamples leaves out 2.5% + 0.95 / (B + 1) on average: 3% at this floor.
MIN_RESAMPLES = 200

_SKEW = 1.5  # times the third moment over the second; a BCa interval comes to about 1.3
_UNSEEN_MISSES = 3.4  # a sample shows none of this many expected misses 3.3% of the time
_UNSEEN_AMOUNTS = 10  # as many misses, each about three times a large amount that the sample has
_AMOUNTS_GROW = 0.35  # the power of the entities by which a large amount rises in log-normal spend
_UNSEEN_HEAVY = 1.5  # heavier entities than the sample has, and the arm is wrong about them all
_FAR_APART, _FURTHEST = 0.3, 0.45  # two arms' places for the largest amounts, as shares of all
_OPTIMISM = 4.5  # the sample flatters a cut that it picks, and a resample does so once more
_STRETCH, _HEAVY_STRETCH = 7, 23  # divided by the effective entities
_BELL_KURTOSIS, _WILD_KURTOSIS = 3, 5  # a lucky sample of very wild errors can show as little as 5
_WORST_ENTITIES = 10
_SHARE_OF_WORST = 0.7  # a loss has further to go than a rank, and seldom goes all the way
_SHARED_ERROR = 0.4  # how much of the allowance is left when the other arm errs just as far


@dataclass(frozen=True)
class GuardedPair:
    first: Measure
    second: Measure
    evidence: Evidence
    resampler: Resampler
    higher_is_better: bool
    same_scores: bool

    @cached_property
    def spread(self) -> Spread:
        first, second = self.first.draws(self.resampler), self.second.draws(self.resampler)
        with np.errstate(over="ignore", invalid="ignore"):
            return Spread.of(first - second)

    def widened(self) -> Estimate:
        spread, span = self.spread, self.first.span
        below, above = self._reaches
        lower, upper = spread.median - below.at(), spread.median + above.at()
        return finite_estimate(spread.value, max(lower, -span), min(upper, span))

    def noise(self, n_entities: int, *, list_is_fixed: bool) -> Noise:
        first = self.first
        return Noise(
            *self._reaches,
            standard_error=(self.spread.upper - self.spread.lower) / (2 * Z_95),
            n_entities=n_entities,
            support=self.evidence.smallest_class / MIN_ENTITIES,
            fixed_list=first.length if list_is_fixed and isinstance(first, ListMeasure) else None,
        )

    @cached_property
    def _reaches(self) -> tuple[BoundReach, BoundReach]:
        spread, evidence = self.spread, self.evidence
        stretch = (_STRETCH + _HEAVY_STRETCH * evidence.heaviness) / evidence.effective_entities
        open_tail = self.first.open_tail if isinstance(self.first, CutMeasure) else 0.0
        is_open = evidence.heavy_share + evidence.whale_share > 0
        growth = max(_AMOUNTS_GROW * max(open_tail, is_open), evidence.heaviness / 2)
        # The arm whose bad luck would move the difference down, and the one that would move it up.
        down, up = (self.first, self.second) if self.higher_is_better else (self.second, self.first)

        def reach(seen: float, skew: float, at_risk: Measure, other: Measure) -> BoundReach:
            return BoundReach(
                seen,
                _SKEW * min(max(skew, 0.0), seen),
                *self._unseen_misses(at_risk, seen),
                losses=self._unseen_losses(at_risk, other) + self._optimism(at_risk, other),
                stretch=stretch,
                tail_growth=growth,
            )

        return (
            reach(spread.median - spread.lower, -spread.skew, down, up),
            reach(spread.upper - spread.median, spread.skew, up, down),
        )

    def reason_to_withhold(self, min_coverage: float) -> str | None:
        """The first guard that forbids judging, with causes ahead of their effects."""
        if self.evidence.coverage < min_coverage:
            return "low_coverage"
        if isinstance(self.first, ListMeasure) and self.first.holds_everyone:
            return "list_covers_everyone"
        if self.resampler.resamples < MIN_RESAMPLES:
            return "too_few_resamples"
        if self.evidence.smallest_class < MIN_ENTITIES or self.spread.undefined_share > TAIL:
            return "insufficient_support"
        return None

    def _unseen_misses(self, arm: Measure, seen: float) -> tuple[float, float]:
        """What a few more misses would cost a lucky arm, and what resampling allows for already.

        So this matters only when two lists barely differ, or an arm looks nearly flawless.
        """
        if isinstance(arm, LossMeasure) or self.same_scores:
            return 0.0, 0.0
        if isinstance(arm, CutMeasure):
            misses = arm.open_tail * _UNSEEN_AMOUNTS + (1 - arm.open_tail) * _UNSEEN_MISSES
            return misses * arm.one_hit, seen / 2
        own = arm.spread(self.resampler)
        in_class = arm.averaged_classes * max(self.evidence.smallest_class, 1)
        return _UNSEEN_MISSES * ((own.value - arm.worst) / in_class), 2 * (own.median - own.lower)

    def _optimism(self, arm: Measure, other: Measure) -> float:
        """What the arm gains over the other from having more cuts to pick the best of."""
        if not (isinstance(arm, CutMeasure) and arm.picks_its_cut):
            return 0.0
        lead = arm.draws(self.resampler) - other.draws(self.resampler)
        return _OPTIMISM * max(float(lead[1:].mean() - lead[0]), 0.0)

    def _unseen_losses(self, arm: Measure, other: Measure) -> float:
        """What it would cost the arm to meet the large losses that the sample may lack."""
        if self.same_scores:
            return 0.0
        if isinstance(arm, CutMeasure):
            return arm.open_tail * arm.one_hit
        heavy = _UNSEEN_HEAVY * self.evidence.heavy_share
        if isinstance(arm, LorenzMeasure) and isinstance(other, LorenzMeasure):
            # Arms that agree about the largest amounts here are likely to about larger ones.
            gaps = np.sort(arm.places_of_largest - other.places_of_largest)
            apart = min(math.sqrt(np.mean(gaps**2)), _FURTHEST) / _FAR_APART
            heavy += _UNSEEN_HEAVY * self.evidence.whale_share * apart
        if not (isinstance(arm, LossMeasure) and isinstance(other, LossMeasure)):
            return heavy * (arm.spread(self.resampler).value - arm.worst) / arm.averaged_classes
        excess = arm.by_entity() - other.by_entity()
        loss, *others = map(self.resampler.observed, arm.tallies)
        loss = np.maximum(loss, self.resampler.observed(other.tallies[0]))
        with np.errstate(over="ignore", invalid="ignore"):
            unseen = max(excess.max(), -excess.min()) + _loss_in_wild_tail(arm, excess)
            unseen += heavy * _SHARE_OF_WORST * arm.worst + arm.unseen_loss
            cost = arm.formula(loss + unseen, *others) - arm.formula(loss, *others)
        return abs(float(cost[0]))


def _loss_in_wild_tail(arm: LossMeasure, excess: Floats) -> float:
    """For an arm with heavy-tailed errors, its worst excesses over the other arm, once more.

    Several of them tell the size of the tail more steadily than the largest alone.
    """
    wildness = (arm.error_kurtosis - _BELL_KURTOSIS) / (_WILD_KURTOSIS - _BELL_KURTOSIS)
    if wildness <= 0:
        return 0.0
    first_of_worst = max(len(excess) - _WORST_ENTITIES, 0)
    worst = np.sort(np.partition(excess, first_of_worst)[first_of_worst:]).clip(min=0)
    unshared = worst[-1] / arm.by_entity().max()
    weight = min(wildness, 1) * (_SHARED_ERROR + (1 - _SHARED_ERROR) * unshared)
    return float(weight * worst.sum())
