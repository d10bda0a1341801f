"""What a metric is measured on: a scope of targets, and one arm's view of that scope."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from metrics_core.arms import ArmScores, ScoredArm
from metrics_core.arrays import Codes, Finds, Flags, Floats, Integers, count, run_ends
from metrics_core.kernels import run_totals, weighted_counts, weighted_sum
from metrics_core.resampling import Tally
from metrics_core.results import ClassName, Support
from metrics_core.targets import Targets

_LARGE_AMOUNT = 5  # the fifth largest tells the size of a tail more steadily than the largest


@dataclass(eq=False)
class TargetScope:
    """Some of the targets, with what every arm that is measured on them has in common."""

    targets: Targets
    covered: Flags
    of_class: ClassName | None  # set when one class is measured against the rest

    @property
    def is_binary(self) -> bool:
        return self.targets.task == "binary" or self.of_class is not None

    @cached_property
    def positive(self) -> Flags:
        """In a regression, the amounts."""
        if self.of_class is None:
            return self.targets.outcome
        is_class: Flags = self.targets.outcome == self.targets.classes.index(self.of_class)
        return is_class

    @cached_property
    def latest(self) -> Flags:
        """The covered rows that are their entity's latest. An earlier one never stands in."""
        return self.covered & self.targets.is_latest

    @cached_property
    def targets_by_entity(self) -> Floats:
        return self.targets.sum_by_entity(self.covered)

    @cached_property
    def support(self) -> Support:
        knows_latest = self.targets.knows_latest
        return Support(
            n_targets=count(self.covered),
            n_positive_targets=count(self.covered & self.positive) if self.is_binary else None,
            n_entities=count(self.latest if knows_latest else self.targets_by_entity > 0),
            n_positive_entities=(
                count(self.latest & self.positive) if self.is_binary and knows_latest else None
            ),
        )

    def total_of(self, amounts: Floats) -> Tally:
        """Tallies an amount per target, over the covered ones."""
        by_entity = self.by_entity(amounts)
        return lambda block: weighted_sum(block.weights, by_entity)

    def by_entity(self, amounts: Floats) -> Floats:
        return self.targets.sum_by_entity(np.where(self.covered, amounts, 0.0))

    def counts_of(self, rows: Flags, group: Integers | Flags, n_groups: int) -> Tally:
        """Tallies how many of `rows` fall in each group."""
        entity, codes = self.targets.entity[rows], group[rows].astype(np.uint32)
        return lambda block: weighted_counts(block.weights, entity, codes, n_groups)

    @cached_property
    def target_count(self) -> Tally:
        return self.total_of(np.ones(self.targets.size))

    @cached_property
    def latest_totals(self) -> Tally:
        """Tallies the entities by their latest targets, then their positives or amounts."""
        entity, finds = self.targets.entity[self.latest], _as_finds(self.positive[self.latest])
        ends = np.array([len(entity)])
        return lambda block: run_totals(block.weights, entity, finds, ends)[:, 0]

    @cached_property
    def findable(self) -> float:
        """All that lists can find: the positives, or the amounts."""
        if self.is_binary:
            return self.support.n_positive_entities or 0
        return float(self.targets.outcome[self.latest].sum())

    @cached_property
    def one_hit(self) -> float:
        """One positive, or one large amount."""
        if self.is_binary:
            return 1.0
        amounts = self.targets.outcome[self.latest]
        place = max(len(amounts) - _LARGE_AMOUNT, 0)
        return float(np.partition(amounts, place)[place])

    @cached_property
    def deviations(self) -> Floats:
        """Outcomes less their median, so that a variance is not lost beside a large mean."""
        outcome: Floats = self.targets.outcome
        return outcome - np.quantile(outcome[self.covered], 0.5, method="lower")

    @cached_property
    def deviation_totals(self) -> tuple[Tally, Tally]:
        return self.total_of(self.deviations), self.total_of(self.deviations**2)


def _as_finds(outcomes: Flags | Floats) -> Finds:
    return outcomes.astype(np.int32) if outcomes.dtype == np.bool_ else outcomes.astype(np.float64)


@dataclass(eq=False)
class Ranking:
    """Rows from the highest score down, ties in entity id order."""

    entity: Codes
    positive: Flags
    scores: Floats

    def __len__(self) -> int:
        return len(self.entity)

    @cached_property
    def ends_tie(self) -> Flags:
        return run_ends(self.scores)

    @cached_property
    def finds(self) -> Finds:
        return _as_finds(self.positive)


@dataclass(eq=False)
class View:
    """One arm on one scope."""

    arm: ScoredArm
    scope: TargetScope

    @property
    def has_scores(self) -> bool:
        return self.scope.of_class in self.arm.scores

    @property
    def scores(self) -> ArmScores:
        return self.arm.scores[self.scope.of_class]

    def agrees_with(self, other: "View") -> bool:
        """Whether the two arms say the very same about every target of the scope."""
        return bool((self._output == other._output)[self.scope.covered].all())

    @property
    def _output(self) -> Floats | Integers:
        return self.scores.values if self.arm.predicted is None else self.arm.predicted

    def rank(self, rows: Flags, *, positive: Flags | None = None) -> Ranking:
        if positive is None:
            positive = self.scope.positive
        order = self.scores.order
        if not rows.all():
            order = order[rows[order]]
        entity = self.scope.targets.entity[order]
        return Ranking(entity, positive[order], self.scores.values[order])

    @cached_property
    def ranked_targets(self) -> Ranking:
        return self.rank(self.scope.covered)

    @cached_property
    def ranked_entities(self) -> Ranking:
        targets = self.scope.targets
        if targets.n_latest == targets.size:
            return self.ranked_targets
        return self.rank(self.scope.latest)
