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
    count: Count
    positives: Count


class BandMatrix(Block):
    """The entities that two arms both cover, by the band that each gives them."""

    rows: str
    columns: str
    bands: list[str]
    counts: list[list[Count]]
    positives: list[list[Count]]


class Point(Block, kw_only=True):
    """A list of the top `n_top` entities, which are this `share` of those ranked."""

    n_top: Count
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

    n_entities: Count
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
    n_targets: Count
    predicted: float
    observed: Measurement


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
    gained: Measurement | None = None
    withheld: Withheld = None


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
