"""The shape of the blocks that say what a verdict is worth: figures, slices and power."""

from typing import Annotated, Literal

from msgspec import Meta, field

from evaluations.report.blocks import Block, Count, Estimate, Interval
from metrics_core.decisions import Outcome

BY_ID_ORDER = "depends_on_id_order"

Withheld = Annotated[str | None, Meta(description="The guard that forbids judging it.")]


class Money(Block):
    """The protocol's value model."""

    value_per_positive: float
    cost_per_contact: float


class Point(Block, kw_only=True):
    """A list of the top `n_top` entities, which are this `share` of those ranked."""

    n_top: Count
    share: float
    is_list: Annotated[bool, Meta(description="It is the protocol's own list.")] = False
    value: float
    ci95: Interval
    withheld: Withheld = None


class Curves(Block):
    """Each arm on the entities it covers, and the model minus each reference on those both do."""

    arms: dict[str, list[Point]]
    differences: dict[str, list[Point]] = {}


class Group(Block, kw_only=True):
    """`found` counts positives or, for a regression, adds amounts. `rate` is that per entity."""

    n_entities: Count
    found: float
    rate: Estimate | None = None


class Decile(Group, kw_only=True):
    decile: Count
    lift: float | None = None
    captured: Annotated[float | None, Meta(description="Down to and with this decile.")] = None


class CalibrationBin(Block):
    n_targets: Count
    predicted: float
    observed: Estimate


class Calibration(Block):
    """`mean_gap` is between predicted and observed, over the targets' bins."""

    bins: list[CalibrationBin]
    predicted: float
    observed: float
    mean_gap: float


class SwapSet(Block, kw_only=True):
    """The list when the model replaces a reference. `gained` is `found`, entering less leaving."""

    n_top: Count
    staying: Group
    entering: Group
    leaving: Group
    gained: Estimate | None = None
    withheld: Withheld = None


class Worth(Block, kw_only=True):
    """A label's figures, or one class's, by arm. An arm is left out where one is undefined."""

    label: str
    of_class: str | None = field(name="class", default=None)
    status: Literal["graded", "not_applicable", "failed"]
    reason: str | None = None
    gains: Curves | None = None
    profit: Curves | None = None
    value_capture: dict[str, dict[str, Estimate]] = {}
    deciles: dict[str, list[Decile]] = {}
    calibration: dict[str, Calibration] = {}
    swap_sets: dict[str, SwapSet] = {}


class SliceDifference(Block, kw_only=True):
    """Model minus reference in one slice. One that is not judged has only a `reason`."""

    metric: str
    of_class: str | None = field(name="class", default=None)
    arm: str
    model_value: float | None = None
    arm_value: float | None = None
    delta: float | None = None
    delta_ci95: Interval | None = None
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


class Power(Block, kw_only=True):
    """At 80% power. An undecided criterion has `entities_needed`, or why no number would do."""

    smallest_detectable: Annotated[
        float | None, Meta(description="How far past the rule's bar, in the metric's units.")
    ] = None
    entities_needed: Count | None = None
    more_entities: Count | None = None
    list_size_needed: Count | None = None
    likely_decision: Outcome | None = None
    never: str | None = None
