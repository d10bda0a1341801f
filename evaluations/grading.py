"""Hands one label's targets and arms to `metrics_core`."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from threadpoolctl import threadpool_limits

from evaluations.arms import Arm, HoldOut
from evaluations.inputs import RESAMPLES, Inputs
from metrics_core import Grading, grade
from metrics_core.binning import Coded
from metrics_core.leaderboard import allowance, is_behind
from metrics_core.money import ValueModel
from metrics_core.registry import (
    MAX_PREDICTION_TIMES,
    THEIR_LIST,
    Metric,
    find_metric,
    primary_metric,
    standard_metrics,
    worth_metrics,
)
from metrics_core.slices import SliceIndex
from protocols.criteria import MODEL_ARM
from protocols.models import Protocol
from protocols.rules import Slice
from tessera_core.datasets.weighing import require_countable
from tessera_core.tables.id_order import run_numbers


@dataclass(frozen=True)
class GradedLabel:
    hold_out: HoldOut
    arms: dict[str, Arm]
    metrics: list[Metric]
    grading: Grading
    contest: "Contest | None" = None  # if the model is one of several
    _slices: dict[tuple[Slice, str], Grading | None] = field(default_factory=dict)

    @property
    def label_id(self) -> str:
        return self.hold_out.label.id

    @property
    def candidate(self) -> str | None:
        return MODEL_ARM if MODEL_ARM in self.arms else None

    @property
    def target_metrics(self) -> list[Metric]:
        """Those over all the targets, which need no list."""
        return [metric for metric in self.metrics if not metric.is_decision]

    @property
    def decision_metrics(self) -> list[Metric]:
        """Those that count positives."""
        return [each for each in self.metrics if each.top and "regression" not in each.tasks]

    @property
    def value_captures(self) -> list[Metric]:
        return [each for each in self.metrics if each.top and "regression" in each.tasks]

    @property
    def ranked_classes(self) -> list[str | None]:
        """What a list can be drawn up for: each class, or the binary label itself (None)."""
        return [str(name) for name in self.grading.classes] or [None]

    @cached_property
    def model_looks_inverted(self) -> bool:
        """By the test that a comparator is put to."""
        metric = primary_metric(self.hold_out.task)
        if not (self.candidate and self.has(metric)) or self.grading.classes:
            return False
        as_a_comparator = self.grading.difference(MODEL_ARM, MODEL_ARM, metric)
        return as_a_comparator.withheld == "comparator_looks_inverted"

    def has(self, metric: str) -> bool:
        return find_metric(metric) in self.metrics

    def classes_of(self, metric: Metric) -> list[str | None]:
        return self.ranked_classes if metric.is_decision else [None]

    def within(self, part: Slice | None, metric: str) -> Grading | None:
        """None when the slice is too thin to show."""
        if part is None:
            return self.grading
        if (part, metric) not in self._slices:
            # A rule's slice need not be one of its column's groups, so it is a column of its own.
            measurer, inside = self.grading.measurer, self.hold_out.rows_in(part)
            alone = SliceIndex(part.column, Coded(range(2), inside), measurer.targets)
            sliced = Grading(measurer, {part.column: alone})
            self._slices[part, metric] = sliced.within(part.column, 1, metrics=[metric])
        return self._slices[part, metric]


class Contest:
    """All the candidates on one label, graded in one pass on what their verdicts need."""

    def __init__(
        self,
        inputs: Inputs,
        hold_out: HoldOut,
        candidates: Mapping[str, Arm],
        references: Mapping[str, Arm],
    ) -> None:
        """`candidates` are by the models' ids."""
        self._candidates, self._references = list(candidates), list(references)
        required = [*inputs.requirements(hold_out.label.id), *inputs.safeguards(hold_out.label)]
        needed = {primary_metric(hold_out.task), *(each.metric for each in required)}
        # A win on the pooled AUC comes with a warning if it does not hold within each time.
        needed |= {"auc_within_time"} if "auc" in needed else set()
        self._all = grade_label(inputs, hold_out, {**candidates, **references}, only=needed)
        self._allowances: dict[tuple[str, str, str | None, Slice | None], float] = {}

    @classmethod
    def among(
        cls, inputs: Inputs, hold_out: HoldOut, candidates: Mapping[str, Arm], arms: dict[str, Arm]
    ) -> "Contest | None":
        """`arms` are those of any one candidate's report. None for a model that is alone."""
        references = {key: arm for key, arm in arms.items() if key != MODEL_ARM}
        return cls(inputs, hold_out, candidates, references) if candidates else None

    def graded(self, model_id: str) -> GradedLabel:
        """With this candidate as the model."""
        names = {MODEL_ARM: model_id} | {key: key for key in self._references}
        return replace(
            self._all,
            arms={new: self._all.arms[old] for new, old in names.items()},
            grading=self._all.grading.with_arms(names),
            contest=self,
            _slices={},
        )

    def allowance(self, arm: str, metric: str, of_class: str | None, part: Slice | None) -> float:
        """A metric that no verdict needs takes that of the primary one."""
        if not (metric == THEIR_LIST or self._all.has(metric)):
            metric, of_class = primary_metric(self._all.hold_out.task), None
        key = arm, metric, of_class, part
        if key not in self._allowances:
            grading = self._all.within(part, metric)
            assert grading
            found = allowance(grading, self._candidates, arm, metric, of_class=of_class)
            self._allowances[key] = found
        return self._allowances[key]

    def is_behind(self, model_id: str, best_id: str, metric: str) -> bool:
        return is_behind(self._all.grading, self._candidates, model_id, best_id, metric)


