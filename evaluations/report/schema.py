"""The shape of a report. The published JSON Schemas are generated from these types."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, field

from metrics_core.blocks import (
    BandCount,
    BandMatrix,
    Block,
    Bounds,
    Calibration,
    Count,
    Curves,
    Decile,
    GroupComparison,
    Measurement,
    Power,
    SwapSet,
    Total,
)
from metrics_core.decisions import Kind, Outcome, Overall
from protocols.rules import Claim, Safeguard, Slice
from tessera_core.remedies import Remedy

Fingerprint = Annotated[str, Meta(pattern="^[0-9a-f]{64}$")]
Status = Literal["graded", "skipped", "failed"]
GateStatus = Literal["passed", "failed", "not_evaluated"]
PassCondition = Literal[
    "paired_delta_ci_lower_gt_margin",
    "paired_delta_ci_upper_lt_minus_margin",
    "paired_delta_ci_lower_ge_minus_margin",
    "paired_delta_ci_upper_le_margin",
    "paired_delta_ci_within_margins",
]


class Warning(Block):
    reason: str
    message: str


class Weighting(Block, kw_only=True):
    """Over each entity's latest target. Metrics and figures are about the weighted entities."""

    column: str
    weighted_entities: float
    effective_entities: Annotated[float, Meta(description="Equal ones that would tell as much.")]


class LabelBasis(Block, kw_only=True):
    label: str
    name: str
    task: Literal["binary", "multiclass", "regression"]
    n_targets: Count
    n_entities: Count
    n_positive_targets: Count | None = None
    n_prediction_times: Count
    n_masked: Annotated[dict[str, Count], Meta(description="Of the whole build, by reason.")] = {}
    target_set_fingerprint: Fingerprint
    weights: Weighting | None = None
    resampled_groups: Annotated[
        Count | None, Meta(description="Random groups of entities, if not each on its own.")
    ] = None


class Basis(Block, kw_only=True):
    """What was graded, under which protocol, and by which engine."""

    basis: Literal["model_eval", "baseline_eval"]
    protocol_id: str | None = None
    protocol_name: str | None = None
    protocol_fingerprint: Fingerprint | None = None
    dataset_id: str
    dataset_fingerprint: Fingerprint
    target_set_fingerprint: Fingerprint
    labels: list[LabelBasis]
    resamples: Count
    engine_version: str
    point_in_time: str


class ArmLabel(Block, kw_only=True):
    """One arm on one label, over the targets that it covers."""

    label: str
    status: Status
    reason: str | None = None
    n_targets: Count | None = None
    n_covered: Count | None = None
    covered_target_set_fingerprint: Fingerprint | None = None
    median_score_age_seconds: float | None = None
    n_rows_without_target: Count | None = None
    n_rows_set_aside: Count | None = None
    n_rows_unused: Count | None = None
    distinct_scores: Count | None = None
    metrics: dict[str, Measurement] | None = None
    undefined_metrics: Annotated[dict[str, str], Meta(description="Metric to reason.")] = {}
    auc_by_time: dict[str, float] | None = None


class ModelBlock(Block, kw_only=True):
    name: str
    fingerprint: Fingerprint
    labels: list[ArmLabel]


class NamedEstimate(Measurement):
    name: str


class CheckLabel(Block, kw_only=True):
    """One reference check on one label. `model_beats_baseline` is a bare sign, and no verdict."""

    label: str
    status: Status
    reason: str | None = None
    skip_reason: str | None = None
    baseline_metric: NamedEstimate | None = None
    n_train_targets: Count | None = None
    n_test_targets: Count | None = None
    model_beats_baseline: bool | None = None
    metrics: dict[str, Measurement] | None = None


class BaselineBlock(Block, kw_only=True):
    arm: str
    status: Status
    reason: str | None = None
    labels: list[CheckLabel]


class GateLabel(Block, kw_only=True):
    label: str
    metric: str
    status: GateStatus
    reason: str | None = None
    model: Measurement | None = None
    reference: Measurement | None = None
    delta: float | None = None
    delta_ci95: Bounds | None = None


