"""What a metric is measured on: a scope of targets, and one arm's view of that scope."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, replace
from functools import cached_property
from operator import neg
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metrics_core.arms import ArmScores, ScoredArm
from metrics_core.arrays import (
    ONE_EACH,
    Codes,
    Copies,
    Finds,
    Flags,
    Floats,
    Integers,
    count,
    lazy,
    run_ends,
    take,
)
from metrics_core.ranking import Places
from metrics_core.results import ClassName, Support
from metrics_core.tails import effective_count, large_one, openness
from metrics_core.tallies import Rows, Tally
from metrics_core.targets import Targets

_ROUNDING = 1e-14  # so that no list ends in a sliver of an entity


@dataclass(frozen=True)
class Stakes:
    """How much one more entity could matter at the top of a ranking."""

    hit: float = 1.0  # what a large one finds
    miss: float = 0.0  # the places that a typical one takes up in vain
    open_tail: float = 0.0  # from 0 to 1: whether the sample may lack far larger ones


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
    def ends_every_row(self) -> Flags:
        """In place of the ends of ties, for a ranking of entities whose ids break them."""
        return np.ones(count(self.latest), dtype=np.bool_)

    @cached_property
    def support(self) -> Support:
        knows_latest = self.targets.knows_latest
        support = Support(
            n_targets=count(self.covered),
            n_positive_targets=count(self.covered & self.positive) if self.is_binary else None,
            n_entities=self.targets.count_entities(self.latest if knows_latest else self.covered),
            n_positive_entities=(
                count(self.latest & self.positive) if self.is_binary and knows_latest else None
            ),
        )
        if self.targets.copies is None:
            return support
        copies = self.mean_copies(self.latest if knows_latest else self.covered)
        support = replace(
            support,
            weighted_entities=self.n_ranked if knows_latest else float(copies.sum()),
            effective_entities=effective_count(copies),
        )
        if support.n_positive_entities is None:
            return support
        return replace(
            support,
            weighted_positive_entities=self.findable,
            effective_positive_entities=effective_count(
                self.mean_copies(self.latest & self.positive)
            ),
        )

    @cached_property
    def n_copies(self) -> float:
        """How many the covered targets stand for."""
        return self.targets.total(self.covered)

    @cached_property
    def n_ranked(self) -> float:
        """How many entities a list is drawn from."""
        return self.targets.total(self.latest)

    def mean_copies(self, rows: Flags) -> Floats:
        """The weight of each entity that has any of these rows."""
        n_rows = self.targets.sum_by_entity(rows)
        return self.by_entity(rows)[n_rows > 0] / n_rows[n_rows > 0]

    def total_of(self, amounts: Floats | Flags) -> Tally:
        """Tallies an amount per target, over the covered ones."""
        by_entity = self.by_entity(amounts)
        return lambda block: block.weighted_sum(by_entity)

    def by_entity(self, amounts: Floats | Flags) -> Floats:
        """Each entity's total, over all the copies of its covered targets."""
        targets = self.targets
        covered = amounts if self.covered.all() else np.where(self.covered, amounts, 0.0)
        return targets.sum_by_entity(targets.weighted(covered))

    def counts_of(self, rows: Flags, group: NDArray[Any], n_groups: int) -> Tally:
        """Tallies how many of `rows` fall in each group."""
        entity, codes = take(self.targets.entity, rows), take(group, rows).astype(np.uint32)
        copies = self.targets.copies_at(rows)
        return lambda block: block.weighted_counts(entity, copies, codes, n_groups)

    @cached_property
    def target_count(self) -> Tally:
        targets = self.targets
        if self.is_binary and targets.copies is None and targets.n_latest == targets.size:
            totals = self.latest_totals  # which lists need anyway
            return lambda block: block.tally(totals)[0]
        return self.total_of(self.covered)

    @cached_property
    def class_totals(self) -> Tally:
        """Tallies the negative targets, then the positive."""
        return self.counts_of(self.covered, self.positive, 2)

    @cached_property
    def latest_totals(self) -> Tally:
        """Tallies the entities by their latest targets, then their positives or amounts."""
        entity, copies = take(self.targets.entity, self.latest), self.targets.copies_at(self.latest)
        finds, ends = as_finds(take(self.positive, self.latest), copies), np.array([len(entity)])
        return lambda block: block.run_totals(Rows(entity, copies, finds), ends)[:, 0]

    @cached_property
    def findable(self) -> float:
        """All that lists can find: the positives, or the amounts."""
        if self.is_binary:
            return self.targets.total(self.latest & self.positive)
        return float(self.targets.weighted(self.targets.outcome)[self.latest].sum())

    @cached_property
    def list_stakes(self) -> Stakes:
        if not self.is_binary:
            return replace(self._stakes(self.latest, self.positive), open_tail=1.0)
        return Stakes() if self.targets.copies is None else self._stakes(self.latest, self.positive)

    @cached_property
    def value_stakes(self) -> Stakes:
        assert self.targets.values is not None
        return self._stakes(self.latest, self.targets.values)

    @cached_property
    def target_stakes(self) -> Stakes:
        return self._stakes(self.covered, self.positive)

    def _stakes(self, rows: Flags, finds: Flags | Floats) -> Stakes:
        weighted, present = self.targets.weighted, self.targets.sum_by_entity(rows) > 0
        in_vain = rows & ~self.positive if self.is_binary else rows
        misses = self.by_entity(in_vain)
        return Stakes(
            hit=large_one(self.by_entity(rows * finds)[present]),
            miss=float(np.average(misses, weights=misses)) if misses.any() else 0.0,
            open_tail=max(openness(1.0 * weighted(each)) for each in (rows * finds, in_vain)),
        )

    @cached_property
    def by_outcome(self) -> "View":
        """The view of an arm that knows every amount."""
        return View(ScoredArm(self.covered, {None: ArmScores(self.targets.outcome)}), self)

    @cached_property
    def deviations(self) -> Floats:
        """Outcomes less their median, so that a variance is not lost beside a large mean."""
        outcome: Floats = self.targets.outcome
        return outcome - np.quantile(outcome[self.covered], 0.5, method="lower")

    @cached_property
    def deviation_totals(self) -> tuple[Tally, Tally]:
        return self.total_of(self.deviations), self.total_of(self.deviations**2)