def grade_label(
    inputs: Inputs,
    hold_out: HoldOut,
    arms: dict[str, Arm],
    *,
    only: Collection[str] | None = None,
    contest: Contest | None = None,
) -> GradedLabel:
    """`only` names the metrics to grade, when not all are wanted."""
    targets, protocol = hold_out.targets, inputs.protocol
    _require_identical_targets(hold_out, arms)
    metrics = [each for each in _metrics(hold_out, protocol) if only is None or each.name in only]
    terms: dict[str, Any] = {}
    if protocol:
        terms = {"policy": protocol.banding_policy, "min_coverage": protocol.terms["min_coverage"]}
        if (money := protocol.terms.get("value_model")) and hold_out.task == "binary":
            value: Any = hold_out.worth if protocol.worth_column else money["value_per_positive"]
            terms["value_model"] = ValueModel(value, money["cost_per_contact"])
    if hold_out.weights is not None:
        require_countable(hold_out.label, hold_out.weights)  # A period's may not be.
        terms["weights"] = hold_out.weights.to_numpy()
    threadpool_limits(1, user_api="blas")  # Its idle threads spin, and arms have their own.
    grading = grade(
        targets["value"].to_numpy(),
        {key: arm.scores for key, arm in arms.items()},
        entities=run_numbers(hold_out.is_latest),
        times=targets["time"].dt.epoch("us").to_numpy(),
        task=hold_out.task,
        metrics=[metric.name for metric in metrics],
        slices={name: each.groups[1] for name, each in hold_out.slices.items()},
        resamples=RESAMPLES,
        seed=inputs.seed,
        by_entity=inputs.by_entity,
        declared_direction=[key for key, arm in arms.items() if arm.direction_declared],
        doubts={key: arm.doubts[0].reason for key, arm in arms.items() if arm.doubts},
        class_weights={key: arm.class_weights for key, arm in arms.items()},
        **terms,
    )
    return GradedLabel(hold_out, arms, metrics, grading, contest)


def _require_identical_targets(hold_out: HoldOut, arms: dict[str, Arm]) -> None:
    """A difference means nothing unless both arms scored the very targets that the build names."""
    keys = hold_out.targets.select("entity", "time")
    as_built = hold_out.fingerprint == hold_out.file.test_fingerprint
    if not (as_built and all(arm.keys.equals(keys) for arm in arms.values())):
        raise ValueError("The arms were not scored on the same targets.")


def _metrics(hold_out: HoldOut, protocol: Protocol | None) -> list[Metric]:
    """Those of the label's task. Decision metrics need a protocol's banding policy."""
    named = protocol.named_metrics if protocol else set()
    in_money = worth_metrics(
        hold_out.task,
        has_value_model=bool(protocol and protocol.terms.get("value_model")),
        has_negative=hold_out.has_negative_outcome,
    )
    names = [*standard_metrics(hold_out.task), *in_money, *sorted(named)]
    if 1 < hold_out.n_prediction_times <= MAX_PREDICTION_TIMES:
        names.insert(1, "auc_within_time")
    return [
        metric
        for metric in map(find_metric, dict.fromkeys(names))
        if hold_out.task in metric.tasks and (protocol or not metric.is_decision)
    ]
