"""The order and the bands of scored entities, for a grading and for a list that is acted on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from metrics_core.arrays import (
    Codes,
    Floats,
    Integers,
    chunks,
    count,
    in_chunks,
    read_numbers,
    run_ends,
    take,
)
from metrics_core.banding import BandingPolicy, top_count


@dataclass(frozen=True, eq=False)
class Ranked:
    order: Integers  # indices of the scores, from the top down
    band: Integers  # at each place, an index into `band_names`
    band_names: list[str]  # ends with "unbanded"
    list_size: int
    alert_budget: int


def rank(scores: ArrayLike, policy: BandingPolicy) -> Ranked:
    """Rank and band entities as a grading would. The scores must be in entity id order."""
    values = read_numbers(scores, "scores")
    if np.isnan(values).any():
        raise ValueError("scores holds a missing value.")
    n = len(values)
    return Ranked(
        order=descending_order(values)[0].astype(np.int64),
        band=band_of_each_row(band_ends(values, policy, Places(n)), Places(n)).astype(np.int64),
        band_names=policy.band_names,
        list_size=int(policy.n_top("list", n_covered=n, n_entities=n)),
        alert_budget=int(policy.n_top("budget", n_covered=n, n_entities=n)),
    )


def descending_order(scores: Floats) -> tuple[Codes, Floats]:
    """Indices from the highest score down, and the scores so. Ties keep their order; NaN is last.

    One SIMD sort of integers, each a score's leading bits and then its index, is several times as
    fast as any sort of indices. Scores that differ only in later bits are put right afterwards.
    """
    index_bits = len(scores).bit_length()
    keys = in_chunks(_sort_key, scores)
    for some in chunks(len(keys)):
        keys[some] &= -1 << index_bits
        keys[some] |= np.arange(some.start, some.stop)
    keys.sort()
    order = in_chunks(lambda some: (some & ((1 << index_bits) - 1)).astype(np.uint32), keys)
    ranked = take(scores, order)
    keys >>= index_bits
    if len(astray := keys[1:][ranked[1:] > ranked[:-1]]):
        astray = astray[run_ends(astray)]
        starts, ends = (np.searchsorted(keys, astray, side) for side in ("left", "right"))
        sizes = ends - starts
        places = np.arange(sizes.sum()) + np.repeat(ends - sizes.cumsum(), sizes)
        from_places = places[np.argsort(-ranked[places], kind="stable")]
        order[places], ranked[places] = order[from_places], ranked[from_places]
    return order, ranked


def _sort_key(scores: Floats) -> Integers:
    """Integers that rise as the scores fall."""
    bits = np.fmin(0.0 - scores, np.inf).view(np.int64)
    return bits ^ ((bits >> 63) & np.iinfo(np.int64).max)


@dataclass(frozen=True, eq=False)
class Places:
    """The places that the rows of a ranking take up: one each, or else by `reach`."""

    n_rows: int
    reach: Floats | None = None  # ahead of each row, and last by all of them

    def ahead_of(self, rows: Any) -> Any:
        return rows if self.reach is None else self.reach[rows]

    @property
    def total(self) -> float:
        return self.n_rows if self.reach is None else float(self.reach[-1])

    def rows_within(self, places: Any) -> Any:
        """How many rows start within so many places."""
        if self.reach is None:
            return np.minimum(np.ceil(places).astype(np.int64), self.n_rows)
        return np.searchsorted(self.reach[:-1], places)


def band_ends(
    scores: Floats, policy: BandingPolicy, places: Places, *, whole: bool = True
) -> Floats:
    """The places taken up to the end of each of the policy's `band_names`."""
    ends = [places.ahead_of(count(scores >= float(least))) for least in policy.min_scores]
    ends += [top_count(share, places.total, whole=whole) for share in policy.top_fractions]
    return np.array([*ends, places.total], dtype=np.float64)


def band_of_each_row(ends: Floats, places: Places) -> NDArray[Any]:
    """The band in which each entity starts, from the top down."""
    sizes = np.diff(places.rows_within(ends[:-1]), prepend=0, append=places.n_rows)
    return np.repeat(np.arange(len(sizes), dtype=np.min_scalar_type(len(sizes))), sizes)
