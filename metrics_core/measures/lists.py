"""Decision metrics: rates of the list at the top of the ranked entities. Ties break by id.

A list *finds* its positives or, in a regression, its entities' amounts.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from metrics_core.arrays import ONE_EACH, Finds, Flags, Floats, Integers, divide
from metrics_core.banding import BandingPolicy
from metrics_core.handicaps import yes_of_a_list
from metrics_core.measures.measure import ListMeasure, Measure, Undefined, could_overflow
from metrics_core.money import ValueModel
from metrics_core.noise import Z_95
from metrics_core.registry import NOT_A_LIST, ListSize, TopList
from metrics_core.results import ListEnd
from metrics_core.scopes import Ranking, Stakes, TargetScope, View
from metrics_core.tallies import Tally, WeightBlock


@dataclass(frozen=True)
class ListTerms:
    """How long lists are, and what they are worth."""

    policy: BandingPolicy
    value_model: ValueModel | None = None

    def length(self, scope: TargetScope, size: ListSize) -> float:
        targets = scope.targets
        return self.policy.n_top(
            size,
            n_covered=scope.n_ranked,
            n_entities=targets.latest_copies,
            whole=targets.counts_are_whole,
        )


class Lists:
    """Lists of several lengths, all found in one pass down a view's ranking."""

    def __init__(
        self, view: View, sizes: Collection[ListSize], terms: ListTerms, *, by_value: bool = False
    ) -> None:
        self._view, self._scope, self._sizes, self._terms = view, view.scope, sizes, terms
        self._by_value = by_value
        self._ranking = view.ranked_values if by_value else view.ranked_entities
        self._lengths = sorted({terms.length(view.scope, size) for size in sizes})
        self.has_ties = not self._ranking.ends_tie.all()

    @cached_property
    def by_id(self) -> Tally:
        return self._found(ends_tie=self._scope.ends_every_row)

    @cached_property
    def ties_shared(self) -> Tally:
        return self._found(ends_tie=self._ranking.ends_tie)

    @cached_property
    def in_money(self) -> "Lists":
        """The same lists, which find each positive's own value if it has one."""
        if self._by_value or self._scope.targets.values is None:
            return self
        return Lists(self._view, self._sizes, self._terms, by_value=True)

    def read(self, n_top: float, found: Floats, totals: Floats) -> tuple[Floats, Floats]:
        """What the list of this length finds in each resample, and its places there."""
        places = _places(np.array(n_top), self._scope, totals[0])
        return found[self._lengths.index(n_top)], places.astype(np.float64)

    def measure(self, top: TopList) -> ListMeasure | Undefined:
        scope = self._scope
        if top.rate == "net_value" and self.in_money is not self:
            return self.in_money.measure(top)
        if reason := _why_undefined(top, scope):
            return Undefined(reason)
        n_top = self._terms.length(scope, top.size)
        rate = _Rate(top, n_top, scope, self._terms.value_model)
        stakes = scope.value_stakes if self._by_value else scope.list_stakes
        in_id_order = ListMeasure(
            (self.by_id, scope.latest_totals),
            lambda found, totals: rate.of(*self.read(n_top, found, totals), *totals),
            span=math.inf if self._by_value else rate.span,
            length=n_top,
            holds_everyone=n_top == scope.n_ranked,
            one_hit=_one_hit(self._ranking, n_top, stakes) * rate.slope,
            open_tail=stakes.open_tail,
        )
        if not self.has_ties:
            return in_id_order
        ties_shared = replace(in_id_order, tallies=(self.ties_shared, scope.latest_totals))
        return replace(in_id_order, ties_shared=ties_shared)

    def _found(self, *, ends_tie: Flags) -> Tally:
        ranking, scope, totals = self._ranking, self._scope, self._scope.latest_totals
        n_tops = np.array(self._lengths)[:, np.newaxis]

        def tally(block: WeightBlock) -> Floats:
            places = _places(n_tops, scope, block.tally(totals)[0])
            return block.top_sums(ranking.rows, ends_tie, places)

        return tally


