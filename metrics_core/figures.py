"""Gains, deciles, profit, calibration and swap sets, all from one more drawing of the weights."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from itertools import pairwise
from typing import cast

import numpy as np

from metrics_core.arrays import ONE_EACH, Finds, Floats, divide
from metrics_core.blocks import (
    Calibration,
    Curves,
    Decile,
    Group,
    Measurement,
    Point,
    SwapSet,
)
from metrics_core.calibration import Bins, gives_probabilities
from metrics_core.decisions import BY_ID_ORDER
from metrics_core.intervals import Spread
from metrics_core.measures.lists import Lists, ListTerms, why_unranked
from metrics_core.measures.measure import Measure, Undefined
from metrics_core.measuring import Measurer
from metrics_core.registry import ListRate, ListSize, Metric, TopList
from metrics_core.resampling import Resampler
from metrics_core.results import ClassName, Difference, Estimate
from metrics_core.scopes import Ranking, View
from metrics_core.tallies import Rows, Tally, WeightBlock

# Closer together at the top, where lists are cut. The policy's own list is always among them,
# and comes last so that it takes the place of a share of the same length.
_SIZES: tuple[ListSize, ...] = (
    *(Fraction(percent, 100) for percent in (1, 2, 5, 10, 15, 20, 25, *range(30, 101, 10))),
    "list",
)


@dataclass(frozen=True)
class Figures:
    """An arm is left out of each figure that is undefined for it."""

    gains: Curves
    profit: Curves | None
    deciles: dict[str, list[Decile]]
    calibration: dict[str, Calibration]
    swaps: dict[str, SwapSet]  # by reference


def draw_figures(measurer: Measurer, candidate: str | None, of_class: ClassName | None) -> Figures:
    views = {arm: measurer.view(arm, of_class) for arm in measurer.arms}
    resampler, lists = measurer.resampler, ListFigures(measurer, candidate, of_class)
    chances = {arm: view for arm, view in views.items() if gives_probabilities(view)}
    bins = dict(zip(chances, resampler.each(Bins, [*chances.values()]), strict=True))
    resampler.run([*lists.tallies(), *(each.tally for each in bins.values())])
    return Figures(
        gains=lists.curves("capture"),
        profit=lists.curves("net_value") if measurer.terms.value_model else None,
        deciles={arm: lists.ladders[view].deciles(resampler) for arm, view in lists.views.items()},
        calibration={arm: each.calibration(resampler) for arm, each in bins.items()},
        swaps={reference: lists.swap_set(reference) for reference in lists.swaps},
    )


class ListFigures:
    def __init__(
        self, measurer: Measurer, candidate: str | None, of_class: ClassName | None
    ) -> None:
        self._measurer, self._candidate, self._of_class = measurer, candidate, of_class
        own = {arm: measurer.view(arm, of_class) for arm in measurer.arms}
        pairs = {
            arm: measurer.pair(candidate, arm, of_class)
            for arm in measurer.arms
            if candidate is not None and arm != candidate
        }
        self.views = {arm: view for arm, view in own.items() if not why_unranked(view)}
        self.pairs = {arm: pair for arm, pair in pairs.items() if not any(map(why_unranked, pair))}
        every = {*self.views.values(), *(view for pair in self.pairs.values() for view in pair)}
        self.ladders = {view: Ladder(view, measurer.terms) for view in every}
        self.swaps = {
            arm: Swaps(*pair, measurer.terms.length(pair[0].scope, "list"))
            for arm, pair in self.pairs.items()
        }
        self._measures: dict[tuple[View, TopList], Measure | Undefined] = {}

    def tallies(self) -> Iterator[Tally]:
        for ladder in self.ladders.values():
            yield from (*ladder.tallies, ladder.lists.in_money.by_id)
        # Only a difference needs ties shared, to show that it does not rest on the order of ids.
        paired = (self.ladders[view].lists for pair in self.pairs.values() for view in pair)
        for each in paired:
            if each.has_ties:
                yield from (each.ties_shared, each.in_money.ties_shared)
        yield from (each.tally for each in self.swaps.values())

    def curves(self, rate: ListRate) -> Curves:
        curves = Curves({}, {})
        for arm, view in self.views.items():
            if points := self.ladders[view].points(partial(self._estimate, view, rate)):
                curves.arms[arm] = points
        for arm, (view, _) in self.pairs.items():
            if points := self.ladders[view].points(partial(self.difference, arm, rate)):
                # A list that holds everyone is the same whoever draws it up.
                curves.differences[arm] = [
                    each for each in points if each.share < 1 or each.is_list
                ]
        return curves

    def swap_set(self, reference: str) -> SwapSet:
        swaps = self.swaps[reference]
        staying, entering, leaving = swaps.groups(self._measurer.resampler)
        gained = self.difference(reference, "found", "list")
        return SwapSet(
            n_top=swaps.n_top,
            staying=staying,
            entering=entering,
            leaving=leaving,
            gained=Measurement.of(gained),
            withheld=_withheld(gained),
        )

    def _estimate(self, view: View, rate: ListRate, size: ListSize) -> Estimate:
        return self._measurer.estimate(self._measure(view, rate, size))

    def _measure(self, view: View, rate: ListRate, size: ListSize) -> Measure | Undefined:
        top = TopList(rate, size)
        if (view, top) not in self._measures:
            self._measures[view, top] = self.ladders[view].lists.measure(top)
        return self._measures[view, top]

    def difference(self, reference: str, rate: ListRate, size: ListSize) -> Difference:
        assert self._candidate is not None
        metric = Metric(rate, (self._measurer.targets.task,), "", top=TopList(rate, size))
        measures = [self._measure(view, rate, size) for view in self.pairs[reference]]
        return self._measurer.compare(self._candidate, reference, metric, self._of_class, measures)


def _withheld(difference: Difference) -> str | None:
    """A gain is shown only if it would pass as a criterion too, with ties shared."""
    return BY_ID_ORDER if difference.decide().reason == BY_ID_ORDER else difference.withheld


def _rate(found: Floats, entities: Floats) -> Measurement | None:
    return Measurement.of(Spread.of(divide(found, entities, otherwise=np.nan)).estimate)


class Ladder:
    """One arm's lists at every length of a curve, which also give its deciles."""

    def __init__(self, view: View, terms: ListTerms) -> None:
        self._scope, self._terms = view.scope, terms
        self.n_entities = view.scope.n_ranked
        self.lists = Lists(view, _SIZES, terms)
        self.sizes = dict(sorted({terms.length(view.scope, size): size for size in _SIZES}.items()))

    @property
    def tallies(self) -> tuple[Tally, Tally]:
        return self.lists.by_id, self._scope.latest_totals

    def points(self, estimate_at: Callable[[ListSize], Estimate]) -> list[Point]:
        """None at all, unless every one is defined."""
        points = []
        for n_top, size in self.sizes.items():
            estimate = estimate_at(size)
            if not (found := Measurement.of(estimate)):
                return []
            point = Point(
                n_top=n_top,
                share=n_top / self.n_entities,
                is_list=size == "list",
                value=found.value,
                ci95=found.ci95,
                withheld=_withheld(estimate) if isinstance(estimate, Difference) else None,
            )
            points.append(point)
        return points

    def deciles(self, resampler: Resampler) -> list[Decile]:
        """Under ten entities, the deciles that hold none are left out."""
        found, totals = map(resampler.totals, self.tallies)
        lengths = [self._terms.length(self._scope, Fraction(tenth, 10)) for tenth in range(1, 11)]
        nothing = np.zeros_like(totals[0])
        cuts = [(nothing, nothing), *(self.lists.read(each, found, totals) for each in lengths)]
        total, deciles = float(totals[1, 0]), []
        for number, ((above, start), (down_to, end)) in enumerate(pairwise(cuts), start=1):
            if n_entities := self._scope.targets.as_count(end[0] - start[0]):
                gained = float(down_to[0] - above[0])
                deciles.append(
                    Decile(
                        decile=number,
                        n_entities=n_entities,
                        found=gained,
                        rate=_rate(down_to - above, end - start),
                        lift=gained / n_entities / total * self.n_entities if total else None,
                        captured=float(down_to[0]) / total if total else None,
                    )
                )
        return deciles


