"""The banding policy: how a ranking is cut into bands, a list and an alert budget."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import pairwise
from numbers import Integral, Real

from metrics_core.registry import ListSize

UNBANDED = "unbanded"
DEFAULT_LIST_SHARE = Fraction(10, 100)
DEFAULT_ALERT_SHARE = Fraction(1, 100)


@dataclass(frozen=True)
class Band:
    """Entities scoring at least `min_score`, or within the cumulative `top_fraction`."""

    name: str
    min_score: float | None = None
    top_fraction: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise ValueError("A band needs a name.")
        if self.name == UNBANDED:
            raise ValueError(f"The name {UNBANDED!r} is kept for entities below the lowest band.")
        if (self.min_score is None) == (self.top_fraction is None):
            raise ValueError(f"Band {self.name!r} needs exactly one of min_score and top_fraction.")
        if self.min_score is not None and not is_finite_number(self.min_score):
            raise ValueError(f"The min_score of band {self.name!r} must be a finite number.")
        if self.top_fraction is not None and not (
            is_finite_number(self.top_fraction) and 0 < self.top_fraction <= 1
        ):
            raise ValueError(
                f"The top_fraction of band {self.name!r} must be above 0 and at most 1."
            )


@dataclass(frozen=True)
class BandingPolicy:
    """Bands from the highest down. Without sizes, the list is 10% of entities and alerts 1%."""

    bands: tuple[Band, ...] = ()
    list_size: int | None = None
    alert_budget: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "bands", tuple(self.bands))
        if len({band.name for band in self.bands}) < len(self.bands):
            raise ValueError("Band names must be unique.")
        if self.min_scores and self.top_fractions:
            raise ValueError("Define every band by min_score, or every band by top_fraction.")
        if any(higher <= lower for higher, lower in pairwise(self.min_scores)):
            raise ValueError("Bands must be ordered by strictly descending min_score.")
        if any(inner >= outer for inner, outer in pairwise(self.top_fractions)):
            raise ValueError("Bands must be ordered by strictly ascending top_fraction.")
        for name, size in (("list_size", self.list_size), ("alert_budget", self.alert_budget)):
            if size is not None and not (is_whole_number(size) and size >= 1):
                raise ValueError(f"{name} must be a whole number of at least 1.")

    @property
    def band_names(self) -> list[str]:
        return [*(band.name for band in self.bands), UNBANDED]

    @property
    def min_scores(self) -> list[float]:
        return [band.min_score for band in self.bands if band.min_score is not None]

    @property
    def top_fractions(self) -> list[Fraction]:
        # Read as the decimal that was written: the float 0.07 is a little more than 7%.
        shares = (band.top_fraction for band in self.bands)
        return [Fraction(str(share)) for share in shares if share is not None]

    def n_top(
        self, size: ListSize, *, n_covered: float, n_entities: float, whole: bool = True
    ) -> float:
        """The length of a list, when `n_covered` of the `n_entities` are ranked."""
        if size == "list":
            fixed, share, of = self.list_size, DEFAULT_LIST_SHARE, n_entities
        elif size == "budget":
            fixed, share, of = self.alert_budget, DEFAULT_ALERT_SHARE, n_entities
        else:
            assert isinstance(size, Fraction)
            fixed, share, of = None, size, n_covered
        return min(int(fixed) if fixed else top_count(share, of, whole=whole), n_covered)

    def fixes(self, size: ListSize) -> bool:
        """Whether this list is as long however many entities there are."""
        return bool({"list": self.list_size, "budget": self.alert_budget}.get(str(size)))

    def for_part(self, n_entities: float, *, of: float) -> "BandingPolicy":
        """With lists that take the same share of a part as they do of the whole."""

        def scaled(size: int | None) -> int | None:
            return size and max(int(top_count(int(size) / Fraction(of), n_entities)), 1)

        return replace(
            self, list_size=scaled(self.list_size), alert_budget=scaled(self.alert_budget)
        )


def top_count(share: Fraction, n_entities: float, *, whole: bool = True) -> float:
    """Rounded up to an `int`, unless the entities themselves are not `whole`."""
    exact = share * Fraction(n_entities)
    return math.ceil(exact) if whole else float(exact)


def is_whole_number(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def is_finite_number(value: object) -> bool:
    try:
        return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    except OverflowError:  # an integer too large for a float
        return False