def _one_hit(ranking: Ranking, n_top: float, stakes: Stakes) -> float:
    """A heavy entity that finds nothing can push more off a list than one hit brings to it."""
    if ranking.copies is ONE_EACH:
        return stakes.hit
    return max(stakes.hit, stakes.miss * float(ranking.top(n_top).finds.sum()) / n_top)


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
    length, places = scope.targets.total(picked), scope.total_of(picked)

    def precision(ranking: Ranking, ends_tie: Flags) -> ListMeasure:
        def found(block: WeightBlock) -> Floats:
            lengths = block.tally(places)[np.newaxis]
            if ranking.copies is ONE_EACH:
                lengths = lengths.astype(np.int64)
            return np.asarray(block.top_sums(ranking.rows, ends_tie, lengths)[0])

        return ListMeasure(
            (found, places),
            partial(divide, otherwise=0.0),
            length=length,
            holds_everyone=False,
            one_hit=_one_hit(ranking, length, scope.list_stakes) / length,
            open_tail=scope.list_stakes.open_tail,
        )

    def measure(ranking: Ranking) -> Measure | Undefined:
        by_id = precision(ranking, scope.ends_every_row)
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
    with np.errstate(over="ignore"):
        amounts = scope.targets.weighted(scope.targets.outcome)
    return "not_finite" if could_overflow(amounts) else None


def describe_cut(view: View, top: TopList, terms: ListTerms) -> ListEnd:
    ranking, scope = view.ranked_entities, view.scope
    n_top = terms.length(scope, top.size)
    tie, as_count = ranking.tie_at(n_top), scope.targets.as_count
    above, end = (float(ranking.places.ahead_of(row)) for row in (tie.start, tie.stop))
    taken, tied, hits = n_top - above, end - above, float(ranking.top(n_top).finds.sum())

    def shared(finds: Finds) -> float:
        return float(finds[: tie.start].sum() + taken * (finds[tie].sum() / tied))

    # Were ids unrelated to outcomes, the hits taken from the tie would be hypergeometric.
    sizes, tied_rate = ranking.part(tie).sizes, float(ranking.finds[tie].sum()) / tied
    unit = float((sizes**2).sum()) / tied  # the copies that move together
    variance = unit * taken * tied_rate * (1 - tied_rate) * (tied - taken) / max(tied - unit, unit)
    by_id = abs(hits - shared(ranking.finds)) - unit / 2
    by_value = top.rate == "net_value" and scope.targets.values is not None
    found = shared(view.ranked_values.finds if by_value else ranking.finds)
    rate = _Rate(top, n_top, scope, terms.value_model)
    return ListEnd(
        n_top=n_top,
        positives=as_count(hits),
        cut_score=float(ranking.scores[tie.start]),
        above_cut_score=as_count(above),
        at_cut_score=as_count(tied),
        shared_value=None if _why_undefined(top, scope) else rate.on_sample(found),
        id_order_matters=by_id > Z_95 * math.sqrt(max(variance, 0.0)),
    )


def _why_undefined(top: TopList, scope: TargetScope) -> str | None:
    if top.rate not in ("lift", "capture") or scope.findable:
        return None
    return "no_positive_entities" if scope.is_binary else "no_value_to_capture"


@dataclass(frozen=True)
class _Rate:
    """From what a list finds to its metric."""

    top: TopList
    n_top: float
    scope: TargetScope
    value_model: ValueModel | None

    def of(self, found: Floats, places: Floats, entities: Floats, total: Floats) -> Floats:
        """A resample with nothing to find takes the value of a list picked at random."""
        if self.top.rate == "capture":
            return divide(found, total, otherwise=self.n_top / self.scope.n_ranked)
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
        return reached * money.per_find - self.n_top * money.cost_per_contact

    def on_sample(self, found: float) -> float:
        sample = found, self.n_top, self.scope.n_ranked, self.scope.findable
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
            return self.scope.n_ranked / self.n_top
        if self.top.rate in ("capture", "precision"):
            return 1.0
        return self.n_top * self.slope if self.scope.is_binary else math.inf


def _places(n_top: Integers | Floats, scope: TargetScope, drawn: Floats) -> Integers | Floats:
    """The list's length in a resample of `drawn` entities: the same share, rounded as it was."""
    if scope.targets.copies is None:
        return np.asarray(-(-n_top * drawn.astype(np.int64) // scope.n_ranked))
    places = n_top * drawn / scope.n_ranked
    return np.ceil(places) if scope.targets.counts_are_whole else places