def as_finds(outcomes: Flags | Floats, copies: Copies) -> Finds:
    if copies is not ONE_EACH:
        return np.multiply(outcomes, copies, dtype=np.float64)
    return outcomes.astype(np.int32) if outcomes.dtype == np.bool_ else outcomes.astype(np.float64)


@dataclass(eq=False)
class Ranking:
    """Rows from the highest score down, ties in entity id order."""

    entity: Codes
    positive: Flags
    scores: Floats
    copies: Copies

    def __len__(self) -> int:
        return len(self.entity)

    @lazy
    def ends_tie(self) -> Flags:
        return run_ends(self.scores)

    @lazy
    def finds(self) -> Finds:
        return as_finds(self.positive, self.copies)

    @property
    def rows(self) -> Rows:
        return Rows(self.entity, self.copies, self.finds)

    @property
    def sizes(self) -> Floats:
        """The copies of each row, even if it is one each."""
        return (
            np.broadcast_to(1.0, len(self))
            if self.copies is ONE_EACH
            else np.asarray(self.copies, float)
        )

    def weighted(self, amounts: Floats) -> Floats:
        """An amount for each row, made into one for all its copies."""
        return amounts if self.copies is ONE_EACH else amounts * self.copies

    @lazy
    def places(self) -> Places:
        if self.copies is ONE_EACH:
            return Places(len(self))
        return Places(len(self), np.concatenate([[0.0], np.cumsum(self.copies)]))

    def top(self, n_top: float) -> "Ranking":
        """The rows on a list of this length. It may end among the copies of the last."""
        if self.copies is ONE_EACH:
            return self.part(slice(int(n_top)))
        top = self.part(slice(self.places.rows_within(n_top * (1 - _ROUNDING))))
        return replace(
            top, copies=np.minimum(top.copies, n_top - self.places.ahead_of(slice(len(top))))
        )

    def part(self, rows: slice | Flags) -> "Ranking":
        copies = ONE_EACH if self.copies is ONE_EACH else self.copies[rows]
        return Ranking(self.entity[rows], self.positive[rows], self.scores[rows], copies)

    def tie_at(self, n_top: float) -> slice:
        """The rows that have the score at which a list of this length ends."""
        return self.tie_of(self.top(n_top).scores[-1])

    def tie_of(self, score: float) -> slice:
        return slice(
            *(bisect(self.scores, -score, key=neg) for bisect in (bisect_left, bisect_right))
        )


@dataclass(eq=False)
class View:
    """One arm on one scope."""

    arm: ScoredArm
    scope: TargetScope
    lorenz: Tally | None = None  # kept, so that all arms share the perfect ranking's

    @property
    def has_scores(self) -> bool:
        return self.scope.of_class in self.arm.scores

    @property
    def scores(self) -> ArmScores:
        return self.arm.scores[self.scope.of_class]

    def agrees_with(self, other: "View") -> bool:
        """Whether the two arms say the very same about every target of the scope."""
        return bool(take(self._output == other._output, self.scope.covered).all())

    @property
    def _output(self) -> Floats | Integers:
        return self.scores.values if self.arm.predicted is None else self.arm.predicted

    def rank(self, rows: Flags, *, positive: Flags | Floats | None = None) -> Ranking:
        if positive is None:
            positive = self.scope.positive
        targets, (order, scores) = self.scope.targets, self.scores.descending
        if not rows.all():
            kept = take(rows, order)
            order, scores = order[kept], scores[kept]
        entity = order if targets.n_entities == targets.size else take(targets.entity, order)
        return Ranking(entity, take(positive, order), scores, targets.copies_at(order))

    @lazy
    def ranked_targets(self) -> Ranking:
        return self.rank(self.scope.covered)

    @lazy
    def ranked_entities(self) -> Ranking:
        targets = self.scope.targets
        if targets.n_latest == targets.size:
            return self.ranked_targets
        return self.rank(self.scope.latest)

    @lazy
    def ranked_values(self) -> Ranking:
        """The entities, each with its own value in place of being positive."""
        return self.rank(self.scope.latest, positive=self.scope.targets.values)
