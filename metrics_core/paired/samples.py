"""A metric's paired differences: their interval, and how it would narrow with more like them.

The exact methods put every missing pair at its worst for the bound in hand.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np

from metrics_core.arrays import Flags, Floats, Integers, count
from metrics_core.paired import (
    BOOTSTRAP,
    BOUNDED,
    CONDITIONAL_EXACT,
    EXACT_UNCONDITIONAL,
    ORDER_STATISTIC,
    Bar,
    PairedInterval,
    Widened,
    bounded,
    quantiles,
)

NO_OBSERVATIONS = PairedInterval(reason="no_observations")
# By name, since two of them load SciPy or numba.
_RATE_MODULES = {
    BOUNDED: "bounded",
    CONDITIONAL_EXACT: "conditional",
    EXACT_UNCONDITIONAL: "unconditional",
}


@dataclass(kw_only=True)
class PairedSample(ABC):
    method: str
    missing: int = 0

    @property
    @abstractmethod
    def size(self) -> int:
        """The pairs that were observed on both sides."""

    @cached_property
    def interval(self) -> PairedInterval:
        return self._interval() if self.size else NO_OBSERVATIONS

    @abstractmethod
    def _interval(self) -> PairedInterval: ...

    @abstractmethod
    def would_clear(self, bar: Bar, sizes: Integers) -> Flags:
        """Whether a sample of each size would, with the same make-up and nothing missing."""

    def _scaled(self, part: int, sizes: Integers) -> Integers:
        """The same share of each size, rounded half to even in exact arithmetic."""
        whole, rest = np.divmod(part * sizes, self.size)
        scaled: Integers = whole + (2 * rest + whole % 2 > self.size)
        return scaled


@dataclass(kw_only=True)
class Rates(PairedSample):
    """Pass or fail on each side."""

    paired: int
    gains: int
    losses: int
    method: str = BOUNDED

    @property
    def size(self) -> int:
        return self.paired

    def _interval(self) -> PairedInterval:
        bound, total = self._module.rate_lower_bound, self.paired + self.missing
        return PairedInterval(
            (self.gains - self.losses) / self.paired,
            bound(self.gains, self.losses + self.missing, total),
            -bound(self.losses, self.gains + self.missing, total),
        )

    def would_clear(self, bar: Bar, sizes: Integers) -> Flags:
        good, bad = (self._scaled(part, sizes) for part in (self.gains, self.losses)[:: bar.sign])
        clear: Flags = self._module.rates_clear(np.minimum(good, sizes - bad), bad, sizes, bar)
        return clear

    @property
    def _module(self) -> Any:
        return import_module(f"{__package__}.{_RATE_MODULES[self.method]}")


@dataclass(kw_only=True)
class BoundedScores(PairedSample):
    """Scores within a declared range, which is `span` wide."""

    differences: Floats
    span: float
    method: str = BOUNDED

    @property
    def size(self) -> int:
        return len(self.differences)

    def _interval(self) -> PairedInterval:
        values, counts = self._grouped
        lower, upper = (
            sign
            * bounded.lower_bound(np.append(sign * values, -1), np.append(counts, self.missing))
            for sign in (1, -1)
        )
        return PairedInterval(float(self.differences.mean()), lower * self.span, upper * self.span)

    def would_clear(self, bar: Bar, sizes: Integers) -> Flags:
        values, counts = self._grouped
        log_wealth = counts @ bounded.log_returns(bar.sign * values, bar.height / self.span)
        return bounded.has_won(np.outer(sizes / self.size, log_wealth))

    @cached_property
    def _grouped(self) -> tuple[Floats, Floats]:
        return bounded.grouped(self.differences / self.span)


@dataclass(kw_only=True)
class Quantile(PairedSample):
    """The quantile of the differences, which is not the difference of two quantiles."""

    differences: Floats
    level: Fraction
    method: str = ORDER_STATISTIC

    @property
    def size(self) -> int:
        return len(self.differences)

    def _interval(self) -> PairedInterval:
        low, high = quantiles.bounding_ranks(self.size + self.missing, self.level)
        ranks = math.ceil(self.level * self.size), low - self.missing, high
        ascending = np.sort(self.differences)
        estimate, lower, upper = (quantiles.at_rank(ascending, rank) for rank in ranks)
        return PairedInterval(estimate, lower, upper)

    def would_clear(self, bar: Bar, sizes: Integers) -> Flags:
        values = bar.sign * self.differences
        below = count(values <= bar.height if bar.is_strict else values < bar.height)
        level = self.level if bar.sign > 0 else 1 - self.level
        return quantiles.few_enough_below(self._scaled(below, sizes), sizes, level)


@dataclass(kw_only=True)
class Resampled(PairedSample):
    """An interval from `bootstrap`. It rests on the observed pairs alone."""

    paired: int
    found: PairedInterval
    method: str = BOOTSTRAP

    @property
    def size(self) -> int:
        return self.paired

    def _interval(self) -> PairedInterval:
        return self.found

    def would_clear(self, bar: Bar, sizes: Integers) -> Flags:
        """Noise falls with the square root of the size, and room for the unseen with the size."""
        found, unseen = self.found, 0.0
        if isinstance(self.found, Widened):
            found, unseen = self.found.resampled, self.found.unseen
        estimate, bound = self.found.estimate, found.lower if bar.sign > 0 else found.upper
        assert estimate is not None
        assert bound is not None
        shrinkage = self.size / sizes
        reach = np.maximum(abs(estimate - bound) * np.sqrt(shrinkage), unseen * shrinkage)
        clear: Flags = bar.sign * estimate - reach > bar.height
        return clear
