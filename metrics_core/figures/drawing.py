"""Plans every figure, resamples once, and reads them off."""

from collections.abc import Sequence

from metrics_core.figures.calibration import Bins, gives_probabilities
from metrics_core.figures.ladders import Ladder
from metrics_core.figures.results import Curves, Figures, Point, SwapSet, Value
from metrics_core.figures.swaps import Swaps
from metrics_core.measures.lists import why_unranked
from metrics_core.measures.measure import Measure, Undefined
from metrics_core.measuring import Measurer
from metrics_core.registry import ListRate, ListSize, Metric, TopList
from metrics_core.resampling import Tally
from metrics_core.results import ClassName, Difference
from metrics_core.scopes import View


def draw_figures(measurer: Measurer, candidate: str | None, of_class: ClassName | None) -> Figures:
    views = {arm: measurer.view(arm, of_class) for arm in measurer.arms}
    bins = {arm: Bins(view) for arm, view in views.items() if gives_probabilities(view)}
    lists = _ListFigures(measurer, candidate, of_class)
    resampler = measurer.resampler
    resampler.run(
        [
            *(tally for ladder in lists.ladders.values() for tally in ladder.tallies),
            *lists.tallies_with_ties_shared,
            *(each.tally for each in bins.values()),
            *(each.tally for each in lists.swaps.values()),
        ]
    )
    return Figures(
        gains=lists.curves("capture"),
        profit=lists.curves("net_value") if measurer.terms.value_model else None,
        deciles={arm: lists.ladders[view].deciles(resampler) for arm, view in lists.views.items()},
        calibration={arm: each.calibration(resampler) for arm, each in bins.items()},
        swaps={reference: lists.swap_set(reference) for reference in lists.swaps},
    )


class _ListFigures:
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
        self._pairs = {arm: pair for arm, pair in pairs.items() if not any(map(why_unranked, pair))}
        every = {*self.views.values(), *(view for pair in self._pairs.values() for view in pair)}
        self.ladders = {view: Ladder(view, measurer.terms) for view in every}
        self.swaps = {
            arm: Swaps(*pair, measurer.terms.length(pair[0].scope, "list"))
            for arm, pair in self._pairs.items()
        }
        self._measures: dict[tuple[View, TopList], Measure | Undefined] = {}

    @property
    def tallies_with_ties_shared(self) -> list[Tally]:
        """Only a difference needs them, to show that a gain does not rest on the order of ids."""
        paired = (self.ladders[view].lists for pair in self._pairs.values() for view in pair)
        return [each.ties_shared for each in paired if each.has_ties]

    def curves(self, rate: ListRate) -> Curves:
        arms = {
            arm: self._points(
                view,
                [self._measurer.estimate(self._measure(view, rate, s)) for s in self._sizes(view)],
            )
            for arm, view in self.views.items()
        }
        differences = {
            arm: self._points(view, [self._difference(arm, rate, s) for s in self._sizes(view)])
            for arm, (view, _) in self._pairs.items()
        }
        return Curves(
            {arm: points for arm, points in arms.items() if points},
            {
                # A list that holds everyone is the same whoever draws it up.
                arm: [point for point in points if point.share < 1 or point.is_list]
                for arm, points in differences.items()
                if points
            },
        )

    def swap_set(self, reference: str) -> SwapSet:
        swaps = self.swaps[reference]
        staying, entering, leaving = swaps.groups(self._measurer.resampler)
        gained = self._difference(reference, "found", "list")
        return SwapSet(swaps.n_top, staying, entering, leaving, gained)

    def _sizes(self, view: View) -> list[ListSize]:
        return list(self.ladders[view].sizes.values())

    def _points(self, view: View, values: Sequence[Value]) -> list[Point[Value]]:
        """None at all, unless every one is defined."""
        ladder = self.ladders[view]
        if any(value.reason for value in values):
            return []
        return [
            Point(n_top, n_top / ladder.n_entities, size == "list", value)
            for (n_top, size), value in zip(ladder.sizes.items(), values, strict=True)
        ]

    def _measure(self, view: View, rate: ListRate, size: ListSize) -> Measure | Undefined:
        top = TopList(rate, size)
        if (view, top) not in self._measures:
            self._measures[view, top] = self.ladders[view].lists.measure(top)
        return self._measures[view, top]

    def _difference(self, reference: str, rate: ListRate, size: ListSize) -> Difference:
        assert self._candidate is not None
        metric = Metric(rate, (self._measurer.targets.task,), "", top=TopList(rate, size))
        measures = [self._measure(view, rate, size) for view in self._pairs[reference]]
        return self._measurer.compare(self._candidate, reference, metric, self._of_class, measures)
