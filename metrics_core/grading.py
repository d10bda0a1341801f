"""`grade`: outcomes and scores in; estimates, paired differences and band matrices out."""

from collections.abc import Collection, Iterable, Mapping
from numbers import Real
from typing import Any

from numpy.typing import ArrayLike

from metrics_core.arms import ArmInput, read_arm
from metrics_core.banding import BandingPolicy, is_whole_number
from metrics_core.bands import by_band
from metrics_core.binning import Coded
from metrics_core.blocks import BandCount, BandMatrix, GroupComparison, Power
from metrics_core.by_group import GROUPS
from metrics_core.decisions import Kind
from metrics_core.figures import Figures, draw_figures
from metrics_core.frames import Frame, Table
from metrics_core.groups import LARGEST, Largest, compare_groups
from metrics_core.measures import curves, lists
from metrics_core.measures.measure import Measure
from metrics_core.measuring import Measurer
from metrics_core.money import ValueModel
from metrics_core.power import power_of
from metrics_core.registry import (
    NET_VALUE,
    TASKS,
    THEIR_LIST,
    Metric,
    Task,
    declared_metric,
    find_metric,
    standard_metrics,
    worth_metrics,
)
from metrics_core.resampling import Resampler
from metrics_core.results import ClassName, Difference, Estimate, ListEnd, Support
from metrics_core.slices import SliceIndex, Slices, SliceValue, compare_slices
from metrics_core.targets import Targets

MAX_SEED = 2**53 - 1  # the largest integer that JSON carries exactly


def grade(
    y: ArrayLike | Frame,
    arms: Mapping[str, ArmInput] | Frame | Iterable[str],
    *,
    label: str | None = None,
    entities: ArrayLike | None = None,
    times: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    task: Task = "binary",
    metrics: Iterable[str] | None = None,
    resamples: int = 2000,
    seed: int = 0,
    policy: BandingPolicy | None = None,
    value_model: ValueModel | None = None,
    slices: Mapping[str, ArrayLike | Coded] | Frame | Iterable[str] | None = None,
    min_coverage: float = 0.5,
    declared_direction: Collection[str] = (),
    doubts: Mapping[str, str] | None = None,
    class_weights: Mapping[str, Mapping[Any, float]] | None = None,
    threads: int | None = None,
    by_entity: bool = False,
) -> "Grading":
    """Measure every arm against the outcomes `y`, on one set of entity resamples.

    An arm holds a score for each target, or NaN where it has none. For a multiclass task it is a
    mapping from class to scores, or the predicted classes. Without `entities`, each row is its own.
    `declared_direction` names the arms that are known to run forwards, in the units of `y`.
    `doubts` gives a reason for each arm that is to be measured, but judged in no difference.
    `class_weights` multiply an arm's scores when its class is chosen, and nowhere else.
    `slices` holds columns by name, each with a value for every target.
    `weights` say how many copies of itself each target stands for.
    Over 50,000 entities are resampled in random groups, unless `by_entity`.

    `arms` and `slices` may be frames. Or `y` is a frame and `label` names its column of outcomes;
    then any other column may be given by its name.

    >>> grade(frame, ["new", "old"], label="churned", entities="id")  # doctest: +SKIP
    """
    table = Table(y, label)
    y, arms, slices = table.outcomes, table.arms(arms), table.by_name(slices, "slices")
    entities, times = table.column(entities, "entities"), table.column(times, "times")
    if task not in TASKS:
        raise ValueError(f"Unknown task {task!r}. Use one of {', '.join(TASKS)}.")
    if not isinstance(arms, Mapping):
        raise ValueError("arms must map each arm's name to its scores, or be a frame of them.")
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
    if not isinstance(value_model, ValueModel | None):
        raise ValueError("value_model must be a ValueModel.")
    if value_model and task != "binary":
        raise ValueError(f"A value model does not apply to a {task} task.")
    if not isinstance(slices, Mapping | None):
        raise ValueError("slices must map each column's name to its values.")
    if isinstance(declared_direction, str) or not set(declared_direction) <= set(arms):
        raise ValueError("declared_direction must be a collection of names from arms.")
    if not isinstance(doubts, Mapping | None) or not set(doubts or ()) <= set(arms):
        raise ValueError("doubts must map names from arms to reasons.")

    by_class = class_weights or {}
    if not isinstance(by_class, Mapping) or not set(by_class) <= set(arms):
        raise ValueError("class_weights must map names from arms to weights by class.")

    policy = policy or BandingPolicy()
    targets = Targets(
        y,
        entities,
        times,
        task,
        weights=table.column(weights, "weights"),
        weights_must_count=bool(policy.list_size or policy.alert_budget or value_model),
        values=table.column(value_model.values, "value_per_positive") if value_model else None,
    )
    measurer = Measurer(
        targets,
        {name: read_arm(name, given, targets, by_class.get(name)) for name, given in arms.items()},
        _choose_metrics(metrics, targets, value_model),
        Resampler(
            targets.n_entities,
            resamples=int(resamples),
            seed=int(seed),
            threads=threads,
            may_group=not by_entity,
        ),
        terms=lists.ListTerms(policy, value_model),
        min_coverage=min_coverage,
        declared_direction=frozenset(declared_direction),
        doubts=dict(doubts or {}),
    )
    columns = {name: SliceIndex(name, given, targets) for name, given in (slices or {}).items()}
    return Grading(measurer, columns)


