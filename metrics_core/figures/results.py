"""The figures that say what a verdict is worth. In a regression, a *rate* is a mean amount."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from metrics_core.results import Difference, Estimate

Value = TypeVar("Value", bound=Estimate)


@dataclass(frozen=True)
class Point(Generic[Value]):
    n_top: int
    share: float  # of the ranked entities
    is_list: bool  # the policy's own
    estimate: Value


@dataclass(frozen=True)
class Curves:
    """One metric over the length of the list. Each interval holds for its own point alone."""

    arms: dict[str, list[Point[Estimate]]]  # on the entities that the arm covers
    differences: dict[str, list[Point[Difference]]]  # by reference, on those that both cover


@dataclass(frozen=True)
class Group:
    n_entities: int
    found: float  # positives, or amounts
    rate: Estimate


@dataclass(frozen=True)
class Decile(Group):
    number: int  # from 1, at the top
    lift: float | None
    captured: float | None  # by this decile and those above it


@dataclass(frozen=True)
class Bin:
    n_targets: int
    predicted: float
    observed: Estimate


@dataclass(frozen=True)
class Calibration:
    bins: list[Bin]  # from the lowest scores up
    predicted: float
    observed: float
    mean_gap: float  # between predicted and observed, over the targets' bins


@dataclass(frozen=True)
class SwapSet:
    """What happens to the list when the candidate replaces a reference."""

    n_top: int
    staying: Group
    entering: Group
    leaving: Group
    gained: Difference  # what the entering entities bring, less what the leaving ones take


@dataclass(frozen=True)
class Figures:
    """An arm is left out of each figure that is undefined for it."""

    gains: Curves
    profit: Curves | None
    deciles: dict[str, list[Decile]]
    calibration: dict[str, Calibration]
    swaps: dict[str, SwapSet]  # by reference
