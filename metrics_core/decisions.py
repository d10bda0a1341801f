"""The one decision table: from an interval and a margin to an outcome. After oloproof's."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

Kind = Literal["superiority", "non_inferiority", "equivalence"]
Outcome = Literal["PASS", "FAIL", "INSUFFICIENT_EVIDENCE"]
Overall = Literal["pass", "fail", "inconclusive"]
KINDS: tuple[Kind, ...] = get_args(Kind)
BY_ID_ORDER = "depends_on_id_order"


@dataclass(frozen=True)
class Decision:
    outcome: Outcome
    reason: str


def undecided(reason: str) -> Decision:
    return Decision("INSUFFICIENT_EVIDENCE", reason)


def decide(
    lower: float | None,
    upper: float | None,
    *,
    margin: float = 0.0,
    kind: Kind = "superiority",
    higher_is_better: bool = True,
) -> Decision:
    """Judge the interval of candidate minus reference, given in the metric's own units.

    An infinite bound is a side known to be open. None or NaN is no interval, and decides nothing.
    """
    _check_rule(kind, margin)
    if lower is None or upper is None or not lower <= upper:
        return undecided("interval_unavailable")
    if not higher_is_better:
        lower, upper = -upper, -lower

    if kind == "equivalence":
        if -margin < lower and upper < margin:
            return Decision("PASS", "interval_within_margins")
        if upper <= -margin or lower >= margin:
            return Decision("FAIL", "interval_outside_margins")
        return undecided("interval_overlaps_margins")

    bar = "margin" if margin else "zero"
    if kind == "superiority":
        if lower > margin:
            return Decision("PASS", f"difference_above_{bar}")
        if upper <= margin:
            return Decision("FAIL", f"difference_below_{bar}")
    else:
        if lower >= -margin:
            return Decision("PASS", "lower_bound_above_margin")
        if upper < -margin:
            return Decision("FAIL", "upper_bound_below_margin")
    if math.isinf(lower) or math.isinf(upper):
        return undecided("interval_unbounded")
    return undecided(f"interval_overlaps_{bar}")


def overall(outcomes: Iterable[str]) -> Overall:
    """Any failure fails, and passing takes at least one outcome and every one of them."""
    seen = set(outcomes)
    if "FAIL" in seen:
        return "fail"
    return "pass" if seen == {"PASS"} else "inconclusive"


def _check_rule(kind: Kind, margin: float) -> None:
    if kind not in KINDS:
        raise ValueError(f"Unknown kind of rule {kind!r}. Use one of {', '.join(KINDS)}.")
    if not 0 <= margin < math.inf:
        raise ValueError("A margin must be a finite number of at least 0.")
    if margin == 0 and kind != "superiority":
        raise ValueError(f"A rule of kind {kind} needs a margin above 0.")