class Swaps:
    """Who stays on, enters and leaves the list: the sample's groups, in every resample."""

    def __init__(self, candidate: View, reference: View, n_top: float) -> None:
        self.n_top, self._targets = n_top, candidate.scope.targets
        new, old = candidate.ranked_entities.top(n_top), reference.ranked_entities.top(n_top)
        staying, entering = self._split(new, by=old)
        groups = [staying, entering, self._split(old, by=new)[1]]
        self._rows = Rows(
            np.concatenate([each.entity for each in groups]),
            ONE_EACH if new.copies is ONE_EACH else np.concatenate([each.sizes for each in groups]),
            cast(Finds, np.concatenate([each.finds for each in groups])),
        )
        self._ends = np.cumsum([len(each) for each in groups])

    def _split(self, own: Ranking, *, by: Ranking) -> list[Ranking]:
        """The copies that are on the other list too, and the rest."""
        if own.copies is ONE_EACH:
            is_there = np.zeros(self._targets.n_entities, dtype=np.bool_)
            is_there[by.entity] = True
            stays = is_there[own.entity]
            return [own.part(stays), own.part(~stays)]
        there = np.zeros(self._targets.n_entities)
        there[by.entity] = by.sizes
        shared = np.minimum(own.sizes, there[own.entity])
        return [
            replace(own, copies=copies).part(copies > 0) for copies in (shared, own.sizes - shared)
        ]

    def tally(self, block: WeightBlock) -> Floats:
        return block.run_totals(self._rows, self._ends)

    def groups(self, resampler: Resampler) -> list[Group]:
        """Those that stay, enter and leave."""
        return [
            Group(
                n_entities=self._targets.as_count(entities[0]),
                found=float(found[0]),
                rate=_rate(found, entities),
            )
            for entities, found in zip(*resampler.totals(self.tally), strict=True)
        ]
