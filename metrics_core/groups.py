"""Groups against each other: how one list treats the values of a slice column."""

from enum import Enum

import numpy as np

from metrics_core.arrays import Floats, Integers, count, divide
from metrics_core.blocks import GroupComparison, GroupRate, GroupRates, GroupsOnList, Measurement
from metrics_core.guards import MIN_ENTITIES
from metrics_core.intervals import Spread
from metrics_core.measures.lists import why_unranked
from metrics_core.measuring import Measurer
from metrics_core.noise import TAIL
from metrics_core.resampling import Resampler
from metrics_core.results import ClassName
from metrics_core.scopes import View
from metrics_core.slices import SliceIndex, SliceValue

_UNSEEN = 3.7  # a sample shows none of this many expected cases 2.5% of the time
_OUTCOMES = {"share_on_list": [0, 1], "recall": [1], "false_positive_rate": [0]}


class Largest(Enum):
    """The default reference. None is taken: it is the group that has no value."""

    LARGEST = "largest"


LARGEST = Largest.LARGEST


def compare_groups(
    measurer: Measurer,
    name: str,
    column: SliceIndex,
    reference: SliceValue | Largest,
    of_class: ClassName | None,
) -> GroupComparison | None:
    """An entity is in the group of its latest target."""
    targets, latest = measurer.targets, measurer.scope([], of_class).latest
    shown = {
        value: rows[latest[rows]]
        for value, rows in column.shown().items()
        if count(latest[rows]) >= MIN_ENTITIES
    }
    if not shown:
        return None
    if reference is LARGEST:
        copies = targets.weighted(latest)
        reference = max(shown, key=lambda value: copies[shown[value]].sum())
    elif reference not in shown:
        raise ValueError(
            f"{reference!r} is not a group of {name!r} with at least {MIN_ENTITIES} entities. "
            f"Choose the reference from {list(shown)}."
        )
    group = np.full(targets.size, len(shown))  # The thin ones come last, together.
    for number, rows in enumerate(shown.values()):
        group[rows] = number
    values = list(shown)
    views = {arm: measurer.view(arm, of_class) for arm in measurer.arms}
    lists = {
        arm: _List(view, measurer.terms.length(view.scope, "list"), group, len(values))
        for arm, view in views.items()
        if not why_unranked(view)
    }
    measurer.resampler.run(each.tally for each in lists.values())
    n_groups = len(np.unique(column.codes[latest]))
    arms = {}
    for arm, each in lists.items():
        rates = each.rates(measurer.resampler, values, values.index(reference))
        arms[arm] = GroupsOnList(each.n_top, rates, n_groups - len(rates))
    return GroupComparison(name, values[values.index(reference)], arms)


class _List:
    """One arm's list, cut at the same score in every resample.

    A tie there is shared evenly, since the order of ids often follows the groups.
    """

    def __init__(self, view: View, n_top: float, group: Integers, n_groups: int) -> None:
        self.n_top, self._n_groups = n_top, n_groups
        scope, ranking, scores = view.scope, view.ranked_entities, view.scores.values
        tie = ranking.tie_at(n_top)
        start, end = map(ranking.places.ahead_of, (tie.start, tie.stop))
        cut = ranking.scores[tie.start]
        self._share_of_tie = min((n_top - start) / (end - start), 1.0)
        cell = 2 * group + scope.positive
        side = (scores >= cut).astype(np.int64) + (scores > cut)
        self.tally = scope.counts_of(scope.latest, 3 * cell + side, 6 * (n_groups + 1))
        copies = 1.0 * scope.targets.weighted(scope.latest)[scope.latest]
        # [power, group, outcome]: the sums that count entities, and effective entities.
        self._sums = np.array(
            [np.bincount(cell[scope.latest], copies**n, 2 * n_groups + 2) for n in range(3)]
        ).reshape(3, -1, 2)

    def rates(self, resampler: Resampler, values: list[SliceValue], base: int) -> list[GroupRates]:
        counts = resampler.totals(self.tally).reshape(self._n_groups + 1, 2, 3, -1)
        listed, everyone = (
            counts[:, :, 2] + self._share_of_tie * counts[:, :, 1],
            counts.sum(axis=2),
        )
        entities = self._sums[0].astype(int)
        is_shown = entities.sum(axis=1) >= MIN_ENTITIES

        def rate(number: int, outcomes: list[int]) -> _Rate | None:
            n_entities, total, squares = self._sums[:, number, outcomes].sum(axis=1)
            if not (is_shown[number] and n_entities):
                return None
            on_list, of = (each[number, outcomes].sum(axis=0) for each in (listed, everyone))
            return _Rate(divide(on_list, of, otherwise=np.nan), total**2 / squares)

        def block(number: int, outcomes: list[int]) -> GroupRate | None:
            own, other = rate(number, outcomes), rate(base, outcomes)
            return own.block(None if number == base else other) if own else None

        return [
            GroupRates(
                value=value,
                n_entities=int(entities[number].sum()),
                n_positive_entities=int(entities[number, 1]),
                **{name: block(number, outcomes) for name, outcomes in _OUTCOMES.items()},
            )
            for number, value in enumerate(values)
            if is_shown[number]
        ]


class _Rate:
    """A group with none on the list has none in any resample, so bounds allow for a few unseen."""

    def __init__(self, draws: Floats, effective_entities: float) -> None:
        self._draws, spread = draws, Spread.of(draws)
        unseen = 1 - float(np.exp(-_UNSEEN / effective_entities))
        self._value = spread.value
        self._at_least, self._at_most = max(spread.value, unseen), min(spread.value, 1 - unseen)
        self._bounds = [min(spread.lower, self._at_most), max(spread.upper, self._at_least)]

    def block(self, reference: "_Rate | None") -> GroupRate:
        return GroupRate(self._value, self._bounds, self._ratio(reference) if reference else None)

    def _ratio(self, other: "_Rate") -> Measurement | None:
        """None when the reference has too few on the list for a ratio to be bounded."""
        spread = Spread.of(divide(self._draws, other._draws, otherwise=np.nan))
        if not other._value or spread.undefined_share > TAIL:
            return None
        lower = min(spread.lower, self._at_most / other._at_least)
        return Measurement(
            spread.value, [lower, max(spread.upper, self._at_least / other._at_most)]
        )
