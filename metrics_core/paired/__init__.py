"""Intervals for case-by-case differences, candidate minus baseline. Start at `samples`.

This module holds only names, so that a policy can be checked without loading NumPy.
"""

from dataclasses import dataclass
from typing import Literal

from metrics_core.decisions import Kind

BOUNDED = "bounded_paired_difference@1"
CONDITIONAL_EXACT = "conditional_exact_paired_difference@1"
EXACT_UNCONDITIONAL = "exact_unconditional_paired_difference@1"
ORDER_STATISTIC = "order_statistic_paired_difference@1"
BOOTSTRAP = "paired_bootstrap@1"
RATE_METHODS = (BOUNDED, CONDITIONAL_EXACT, EXACT_UNCONDITIONAL)

LARGEST_ADVISED_SIZE = 100_000

Obstacle = Literal["missing_pairs", "wrong_side", "too_many_cases", "no_interval"]


@dataclass(frozen=True)
class PairedInterval:
    """An infinite bound is a side left open. With no interval at all, there is a `reason`."""

    estimate: float | None = None
    lower: float | None = None
    upper: float | None = None
    reason: str | None = None  # why no rule may be decided on it


@dataclass(frozen=True, kw_only=True)
class Widened(PairedInterval):
    """A `resampled` interval, made to reach at least `unseen` to each side of the estimate."""

    resampled: PairedInterval
    unseen: float


@dataclass(frozen=True)
class Bar:
    """What the lower bound of `sign` × the differences has to clear for a rule to pass."""

    sign: int
    height: float
    is_strict: bool


def bars_of(kind: Kind, margin: float, *, higher_is_better: bool) -> list[Bar]:
    """The PASS column of the decision table, in the form that sample sizes are sought in."""
    if kind == "equivalence":
        return [Bar(sign, -margin, is_strict=True) for sign in (1, -1)]
    sign = 1 if higher_is_better else -1
    return [Bar(sign, margin, True) if kind == "superiority" else Bar(sign, -margin, False)]
