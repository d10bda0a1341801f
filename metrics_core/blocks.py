"""Results that a grading gives and a report holds as they are. It loads no NumPy.

The fields have the report's names. The properties are names that programs calling `grade` rely on.
"""

from typing import Annotated

import msgspec
from msgspec import Meta

from metrics_core.decisions import Outcome
from metrics_core.results import Estimate

Bounds = Annotated[list[float], Meta(min_length=2, max_length=2)]
Count = Annotated[int, Meta(ge=0)]
# What entities or targets stand for: whole, unless their sampling weights have fractions.
Total = Count | Annotated[float, Meta(ge=0)]
Withheld = Annotated[str | None, Meta(description="The guard that forbids judging it.")]


class Block(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Measurement(Block):
    """A value and its 95% entity-level bootstrap interval."""

    value: float
    ci95: Bounds

    @staticmethod
    def of(estimate: Estimate) -> "Measurement | None":
        if estimate.value is None or estimate.lower is None or estimate.upper is None:
            return None
        return Measurement(estimate.value, [estimate.lower, estimate.upper])

    @property
    def lower(self) -> float:
        return self.ci95[0]

    @property
    def upper(self) -> float:
        return self.ci95[1]


class BandCount(Block):
    band: str
    count: Total
    positives: Total


class BandMatrix(Block):
    """The entities that two arms both cover, by the band that each gives them."""

    rows: str
    columns: str
    bands: list[str]
    counts: list[list[Total]]
    positives: list[list[Total]]


class Point(Block, kw_only=True):
    """A list of the top `n_top` entities, which are this `share` of those ranked."""

    n_top: Total
    share: float
    is_list: Annotated[bool, Meta(description="It is the protocol's own list.")] = False
    value: float
    ci95: Bounds
    withheld: Withheld = None

    @property
    def estimate(self) -> Estimate:
        return Estimate(self.value, self.ci95[0], self.ci95[1])


class Curves(Block):
    """Each arm on the entities it covers, and the model minus each reference on those both do."""

    arms: dict[str, list[Point]]
    differences: dict[str, list[Point]] = {}


class Group(Block, kw_only=True):
    """`found` counts positives or, for a regression, adds amounts. `rate` is that per entity."""

    n_entities: Total
    found: float
    rate: Measurement | None = None


class Decile(Group, kw_only=True):
    decile: Count
    lift: float | None = None
    captured: Annotated[float | None, Meta(description="Down to and with this decile.")] = None

    @property
    def number(self) -> int:
        return self.decile


class CalibrationBin(Block):
    n_targets: Total
    predicted: float
    observed: Measurement


class Calibration(Block):
    """`mean_gap` is between predicted and observed, over the targets' bins."""

    bins: list[CalibrationBin]
    predicted: float
    observed: float
    mean_gap: float
    slope: Annotated[
        Measurement | None, Meta(description="Of the outcome on the score's log-odds. 1 is right.")
    ] = None
    observed_to_expected: Measurement | None = None


class SwapSet(Block, kw_only=True):
    """The list when the model replaces a reference. `gained` is `found`, entering less leaving."""

    n_top: Total
    staying: Group
    entering: Group
    leaving: Group
    gained: Measurement | None = None
    withheld: Withheld = None


class GroupRate(Measurement):
    ratio: Annotated[Measurement | None, Meta(description="To the reference group's.")] = None


class GroupRates(Block, kw_only=True):
    """One group on one arm's list. The counts are of the test set's own entities."""

    value: str | int | None
    n_entities: Count
    n_positive_entities: Count
    share_on_list: GroupRate | None = None
    recall: GroupRate | None = None
    false_positive_rate: GroupRate | None = None


class GroupsOnList(Block):
    n_top: Total
    groups: list[GroupRates]
    n_withheld_groups: Count


class GroupComparison(Block):
    """The groups of one slice column on each arm's list. Thin ones are only counted."""

    column: str
    reference: str | int | None
    arms: dict[str, GroupsOnList]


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

    @property
    def detectable(self) -> float | None:
        return self.smallest_detectable

    @property
    def likely_outcome(self) -> Outcome | None:
        return self.likely_decision
