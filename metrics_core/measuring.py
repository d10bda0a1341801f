"""Measures arms on scopes and compares them, doing each piece of work once."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from metrics_core.arms import ScoredArm
from metrics_core.arrays import Integers
from metrics_core.evidence import Evidence, evidence_kind, weigh_evidence
from metrics_core.guards import GuardedPair
from metrics_core.inversion import aucs_that_show_direction, is_below_chance
from metrics_core.measures import plan
from metrics_core.measures.lists import ListTerms, at_their_size
from metrics_core.measures.measure import Measure, Undefined, with_ties_shared
from metrics_core.registry import THEIR_LIST, Metric
from metrics_core.resampling import Resampler
from metrics_core.results import ClassName, Difference, Estimate
from metrics_core.scale import looks_misscaled
from metrics_core.scopes import TargetScope, View
from metrics_core.tallies import Tally
from metrics_core.targets import Targets


@dataclass(eq=False, repr=False)
class Measurer:
    targets: Targets
    arms: Mapping[str, ScoredArm]
    metrics: Sequence[Metric]
    resampler: Resampler
    terms: ListTerms
    min_coverage: float
    declared_direction: Collection[str]
    doubts: Mapping[str, str]
    whole: "Measurer | None" = None  # if this is of a slice

    def __post_init__(self) -> None:
        self._scopes_by_arms: dict[tuple[frozenset[str], ClassName | None], TargetScope] = {}
        self._scopes_by_coverage: dict[tuple[bytes, ClassName | None], TargetScope] = {}
        self._views: dict[tuple[ScoredArm, TargetScope], View] = {}
        self._measures: dict[View, dict[str, Measure | Undefined]] = {}
        self._their_lists: dict[tuple[View, ...], list[Measure | Undefined]] = {}
        self._differences: dict[tuple[str, str, str, ClassName | None], Difference] = {}
        self._evidence: dict[tuple[TargetScope, str], Evidence] = {}
        self._inverted: dict[tuple[View, str], bool] = {}
        self._misscaled: dict[View, bool] = {}

    def part(self, rows: Integers, metrics: Sequence[Metric]) -> "Measurer":
        """For these rows alone. Lists are cut at the same share of them as of the whole."""
        targets, policy = self.targets.part(rows), self.terms.policy
        if targets.knows_latest and self.targets.latest_copies:
            policy = policy.for_part(targets.latest_copies, of=self.targets.latest_copies)
        return replace(
            self,
            targets=targets,
            arms={name: arm.part(rows) for name, arm in self.arms.items()},
            metrics=metrics,
            resampler=self.resampler.for_entities(targets.n_entities),
            terms=replace(self.terms, policy=policy),
            whole=self,
        )

    def with_arms(self, names: Mapping[str, str]) -> "Measurer":
        """Some of the arms, each under a new name, with all the work that was done on them."""
        some = copy(self)
        some.arms = {new: self.arms[old] for new, old in names.items()}
        some.doubts = {new: self.doubts[old] for new, old in names.items() if old in self.doubts}
        some.declared_direction = {new for new in names if names[new] in self.declared_direction}
        some.whole = self.whole and self.whole.with_arms(names)
        some._scopes_by_arms, some._differences = {}, {}
        return some

    def scope(self, arms: Collection[str], of_class: ClassName | None) -> TargetScope:
        """The targets that all these arms cover. Equal coverage gives the very same scope."""
        key = frozenset(arms), of_class
        if key not in self._scopes_by_arms:
            if of_class is not None and of_class not in self.targets.classes:
                raise ValueError(f"{of_class!r} is not a class of y.")
            covered = self.targets.counted()
            for arm in arms:
                if arm not in self.arms:
                    raise ValueError(f"Unknown arm {arm!r}. The arms are {list(self.arms)}.")
                covered &= self.arms[arm].covered
            self._scopes_by_arms[key] = self._scopes_by_coverage.setdefault(
                (np.packbits(covered).tobytes(), of_class),
                TargetScope(self.targets, covered, of_class),
            )
        return self._scopes_by_arms[key]

    def view(self, arm: str, of_class: ClassName | None, beside: str | None = None) -> View:
        scope = self.scope([arm] if beside is None else [arm, beside], of_class)
        return self._views.setdefault((self.arms[arm], scope), View(self.arms[arm], scope))

    def pair(self, a: str, b: str, of_class: ClassName | None) -> tuple[View, View]:
        return self.view(a, of_class, beside=b), self.view(b, of_class, beside=a)

    def resample_every_arm(self) -> None:
        views = [self.view(arm, None) for arm in self.arms]
        if any(metric.is_decision for metric in self.metrics):
            views += [
                self.view(name, of_class)
                for name, arm in self.arms.items()
                for of_class in self.targets.classes
                if of_class in arm.scores
            ]
        self._resample(views)

    def resample_pairs(self, a: str, others: Iterable[tuple[str, ClassName | None]]) -> None:
        self._resample([view for b, of_class in others for view in self.pair(a, b, of_class)])

    def measures(self, views: Sequence[View], name: str) -> list[Measure | Undefined]:
        if name != THEIR_LIST:
            self._resample(views)
            return [self._measures[view][name] for view in views]
        if (key := tuple(views)) not in self._their_lists:
            self._their_lists[key] = at_their_size(views)
            self.resampler.run(_tallies(self._their_lists[key]))
        return self._their_lists[key]

    def estimate(self, measure: Measure | Undefined) -> Estimate:
        if isinstance(measure, Undefined):
            return Estimate(reason=measure.reason)
        return measure.spread(self.resampler).estimate

    def difference(self, a: str, b: str, metric: Metric, of_class: ClassName | None) -> Difference:
        key = a, b, metric.name, of_class
        if key not in self._differences:
            measures = self.measures(self.pair(a, b, of_class), metric.name)
            self._differences[key] = self.compare(a, b, metric, of_class, measures)
        return self._differences[key]

    def compare(
        self,
        a: str,
        b: str,
        metric: Metric,
        of_class: ClassName | None,
        measures: Sequence[Measure | Undefined],
    ) -> Difference:
        """The guarded difference of a pair's two measures."""
        first, second = measures
        estimates = self.estimate(first), self.estimate(second)
        result = partial(
            Difference,
            first=estimates[0],
            second=estimates[1],
            higher_is_better=metric.higher_is_better,
        )
        undefined = estimates[0].reason or estimates[1].reason
        if undefined or isinstance(first, Undefined) or isinstance(second, Undefined):
            return result(reason=undefined, withheld=undefined)

        views = self.pair(a, b, of_class)
        compare = partial(
            GuardedPair,
            evidence=self._weigh(views[0].scope, metric),
            resampler=self.resampler,
            higher_is_better=metric.higher_is_better,
            same_scores=not metric.is_decision and views[0].agrees_with(views[1]),
        )
        comparison = compare(first, second)
        widened = comparison.widened()
        doubt = self.doubts.get(b) or self.doubts.get(a)
        withheld = widened.reason or doubt or comparison.reason_to_withhold(self.min_coverage)
        shared = with_ties_shared(first), with_ties_shared(second)
        is_fixed = metric.top is not None and self.terms.policy.fixes(metric.top.size)
        return result(
            **vars(widened),
            withheld=withheld or self._doubt_about_comparator(a, b, metric, of_class),
            unguarded=comparison.spread.estimate,
            ties_shared=None if shared == (first, second) else compare(*shared).widened(),
            noise=comparison.noise(self.targets.n_entities, list_is_fixed=is_fixed),
        )

    def _weigh(self, scope: TargetScope, metric: Metric) -> Evidence:
        key = scope, evidence_kind(scope, metric)
        if key not in self._evidence:
            self._evidence[key] = weigh_evidence(scope, metric)
        return self._evidence[key]

    def _resample(self, views: Sequence[View]) -> None:
        new = [view for view in dict.fromkeys(views) if view not in self._measures]
        plans = dict(zip(new, self.resampler.each(self._plan, new), strict=True))
        self.resampler.run(tally for each in plans.values() for tally in _tallies(each.values()))
        self._measures |= plans

    def _plan(self, view: View) -> dict[str, Measure | Undefined]:
        by_class = view.scope.of_class is not None
        metrics = [m for m in self.metrics if not self.targets.classes or m.is_decision == by_class]
        return plan(view, metrics, self.terms)

    def _doubt_about_comparator(
        self, a: str, b: str, metric: Metric, of_class: ClassName | None
    ) -> str | None:
        if b in self.declared_direction:
            return None
        # A slice may be too small to show what the whole file does.
        if self.whole and (doubt := self.whole._doubt_about_comparator(a, b, metric, of_class)):
            return doubt
        view = self.view(b, of_class, beside=a)
        for name, auc in aucs_that_show_direction(view.scope, metric).items():
            if (view, name) not in self._inverted:
                measure = self._measures.get(view, {}).get(name) or auc(view)
                self._inverted[view, name] = is_below_chance(measure, self.resampler)
            if self._inverted[view, name]:
                return "comparator_looks_inverted"
        if metric.has_units:
            if view not in self._misscaled:
                self._misscaled[view] = looks_misscaled(view, self.resampler)
            if self._misscaled[view]:
                return "comparator_looks_misscaled"
        return None


def _tallies(measures: Iterable[Measure | Undefined]) -> Iterator[Tally]:
    for measure in measures:
        if isinstance(measure, Measure):
            yield from measure.tallies + with_ties_shared(measure).tallies
