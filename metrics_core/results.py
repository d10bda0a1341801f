"""What a grading returns: plain Python values, never NaN or infinite."""

from dataclasses import dataclass, field, replace
from typing import Self

from metrics_core.decisions import BY_ID_ORDER, Decision, Kind, decide, undecided
from metrics_core.noise import Noise, bonferroni

ClassName = str | int


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval, or the `reason` why there is none."""

    value: float | None = None
    lower: float | None = None
    upper: float | None = None
    reason: str | None = None

    def stretched(self, factor: float) -> Self:
        """With each bound so many times as far from the value."""
        value, lower, upper = self.value, self.lower, self.upper
        if value is None or lower is None or upper is None or factor == 1:
            return self
        return replace(
            self,
            lower=min(lower, value - factor * (value - lower)),
            upper=max(upper, value + factor * (upper - value)),
        )


@dataclass(frozen=True, kw_only=True)
class Difference(Estimate):
    """First arm minus second, in the metric's own units, on the targets that both cover."""

    first: Estimate
    second: Estimate
    higher_is_better: bool
    withheld: str | None  # the guard that forbids judging it
    unguarded: Estimate | None = None  # the plain percentile interval: never judge by it
    ties_shared: Estimate | None = None  # for a list, with tied entities sharing their places
    noise: Noise | None = field(default=None, repr=False)

    def decide(self, margin: float = 0.0, kind: Kind = "superiority") -> Decision:
        def judge(estimate: Estimate) -> Decision:
            return decide(
                estimate.lower,
                estimate.upper,
                margin=margin,
                kind=kind,
                higher_is_better=self.higher_is_better,
            )

        decision = judge(self)
        if self.withheld:
            return undecided(self.withheld)
        # Ids often follow age or a sorted export, so their order can know what the scores do not.
        if decision.outcome == "PASS" and self.ties_shared and judge(self.ties_shared) != decision:
            return undecided(BY_ID_ORDER)
        return decision

    def beats(self, margin: float = 0.0) -> bool:
        """The win test: whether the first arm is shown to be better by more than the margin."""
        return self.decide(margin).outcome == "PASS"

    def is_worse(self, allowing_for: float = 1, margin: float = 0.0) -> bool:
        """Whether the second arm is shown to be better, in one of so many comparisons."""

        def loses(estimate: Estimate) -> bool:
            wide = estimate.stretched(bonferroni(allowing_for))
            is_higher = not self.higher_is_better
            decision = decide(wide.lower, wide.upper, margin=margin, higher_is_better=is_higher)
            return decision.outcome == "PASS"

        return not self.withheld and loses(self) and loses(self.ties_shared or self)

    def stretched(self, factor: float) -> Self:
        if factor == 1:
            return self
        noise = self.noise and replace(
            self.noise,
            below=replace(self.noise.below, allowance=factor),
            above=replace(self.noise.above, allowance=factor),
        )
        shared = self.ties_shared and self.ties_shared.stretched(factor)
        return replace(super().stretched(factor), ties_shared=shared, noise=noise)


@dataclass(frozen=True)
class Support:
    """How much evidence there is. An entity counts by its latest target.

    The first four count rows, less those that weigh 0. The others are set only under weights.
    """

    n_targets: int
    n_positive_targets: int | None
    n_entities: int
    n_positive_entities: int | None
    weighted_entities: float | None = None  # how many the entities stand for
    weighted_positive_entities: float | None = None
    effective_entities: float | None = None  # how many equal ones would tell as much
    effective_positive_entities: float | None = None


@dataclass(frozen=True)
class ListEnd:
    """Where a decision metric's list ends, and what a tie there did to the metric."""

    n_top: float  # Counts are `int`, unless weights have fractions.
    positives: float
    cut_score: float
    above_cut_score: float
    at_cut_score: float
    shared_value: float | None
    id_order_matters: bool

    @property
    def tie_spans_cut(self) -> bool:
        return self.above_cut_score + self.at_cut_score > self.n_top