class Gate(Block, kw_only=True):
    """Passed when each label's `delta` and the lower bound of its interval reach these minimums."""

    gate: Literal["G1"]
    status: GateStatus
    reason: str | None = None
    reference: str
    min_delta: float
    min_lower_bound: float
    labels: list[GateLabel]


class LeakedRow(Block):
    row: Count
    entity: Annotated[str, Meta(pattern="^hash:[0-9a-f]+$")]


class ComparatorBlock(Block, kw_only=True):
    arm: str
    slot: str | None = None
    name: str
    fingerprint: Fingerprint
    status: Literal["graded", "failed"]
    reason: str | None = None
    message: str | None = None
    violations: list[LeakedRow]
    violation_count: Count
    labels: list[ArmLabel]


class Cut(Block, kw_only=True):
    """Where a metric's list ends. `shared_value` is the metric with a tie there shared evenly."""

    n_top: Total
    positives: Total
    cut_score: float
    above_cut_score: Total
    at_cut_score: Total
    shared_value: float | None = None


class DecisionLabel(Block, kw_only=True):
    """A binary label, or one class of a multiclass label against the rest."""

    label: str
    of_class: str | None = field(name="class", default=None)
    status: Literal["graded", "not_applicable", "failed"]
    reason: str | None = None
    n_entities: Count | None = None
    n_positive_entities: Count | None = None
    arms: dict[str, dict[str, Measurement]] | None = None
    undefined_metrics: dict[str, dict[str, str]] = {}
    cuts: dict[str, dict[str, Cut]] | None = None
    band_counts: dict[str, list[BandCount]] | None = None
    band_matrices: list[BandMatrix] | None = None


class DecisionMetrics(Block):
    decision_unit: Literal["entity_latest_target"]
    labels: list[DecisionLabel]


class Criterion(Block, kw_only=True):
    """One label, metric and reference. Without a value it has only a `reason`.

    `delta` is model minus reference in the metric's own units, on the targets that both cover.
    `decision` answers the rule. `beats_at_margin` always means better by more than `margin`.
    """

    label: str
    of_class: str | None = field(name="class", default=None)
    metric: str
    arm: str
    slot: str | None = None
    slice: Slice | None = None
    arm_value: float | None = None
    arm_ci95: Bounds | None = None
    margin: float
    rule: PassCondition
    rule_id: Annotated[str | None, Meta(description="Absent under the default rule.")] = None
    safeguard: Annotated[Safeguard | None, Meta(description="The one that added it.")] = None
    kind: Kind = "superiority"
    model: Measurement | Literal["absent"] | None = None
    delta: float | None = None
    delta_ci95: Bounds | None = None
    allowance: Annotated[
        float | None, Meta(description="How many times wider the other candidates make it.")
    ] = None
    beats_at_margin: bool | None = None
    is_loss: Annotated[bool, Meta(description="For a safeguard: proven worse.")] = False
    decision: Outcome | None = None
    reason: str | None = None
    power: Power | None = None


class Money(Block):
    """The protocol's value model."""

    value_per_positive: Annotated[float | str, Meta(description="Or the column that has each one.")]
    cost_per_contact: float


class Worth(Block, kw_only=True):
    """A label's figures, or one class's, by arm. An arm is left out where one is undefined."""

    label: str
    of_class: str | None = field(name="class", default=None)
    status: Literal["graded", "not_applicable", "failed"]
    reason: str | None = None
    gains: Curves | None = None
    profit: Curves | None = None
    value_capture: dict[str, dict[str, Measurement]] = {}
    deciles: dict[str, list[Decile]] = {}
    calibration: dict[str, Calibration] = {}
    swap_sets: dict[str, SwapSet] = {}
    groups: list[GroupComparison] = []


