"""Decision metrics: rates of the list at the top of the ranked entities. Ties break by id.

A list *finds* its positives or, in a regression, its entities' amounts.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from metrics_core.arrays import Flags, Floats, Integers, count, divide
from metrics_core.banding import BandingPolicy
from metrics_core.handicaps import yes_of_a_list
from metrics_core.kernels import top_sums
from metrics_core.measures.measure import ListMeasure, Measure, Undefined, could_overflow
from metrics_core.money import ValueModel
from metrics_core.noise import Z_95
from metrics_core.registry import NOT_A_LIST, ListSize, TopList
from metrics_core.resampling import Tally, WeightBlock
from metrics_core.results import ListEnd
from metrics_core.scopes import Ranking, TargetScope, View


@dataclass(frozen=True)
class ListTerms:
    """How long lists are, and what they are worth."""

    policy: BandingPolicy
    value_model: ValueModel | None = None

    def length(self, scope: TargetScope, size: ListSize) -> int:
        n_covered, n_entities = scope.support.n_entities, scope.targets.n_latest
        return self.policy.n_top(size, n_covered=n_covered, n_entities=n_entities)


class Lists:
    """Lists of several lengths, all found in one pass down a view's ranking."""

    def __init__(self, view: View, sizes: Collection[ListSize], terms: ListTerms) -> None:
        self._scope, self._ranking, self._terms = view.scope, view.ranked_entities, terms
        self._lengths = sorted({terms.length(view.scope, size) for size in sizes})
        self.has_ties = not self._ranking.ends_tie.all()

    @cached_property
    def by_id(self) -> Tally:
        return self._found(ends_group=np.ones(len(self._ranking), dtype=np.bool_))

    @cached_property
    def ties_shared(self) -> Tally:
        return self._found(ends_group=self._ranking.ends_tie)

    def read(self, n_top: int, found: Floats, totals: Floats) -> tuple[Floats, Floats]:
        """What the list of this length finds in each resample, and its places there."""
        places = _places(n_top, len(self._ranking), totals[0].astype(np.int64))
        return found[self._lengths.index(n_top)], places.astype(np.float64)

    def measure(self, top: TopList) -> ListMeasure | Undefined:
        scope = self._scope
        if reason := _why_undefined(top, scope):
            return Undefined(reason)
        n_top = self._terms.length(scope, top.size)
        rate = _Rate(top, n_top, scope, self._terms.value_model)
        in_id_order = ListMeasure(
            (self.by_id, scope.latest_totals),
            lambda found, totals: rate.of(*self.read(n_top, found, totals), *totals),
            span=rate.span,
            length=n_top,
            holds_everyone=n_top == len(self._ranking),
            one_hit=scope.one_hit * rate.slope,
            adds_amounts=not scope.is_binary,
        )
        if not self.has_ties:
            return in_id_order
        ties_shared = replace(in_id_order, tallies=(self.ties_shared, scope.latest_totals))
        return replace(in_id_order, ties_shared=ties_shared)

    def _found(self, *, ends_group: Flags) -> Tally:
        ranking, totals = self._ranking, self._scope.latest_totals
        n_tops, finds = np.array(self._lengths)[:, np.newaxis], ranking.finds

        def tally(block: WeightBlock) -> Floats:
            places = _places(n_tops, len(ranking), block.tally(totals)[0].astype(np.int64))
            return top_sums(block.weights, ranking.entity, finds, ends_group, places)

        return tally


def measures(
    view: View, tops: Mapping[str, TopList], terms: ListTerms
) -> dict[str, Measure | Undefined]:
    if reason := why_unranked(view):
        return dict.fromkeys(tops, Undefined(reason))
    lists = Lists(view, [top.size for top in tops.values()], terms)
    return {key: lists.measure(top) for key, top in tops.items()}