def _choose_metrics(
    names: Iterable[str] | None, targets: Targets, value_model: ValueModel | None
) -> list[Metric]:
    if names is None:
        in_money = worth_metrics(
            targets.task,
            has_value_model=value_model is not None,
            has_negative=targets.has_negative_outcome,
        )
        usual = map(find_metric, [*standard_metrics(targets.task), *in_money])
        return [metric for metric in usual if targets.knows_latest or not metric.is_decision]
    if isinstance(names, str):
        raise ValueError("metrics must be a collection of names, not one name.")
    metrics = [declared_metric(name) for name in dict.fromkeys(names)]
    for metric in metrics:
        if targets.task not in metric.tasks:
            raise ValueError(f"{metric.name} does not apply to a {targets.task} task.")
        if metric.is_decision:
            targets.require_latest()
        if metric.name == "auc_within_time" and targets.time is None:
            raise ValueError("auc_within_time needs times.")
        if metric.name == NET_VALUE and value_model is None:
            raise ValueError(f"{NET_VALUE} needs a value_model.")
    return metrics


class Grading:
    """The result of `grade`.

    Each arm is resampled at once on the targets it covers. A pair that shares fewer targets than
    that is resampled when it is first asked for, on the same weights, and so are the figures.
    """

    def __init__(self, measurer: Measurer, columns: Mapping[str, SliceIndex]) -> None:
        self.classes = measurer.targets.classes
        self.resampled_groups = GROUPS if measurer.resampler.is_grouped else None
        self.measurer = measurer
        self._columns = columns
        measurer.resample_every_arm()

    def metric(self, arm: str, name: str, *, of_class: ClassName | None = None) -> Estimate:
        """The arm's value on the targets that it covers, with a plain percentile interval."""
        self._graded_metric(name, of_class)
        [measure] = self.measurer.measures([self.measurer.view(arm, of_class)], name)
        return self.measurer.estimate(measure)

    def difference(
        self, a: str, b: str, name: str, *, of_class: ClassName | None = None
    ) -> Difference:
        """Candidate `a` minus reference `b`, paired and guarded."""
        return self.measurer.difference(a, b, self._graded_metric(name, of_class), of_class)

    def power(
        self,
        a: str,
        b: str,
        name: str,
        margin: float = 0.0,
        kind: Kind = "superiority",
        *,
        of_class: ClassName | None = None,
    ) -> Power:
        """What this test set can detect and, if it leaves the rule undecided, what would decide."""
        return power_of(self.difference(a, b, name, of_class=of_class), margin, kind)

    def figures(
        self, candidate: str | None = None, *, of_class: ClassName | None = None
    ) -> Figures:
        """Each arm's curves and tables, and the candidate against every other arm."""
        self.measurer.targets.require_latest()
        if self.classes and of_class is None:
            raise ValueError("Figures are drawn for one class at a time. Give of_class.")
        self.measurer.scope([] if candidate is None else [candidate], of_class)
        return draw_figures(self.measurer, candidate, of_class)

    def within(
        self, column: str, value: SliceValue, *, metrics: Iterable[str] | None = None
    ) -> "Grading | None":
        """The grading of one slice. None when it has too few entities to be shown."""
        rows, chosen = self._column(column).rows_of(value), self._some_metrics(metrics)
        return None if rows is None else Grading(self.measurer.part(rows, chosen), {})

    def with_arms(self, names: Mapping[str, str]) -> "Grading":
        """Only these arms, by their new names. Nothing is resampled again."""
        return Grading(self.measurer.with_arms(names), self._columns)

    def slices(
        self,
        candidate: str,
        references: Iterable[str] | None = None,
        *,
        metrics: Iterable[str] | None = None,
        families: int = 1,
    ) -> Slices:
        """The candidate against each reference, in every slice.

        `families` is the number of such searches that are read together, as for several labels.
        """
        if isinstance(references, str):
            raise ValueError("references must be a collection of names, not one name.")
        if not (is_whole_number(families) and families >= 1):
            raise ValueError("families must be a whole number of at least 1.")
        measurer = self.measurer
        named = dict.fromkeys(measurer.arms if references is None else references)
        others = [arm for arm in named if arm != candidate]
        measurer.scope([candidate, *others], None)  # refuses an unknown arm
        chosen = self._some_metrics(metrics)
        return compare_slices(measurer, self._columns, candidate, others, chosen, families=families)

    def groups(
        self,
        column: str,
        *,
        reference: SliceValue | Largest = LARGEST,
        of_class: ClassName | None = None,
    ) -> GroupComparison | None:
        """How each arm's one list treats the groups of a slice column, beside a reference group.

        None when every group is too thin to be shown.
        """
        if not self.measurer.scope([], of_class).is_binary:
            raise ValueError("Groups are compared on a binary task, or for one class: of_class.")
        return compare_groups(self.measurer, column, self._column(column), reference, of_class)

    def band_matrix(self, a: str, b: str, *, of_class: ClassName | None = None) -> BandMatrix:
        """The entities that both arms cover, by the band each arm gives them."""
        rows, columns = self.measurer.pair(a, b, of_class)
        if not (rows.scope.is_binary and rows.has_scores and columns.has_scores):
            raise ValueError("Bands need a binary task, or of_class and scores for that class.")
        return BandMatrix(a, b, *by_band(rows, columns, self.measurer.terms.policy))

    def band_counts(self, arm: str, *, of_class: ClassName | None = None) -> list[BandCount]:
        matrix = self.band_matrix(arm, arm, of_class=of_class)
        return [
            BandCount(band, matrix.counts[place][place], matrix.positives[place][place])
            for place, band in enumerate(matrix.bands)
        ]

    def cut(self, arm: str, name: str, *, of_class: ClassName | None = None) -> ListEnd | None:
        """Where a decision metric's list ends. None when the arm ranks no entity."""
        top = self._graded_metric(name, of_class).top
        if top is None:
            raise ValueError(f"{name} is not a decision metric, so it has no cut.")
        if name == THEIR_LIST:
            raise ValueError(f"{name} has no cut of its own: the reference sets it.")
        view = self.measurer.view(arm, of_class)
        if not view.scope.is_binary:
            raise ValueError(f"A cut counts positives, and {name} has none.")
        if lists.why_unranked(view):
            return None
        return lists.describe_cut(view, top, self.measurer.terms)

    def support(self, arm: str | None = None, *, of_class: ClassName | None = None) -> Support:
        """The counts over the targets that an arm covers, or over all of them."""
        return self.measurer.scope([] if arm is None else [arm], of_class).support

    def auc_by_time(self, arm: str) -> dict[int, float | None]:
        """The AUC at each prediction time. Empty beyond MAX_PREDICTION_TIMES of them."""
        measurer = self.measurer
        if measurer.targets.task != "binary":
            raise ValueError(f"auc does not apply to a {measurer.targets.task} task.")
        return {
            time: auc.observed(measurer.resampler) if isinstance(auc, Measure) else None
            for time, auc in curves.auc_at_each_time(measurer.view(arm, None)).items()
        }

    def _column(self, name: str) -> SliceIndex:
        if name not in self._columns:
            raise ValueError(f"Unknown slice column {name!r}. Name it in slices.")
        return self._columns[name]

    def _some_metrics(self, names: Iterable[str] | None) -> list[Metric]:
        measurer = self.measurer
        if names is None:
            return list(measurer.metrics)
        return _choose_metrics(names, measurer.targets, measurer.terms.value_model)

    def _graded_metric(self, name: str, of_class: ClassName | None) -> Metric:
        metric = find_metric(name)
        if name == THEIR_LIST and self.measurer.targets.task == "binary":
            self.measurer.targets.require_latest()
        elif metric not in self.measurer.metrics:
            self._some_metrics([name])  # says why, if it could not have been
            raise ValueError(f"{name} was not graded. Name it in metrics.")
        if self.classes and metric.is_decision and of_class is None:
            raise ValueError(f"{name} is measured for one class at a time. Give of_class.")
        if of_class is not None and not metric.is_decision:
            raise ValueError(f"{name} is not measured by class. Leave out of_class.")
        return metric