class SliceDifference(Block, kw_only=True):
    """Model minus reference in one slice. One that is not judged has only a `reason`."""

    metric: str
    of_class: str | None = field(name="class", default=None)
    arm: str
    model_value: float | None = None
    arm_value: float | None = None
    delta: float | None = None
    delta_ci95: Bounds | None = None
    worse: Annotated[bool, Meta(description="Even allowing for all the comparisons.")] = False
    reason: str | None = None


class SliceResult(Block, kw_only=True):
    value: Annotated[str | None, Meta(description="Null for the targets that have none.")]
    n_targets: Count
    n_entities: Count
    differences: list[SliceDifference]


class SliceColumn(Block):
    """Thin slices, and those past the limit, are counted but never named."""

    column: str
    slices: list[SliceResult]
    n_withheld_slices: Count
    n_withheld_targets: Count


class LabelSlices(Block, kw_only=True):
    """They are no part of the verdict. `allowed_for` counts the comparisons behind each flag."""

    label: str
    status: Literal["exploratory", "failed"]
    reason: str | None = None
    allowed_for: Count | None = None
    columns: list[SliceColumn] = []


class ApiCall(Block):
    method: Literal["GET", "POST"]
    path: str
    body: dict[str, Any] | None = None


class Recompute(Block):
    """What an auditor needs to get this report again."""

    fingerprints: dict[str, Fingerprint]
    seeds: dict[str, Count]
    api_calls: list[ApiCall]


class Verdict(Block, kw_only=True):
    protocol_id: str
    protocol_fingerprint: Fingerprint
    provenance: Literal["production", "exploratory"]
    overall: Literal["pass", "fail", "inconclusive", "bar_only"]
    claim: Annotated[Claim, Meta(description="What a pass shows.")] = "superiority"
    headline: str
    criteria: list[Criterion]
    losses: Annotated[list[Criterion], Meta(description="Proven, but not criteria.")] = []
    recompute: Recompute


class Standing(Block, kw_only=True):
    """One candidate. `value` is on the leaderboard's metric."""

    model: str
    model_id: str
    report_id: str
    overall: Overall
    value: Measurement | None = None
    is_behind: Annotated[bool, Meta(description="Proven worse than the first.")]
    criteria: list[Criterion]


class Leaderboard(Block, kw_only=True):
    """By verdict, and then by `metric`. Only a report with its figures has the `standings`."""

    label: str
    metric: str
    n_candidates: Count
    place: Count
    first_report_id: str
    standings: list[Standing] = []


class _Common(Block, kw_only=True):
    report_id: str
    project_id: str
    environment: Literal["live", "test"]
    warnings: list[Warning]
    remedies: list[Remedy] = []
    evaluation_basis: Basis
    baselines: list[BaselineBlock]
    value_model: Money | None = None
    worth: list[Worth] = []


class BaselineReport(_Common, kw_only=True):
    """The bar that a model must clear under a protocol."""

    verdict: Verdict
    banding_policy: dict[str, Any]
    banding_policy_fingerprint: Fingerprint
    comparators: list[ComparatorBlock]
    decision_metrics: DecisionMetrics


class ModelReport(_Common, kw_only=True):
    """A model against each reference. An automatic evaluation has none of a protocol's blocks."""

    model_id: str
    model: ModelBlock
    gates: list[Gate]
    beats_baseline_at_margin: list[Criterion]
    verdict: Verdict | None = None
    banding_policy: dict[str, Any] | None = None
    banding_policy_fingerprint: Fingerprint | None = None
    comparators: list[ComparatorBlock] | None = None
    decision_metrics: DecisionMetrics | None = None
    slices: list[LabelSlices] = []
    leaderboard: Leaderboard | None = None


Report = BaselineReport | ModelReport
REPORT_TYPES: dict[str, type[Report]] = {"baseline_eval": BaselineReport, "model_eval": ModelReport}


def json_schema(basis: str) -> dict[str, Any]:
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$id": f"https://spec.tessera.dev/schemas/{basis}_report.json",
        **msgspec.json.schema(REPORT_TYPES[basis]),
    }


def decode_report(basis: str, report_json: str) -> Report:
    return msgspec.json.decode(report_json, type=REPORT_TYPES[basis])