def at_their_size(views: Sequence[View]) -> list[Measure | Undefined]:
    """Each view's precision on a list as long as that of the last one, which says yes or no.

    In a resample it is as long as that list is there. Cut at a fixed share, the yes/no list would
    be padded with entities that it said no to.
    """
    theirs = views[-1]
    if reason := why_unranked(theirs):
        return [Undefined(reason) for _ in views]
    scope, ranking = theirs.scope, theirs.ranked_entities
    if (yes := yes_of_a_list(ranking.scores)) is None:
        return [Undefined(NOT_A_LIST) for _ in views]
    picked = scope.latest & (theirs.scores.values >= yes)
    length, places = count(picked), scope.total_of(picked.astype(np.float64))

    def precision(ranking: Ranking, ends_group: Flags) -> ListMeasure:
        def found(block: WeightBlock) -> Floats:
            lengths = block.tally(places).astype(np.int64)[np.newaxis]
            sums = top_sums(block.weights, ranking.entity, ranking.finds, ends_group, lengths)
            return np.asarray(sums[0])

        return ListMeasure(
            (found, places),
            partial(divide, otherwise=0.0),
            length=length,
            holds_everyone=False,
            one_hit=1 / length,
            adds_amounts=False,
        )

    def measure(ranking: Ranking) -> Measure | Undefined:
        by_id = precision(ranking, np.ones(len(ranking), dtype=np.bool_))
        if ranking.ends_tie.all():
            return by_id
        return replace(by_id, ties_shared=precision(ranking, ranking.ends_tie))

    return [measure(view.ranked_entities) for view in views]


def why_unranked(view: View) -> str | None:
    """Why no list can be measured on this view, if so."""
    scope = view.scope
    if not view.has_scores:
        return "no_class_scores"
    if not scope.support.n_entities:
        return "no_covered_targets"
    if scope.is_binary:
        return None
    if scope.targets.has_negative_outcome:
        return "negative_outcomes"
    return "not_finite" if could_overflow(scope.targets.outcome) else None


def describe_cut(view: View, top: TopList, terms: ListTerms) -> ListEnd:
    ranking, scope = view.ranked_entities, view.scope
    n_top = terms.length(scope, top.size)
    cut_score = float(ranking.scores[n_top - 1])
    above, tied = count(ranking.scores > cut_score), count(ranking.scores == cut_score)
    taken, hits = n_top - above, count(ranking.positive[:n_top])

    # Were ids unrelated to outcomes, the hits taken from the tie would be hypergeometric.
    tied_rate = count(ranking.positive[above : above + tied]) / tied
    shared_hits = count(ranking.positive[:above]) + taken * tied_rate
    variance = taken * tied_rate * (1 - tied_rate) * (tied - taken) / max(tied - 1, 1)
    rate = _Rate(top, n_top, scope, terms.value_model)
    return ListEnd(
        n_top=n_top,
        positives=hits,
        cut_score=cut_score,
        above_cut_score=above,
        at_cut_score=tied,
        shared_value=None if _why_undefined(top, scope) else rate.on_sample(shared_hits),
        id_order_matters=abs(hits - shared_hits) - 0.5 > Z_95 * math.sqrt(variance),
    )


def _why_undefined(top: TopList, scope: TargetScope) -> str | None:
    if top.rate not in ("lift", "capture") or scope.findable:
        return None
    return "no_positive_entities" if scope.is_binary else "no_value_to_capture"


@dataclass(frozen=True)
class _Rate:
    """From what a list finds to its metric."""

    top: TopList
    n_top: int
    scope: TargetScope
    value_model: ValueModel | None

    def of(self, found: Floats, places: Floats, entities: Floats, total: Floats) -> Floats:
        """A resample with nothing to find takes the value of a list picked at random."""
        if self.top.rate == "capture":
            return divide(found, total, otherwise=self.n_top / self.scope.support.n_entities)
        if self.top.rate == "lift":
            return divide(found * entities, places * total, otherwise=1.0)
        if self.top.rate == "precision":
            return divide(found, places, otherwise=0.0)
        # A resample's list is longer or shorter by chance. A total is for the real length.
        reached = found * divide(np.full_like(places, self.n_top), places, otherwise=0.0)
        if self.top.rate == "found":
            return reached
        money = self.value_model
        assert money
        return reached * money.value_per_positive - self.n_top * money.cost_per_contact

    def on_sample(self, found: float) -> float:
        sample = found, self.n_top, self.scope.support.n_entities, self.scope.findable
        with np.errstate(over="ignore", invalid="ignore"):
            return float(self.of(*np.array(sample, dtype=np.float64)[:, np.newaxis])[0])

    @cached_property
    def slope(self) -> float:
        """What each further find adds to the metric."""
        step = self.scope.findable or 1.0
        return (self.on_sample(step) - self.on_sample(0.0)) / step

    @property
    def span(self) -> float:
        if self.top.rate == "lift":
            return self.scope.support.n_entities / self.n_top
        if self.top.rate in ("capture", "precision"):
            return 1.0
        return self.n_top * self.slope if self.scope.is_binary else math.inf


def _places(n_top: int | Integers, n_entities: int, drawn: Integers) -> Integers:
    """The list's length in a resample of `drawn` entities: the same share, rounded up."""
    return -(-n_top * drawn // n_entities)
