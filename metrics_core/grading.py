"""`grade`: outcomes and scores in; estimates, paired differences and band matrices out."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from metrics_core import bands
from metrics_core.arms import Arm, ArmInput, read_arm
from metrics_core.banding import BandingPolicy, is_whole_number
from metrics_core.evidence import Evidence, weigh_evidence
from metrics_core.guards import Comparison
from metrics_core.inversion import aucs_that_show_direction, is_below_chance
from metrics_core.measures import curves, lists, plan
from metrics_core.measures.measure import ListMeasure, Measure, Undefined
from metrics_core.registry import TASKS, Metric, Task, find_metric, standard_metrics
from metrics_core.resampling import Resampler, Tally
from metrics_core.results import (
    BandCount,
    BandMatrix,
    ClassName,
    Cut,
    Difference,
    Estimate,
    Support,
)
from metrics_core.scale import looks_misscaled
from metrics_core.scopes import Scope, View
from metrics_core.targets import Targets

MAX_SEED = 2**53 - 1  # the largest integer that JSON carries exactly


def grade(
    y: ArrayLike,
    arms: Mapping[str, ArmInput],
    *,
    entities: ArrayLike | None = None,
    times: ArrayLike | None = None,
    task: Task = "binary",
    metrics: Iterable[str] | None = None,
    resamples: int = 2000,
    seed: int = 0,
    policy: BandingPolicy | None = None,
    min_coverage: float = 0.5,
    declared_direction: Collection[str] = (),
    threads: int | None = None,
) -> "Grading":
    """Measure every arm against the outcomes `y`, on one set of entity resamples.

    An arm holds a score for each target, or NaN where it has none. For a multiclass task it is a
    mapping from class to scores, or the predicted classes. Without `entities`, each row is its own.
    `declared_direction` names the arms that are known to run forwards, in the units of `y`.
    """
    if task not in TASKS:
        raise ValueError(f"Unknown task {task!r}. Use one of {', '.join(TASKS)}.")
    if not isinstance(arms, Mapping):
        raise ValueError("arms must map each arm's name to its scores.")
    if not (is_whole_number(resamples) and resamples >= 1):
        raise ValueError("resamples must be a whole number of at least 1.")
    if not (is_whole_number(seed) and 0 <= seed <= MAX_SEED):
        raise ValueError(f"seed must be a whole number from 0 to {MAX_SEED}.")
    if threads is not None and not (is_whole_number(threads) and threads >= 1):
        raise ValueError("threads must be a whole number of at least 1.")
    if not (isinstance(min_coverage, Real) and 0 <= min_coverage <= 1):
        raise ValueError("min_coverage must be a number from 0 to 1.")
    if not isinstance(policy, BandingPolicy | None):
        raise ValueError("policy must be a BandingPolicy.")
    if isinstance(declared_direction, str) or not set(declared_direction) <= set(arms):
        raise ValueError("declared_direction must be a collection of names from arms.")

    targets = Targets(y, entities, times, task)
    return Grading(
        targets,
        {name: read_arm(name, given, targets) for name, given in arms.items()},
        _choose_metrics(metrics, targets),
        Resampler(targets.n_entities, resamples=int(resamples), seed=int(seed), threads=threads),
        policy=policy or BandingPolicy(),
        min_coverage=min_coverage,
        declared_direction=frozenset(declared_direction),
    )


def _choose_metrics(names: Iterable[str] | None, targets: Targets) -> list[Metric]:
    if names is None:
        standard = map(find_metric, standard_metrics(targets.task))
        return [metric for metric in standard if targets.knows_latest or not metric.is_decision]
    if isinstance(names, str):
        raise ValueError("metrics must be a collection of names, not one name.")
    metrics = [find_metric(name) for name in dict.fromkeys(names)]
    for metric in metrics:
        if targets.task not in metric.tasks:
            raise ValueError(f"{metric.name} does not apply to a {targets.task} task.")
        if metric.is_decision:
            targets.require_latest()
        if metric.name == "auc_within_time" and targets.time is None:
            raise ValueError("auc_within_time needs times.")
    return metrics


class Grading:
    """The result of `grade`.

    Each arm is resampled at once on the targets it covers. A pair that shares fewer targets than
    that is resampled when it is first asked for, on the same weights.
    """

    def __init__(
        self,
        targets: Targets,
        arms: Mapping[str, Arm],
        metrics: Sequence[Metric],
        resampler: Resampler,
        *,
        policy: BandingPolicy,
        min_coverage: float,
        declared_direction: Collection[str],
    ) -> None:
        self.classes = targets.classes
        self._targets = targets
        self._arms = arms
        self._metrics = metrics
        self._resampler = resampler
        self._policy = policy
        self._min_coverage = min_coverage
        self._declared_direction = declared_direction
        self._scopes_by_arms: dict[tuple[frozenset[str], ClassName | None], Scope] = {}
        self._scopes_by_coverage: dict[tuple[bytes, ClassName | None], Scope] = {}
        self._views: dict[tuple[str, Scope], View] = {}
        self._measures: dict[View, dict[str, Measure | Undefined]] = {}
        self._evidence: dict[tuple[Scope, str], Evidence] = {}
        self._inverted: dict[tuple[View, str], bool] = {}
        self._misscaled: dict[View, bool] = {}
        views = [self._view(arm, None) for arm in arms]
        if any(metric.is_decision for metric in metrics):
            views += [
                self._view(name, of_class)
                for name, arm in arms.items()
                for of_class in self.classes
                if of_class in arm.scores
            ]
        self._resample(views)

    def metric(self, arm: str, name: str, *, of_class: ClassName | None = None) -> Estimate:
        """The arm's value on the targets that it covers, with a plain percentile interval."""
        self._graded_metric(name, of_class)
        view = self._view(arm, of_class)
        self._resample([view])
        return self._estimate(self._measures[view][name])

    def difference(
        self, a: str, b: str, name: str, *, of_class: ClassName | None = None
    ) -> Difference:
        """Candidate `a` minus reference `b`, paired and guarded."""
        metric = self._graded_metric(name, of_class)
        views = self._pair(a, b, of_class)
        self._resample(views)
        first, second = (self._measures[view][name] for view in views)
        estimates = self._estimate(first), self._estimate(second)
        result = partial(
            Difference,
            first=estimates[0],
            second=estimates[1],
            higher_is_better=metric.higher_is_better,
        )
        undefined = estimates[0].reason or estimates[1].reason
        if undefined or isinstance(first, Undefined) or isinstance(second, Undefined):
            return result(reason=undefined, withheld=undefined)

        scope = views[0].scope
        if (scope, name) not in self._evidence:
            self._evidence[scope, name] = weigh_evidence(scope, metric)
        compare = partial(
            Comparison,
            evidence=self._evidence[scope, name],
            resampler=self._resampler,
            higher_is_better=metric.higher_is_better,
            same_scores=not metric.is_decision and views[0].agrees_with(views[1]),
        )
        comparison = compare(first, second)
        widened = comparison.widened()
        withheld = widened.reason or comparison.reason_to_withhold(self._min_coverage)
        if not withheld and b not in self._declared_direction:
            withheld = self._doubt_about_comparator(views[1], metric)
        shared = _with_ties_shared(first), _with_ties_shared(second)
        return result(
            **vars(widened),
            withheld=withheld,
            unguarded=comparison.spread.estimate,
            ties_shared=None if shared == (first, second) else compare(*shared).widened(),
        )

    def band_matrix(self, a: str, b: str, *, of_class: ClassName | None = None) -> BandMatrix:
        """The entities that both arms cover, by the band each arm gives them."""
        first, second = map(_rankable, self._pair(a, b, of_class))
        return bands.band_matrix(first, second, self._policy)

    def band_counts(self, arm: str, *, of_class: ClassName | None = None) -> list[BandCount]:
        return bands.band_counts(_rankable(self._view(arm, of_class)), self._policy)

    def cut(self, arm: str, name: str, *, of_class: ClassName | None = None) -> Cut | None:
        """Where a decision metric's list ends. None when the arm ranks no entity."""
        top = self._graded_metric(name, of_class).top
        if top is None:
            raise ValueError(f"{name} is not a decision metric, so it has no cut.")
        view = self._view(arm, of_class)
        if not (view.has_scores and view.scope.support.n_entities):
            return None
        return lists.describe_cut(view, top, self._policy)

    def support(self, arm: str | None = None, *, of_class: ClassName | None = None) -> Support:
        """The counts over the targets that an arm covers, or over all of them."""
        return self._scope([] if arm is None else [arm], of_class).support

    def auc_by_time(self, arm: str) -> dict[int, float | None]:
        """The AUC at each prediction time. Empty beyond MAX_PREDICTION_TIMES of them."""
        if self._targets.task != "binary":
            raise ValueError(f"auc does not apply to a {self._targets.task} task.")
        return {
            time: auc.observed(self._resampler) if isinstance(auc, Measure) else None
            for time, auc in curves.auc_at_each_time(self._view(arm, None)).items()
        }

    def _graded_metric(self, name: str, of_class: ClassName | None) -> Metric:
        metric = find_metric(name)
        if metric not in self._metrics:
            _choose_metrics([name], self._targets)  # says why, if it could not have been
            raise ValueError(f"{name} was not graded. Name it in metrics.")
        if self.classes and metric.is_decision and of_class is None:
            raise ValueError(f"{name} is measured for one class at a time. Give of_class.")
        if of_class is not None and not metric.is_decision:
            raise ValueError(f"{name} is not measured by class. Leave out of_class.")
        return metric

    def _scope(self, arms: Collection[str], of_class: ClassName | None) -> Scope:
        """The targets that all these arms cover. Equal coverage gives the very same scope."""
        key = frozenset(arms), of_class
        if key not in self._scopes_by_arms:
            if of_class is not None and of_class not in self.classes:
                raise ValueError(f"{of_class!r} is not a class of y.")
            covered = np.ones(self._targets.size, dtype=np.bool_)
            for arm in arms:
                if arm not in self._arms:
                    raise ValueError(f"Unknown arm {arm!r}. The arms are {list(self._arms)}.")
                covered &= self._arms[arm].covered
            self._scopes_by_arms[key] = self._scopes_by_coverage.setdefault(
                (np.packbits(covered).tobytes(), of_class), Scope(self._targets, covered, of_class)
            )
        return self._scopes_by_arms[key]

    def _view(self, arm: str, of_class: ClassName | None, beside: str | None = None) -> View:
        scope = self._scope([arm] if beside is None else [arm, beside], of_class)
        return self._views.setdefault((arm, scope), View(self._arms[arm], scope))

    def _pair(self, a: str, b: str, of_class: ClassName | None) -> tuple[View, View]:
        return self._view(a, of_class, beside=b), self._view(b, of_class, beside=a)

    def _resample(self, views: Sequence[View]) -> None:
        new = [view for view in dict.fromkeys(views) if view not in self._measures]
        if not new:
            return
        plans = [self._plan(view) for view in new]
        self._resampler.run(
            tally for each in plans for measure in each.values() for tally in _tallies(measure)
        )
        self._measures.update(zip(new, plans, strict=True))

    def _plan(self, view: View) -> dict[str, Measure | Undefined]:
        by_class = view.scope.of_class is not None
        metrics = [m for m in self._metrics if not self.classes or m.is_decision == by_class]
        return plan(view, metrics, self._policy)

    def _estimate(self, measure: Measure | Undefined) -> Estimate:
        if isinstance(measure, Undefined):
            return Estimate(reason=measure.reason)
        return measure.spread(self._resampler).estimate

    def _doubt_about_comparator(self, view: View, metric: Metric) -> str | None:
        for name, auc in aucs_that_show_direction(view.scope, metric).items():
            if (view, name) not in self._inverted:
                measure = self._measures[view].get(name) or auc(view)
                self._inverted[view, name] = is_below_chance(measure, self._resampler)
            if self._inverted[view, name]:
                return "comparator_looks_inverted"
        if self._targets.task == "regression" and self._is_misscaled(view):
            return "comparator_looks_misscaled"
        return None

    def _is_misscaled(self, view: View) -> bool:
        if view not in self._misscaled:
            self._misscaled[view] = looks_misscaled(view, self._resampler)
        return self._misscaled[view]


def _with_ties_shared(measure: Measure) -> Measure:
    return (isinstance(measure, ListMeasure) and measure.ties_shared) or measure


def _tallies(measure: Measure | Undefined) -> tuple[Tally, ...]:
    if isinstance(measure, Undefined):
        return ()
    return measure.tallies + _with_ties_shared(measure).tallies


def _rankable(view: View) -> View:
    if not (view.scope.is_binary and view.has_scores):
        raise ValueError("Bands need a binary task, or of_class and scores for that class.")
    return view
