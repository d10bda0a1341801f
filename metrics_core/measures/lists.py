"""Decision metrics: rates of the list at the top of the ranked entities. Ties break by id."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from metrics_core.arrays import Flags, Floats, Integers, count, divide
from metrics_core.banding import BandingPolicy
from metrics_core.kernels import top_hits
from metrics_core.measures.measure import ListMeasure, Measure, Undefined
from metrics_core.registry import TopList
from metrics_core.resampling import Block, Tally
from metrics_core.results import Cut
from metrics_core.scopes import Ranking, Scope, View

_Z_95 = 1.96


def measures(
    view: View, tops: Mapping[str, TopList], policy: BandingPolicy
) -> dict[str, Measure | Undefined]:
    """All the lists of one view, found in one pass down its ranking."""
    scope = view.scope
    if not view.has_scores:
        return dict.fromkeys(tops, Undefined("no_class_scores"))
    if not scope.support.n_entities:
        return dict.fromkeys(tops, Undefined("no_covered_targets"))
    ranking = view.ranked_entities
    lengths = sorted({list_length(scope, top, policy) for top in tops.values()})
    by_id = _hits(scope, ranking, lengths, ends_group=np.ones(len(ranking), dtype=np.bool_))
    shared = None
    if not ranking.ends_tie.all():
        shared = _hits(scope, ranking, lengths, ends_group=ranking.ends_tie)

    def measure(top: TopList) -> Measure | Undefined:
        if not _is_defined(top, scope):
            return Undefined("no_positive_entities")
        n_top, n_entities = list_length(scope, top, policy), len(ranking)

        def formula(hits: Floats, counts: Floats) -> Floats:
            entities = counts.sum(axis=0)
            places = _places(n_top, n_entities, entities.astype(np.int64)).astype(np.float64)
            found = hits[lengths.index(n_top)]
            return _rate(top, found, places, counts[1], entities, share=n_top / n_entities)

        in_id_order = ListMeasure(
            (by_id, scope.entity_counts),
            formula,
            span=n_entities / n_top if top.rate == "lift" else 1.0,
            holds_everyone=n_top == n_entities,
            one_hit=_rate_of_hits(top, 1, n_top, scope),
        )
        if shared is None:
            return in_id_order
        ties_shared = replace(in_id_order, tallies=(shared, scope.entity_counts))
        return replace(in_id_order, ties_shared=ties_shared)

    return {name: measure(top) for name, top in tops.items()}


def list_length(scope: Scope, top: TopList, policy: BandingPolicy) -> int:
    n_covered = scope.support.n_entities
    return policy.n_top(top.size, n_covered=n_covered, n_entities=scope.targets.n_entities)


def describe_cut(view: View, top: TopList, policy: BandingPolicy) -> Cut:
    ranking, scope = view.ranked_entities, view.scope
    n_top = list_length(scope, top, policy)
    cut_score = float(ranking.scores[n_top - 1])
    above, tied = count(ranking.scores > cut_score), count(ranking.scores == cut_score)
    taken, hits = n_top - above, count(ranking.positive[:n_top])

    # Were ids unrelated to outcomes, the hits taken from the tie would be hypergeometric.
    tied_rate = count(ranking.positive[above : above + tied]) / tied
    shared_hits = count(ranking.positive[:above]) + taken * tied_rate
    variance = taken * tied_rate * (1 - tied_rate) * (tied - taken) / max(tied - 1, 1)
    return Cut(
        n_top=n_top,
        positives=hits,
        cut_score=cut_score,
        above_cut_score=above,
        at_cut_score=tied,
        shared_value=(
            _rate_of_hits(top, shared_hits, n_top, scope) if _is_defined(top, scope) else None
        ),
        id_order_matters=abs(hits - shared_hits) - 0.5 > _Z_95 * math.sqrt(variance),
    )


def _is_defined(top: TopList, scope: Scope) -> bool:
    return top.rate == "precision" or bool(scope.support.n_positive_entities)


def _rate(
    top: TopList, hits: Floats, places: Floats, positives: Floats, entities: Floats, *, share: float
) -> Floats:
    """A resample with no positive takes the value of a list picked at random."""
    if top.rate == "precision":
        return divide(hits, places, otherwise=0.0)
    if top.rate == "capture":
        return divide(hits, positives, otherwise=share)
    return divide(hits * entities, places * positives, otherwise=1.0)


def _rate_of_hits(top: TopList, hits: float, n_top: int, scope: Scope) -> float:
    support = scope.support
    counts = np.array([[hits], [n_top], [support.n_positive_entities], [support.n_entities]], float)
    return float(_rate(top, *counts, share=n_top / support.n_entities)[0])


def _places(n_top: int | Integers, n_entities: int, drawn: Integers) -> Integers:
    """The list's length in a resample of `drawn` entities: the same share, rounded up."""
    return -(-n_top * drawn // n_entities)


def _hits(scope: Scope, ranking: Ranking, lengths: list[int], *, ends_group: Flags) -> Tally:
    entity_counts, n_tops = scope.entity_counts, np.array(lengths)[:, np.newaxis]

    def tally(block: Block) -> Floats:
        places = _places(n_tops, len(ranking), block.tally(entity_counts).sum(axis=0))
        return top_hits(block.weights, ranking.entity, ranking.positive, ends_group, places)

    return tally
