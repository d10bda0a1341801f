"""How fresh scores differ from graded ones, which can be seen before any outcome is known."""

import numpy as np

from metrics_core.arrays import Floats
from metrics_core.ranking import descending_order

LARGE_PSI = 0.25

_FEWEST = 30
_BINS = 10
_TIMES_AS_WIDE = 4
_NEW_TIE, _FEWEST_TIED = 0.05, 10
_LEAST_CORRELATION, _STANDARD_ERRORS = 0.1, 4


def psi(graded: Floats, fresh: Floats) -> float:
    """The population stability index, over the graded scores' deciles. A tie is never split."""
    edges = np.unique(np.quantile(graded, np.arange(1, _BINS) / _BINS, method="lower"))
    before, now = (
        (np.bincount(np.searchsorted(edges, each), minlength=len(edges) + 1) + 0.5) / len(each)
        for each in (graded, fresh)
    )
    return float(((now - before) * np.log(now / before)).sum())


def turnover(graded: Floats, fresh: Floats, share: float) -> float:
    """Of the same entities' top `share` by the fresh scores, how many are new there."""
    size = max(round(share * len(fresh)), 1)
    before, now = (descending_order(each)[0][:size] for each in (graded, fresh))
    return 1 - float(np.isin(now, before).mean())


def is_another_scale(graded: Floats, fresh: Floats) -> bool:
    """By ranges alone, since a graded sample may have had another mix of entities."""
    (low, *before, high), (least, *now, most) = (
        np.quantile(each, [0, 0.05, 0.5, 0.95, 1]) for each in (graded, fresh)
    )
    is_chance_before, is_chance_now = ((each >= 0) & (each <= 1) for each in (graded, fresh))
    if is_chance_before.all() and is_chance_now.mean() < 0.99:
        return True
    if len(fresh) < _FEWEST or least == most or low == high:
        return False
    if is_chance_now.all() and is_chance_before.mean() < 0.5:
        return True
    widths = [(high - low, most - least), (before[2] - before[0], now[2] - now[0])]
    return bool(
        not (low <= now[1] <= high or least <= before[1] <= most)
        or all(new >= _TIMES_AS_WIDE * old for old, new in widths)
        or all(old >= _TIMES_AS_WIDE * new for old, new in widths)
    )


def new_tie(graded: Floats, fresh: Floats) -> float | None:
    """The share of a tie far larger than the graded scores had, as a default value would make."""
    if len(fresh) > 1 and fresh.min() == fresh.max() and graded.min() < graded.max():
        return 1.0
    before, now = _largest_ties(graded), _largest_ties(fresh)
    # A tie may move to another value, as a percentile's does, but then it leaves its old one.
    moved = (share for value, share in before.items() if value not in now)
    for value, share in now.items():
        usual = before.get(value) or next(moved, 0)
        if share >= max(_NEW_TIE + 2 * usual, _FEWEST_TIED / len(fresh)):
            return share
    return None


def is_reversed(graded: Floats, fresh: Floats, shared: tuple[Floats, Floats]) -> bool:
    """`shared` are the two scores of the entities that have both. Failing those, shapes tell."""
    if len(shared[0]) >= _FEWEST and all(each.min() < each.max() for each in shared):
        correlation = float(np.corrcoef(_ranks(shared[0]), _ranks(shared[1]))[0, 1])
        if abs(correlation) > max(_LEAST_CORRELATION, _STANDARD_ERRORS / len(shared[0]) ** 0.5):
            return correlation < 0
    if len(fresh) < _FEWEST or (own := psi(graded, fresh)) < LARGE_PSI:
        return False
    return min(psi(graded, 1 - fresh), psi(graded, -fresh)) < own / _BINS


def _largest_ties(scores: Floats) -> dict[float, float]:
    """The share of each, the largest first."""
    values, counts = np.unique(scores, return_counts=True)
    largest = np.argsort(-counts, kind="stable")[:3]
    return {float(values[each]): float(counts[each] / len(scores)) for each in largest}


def _ranks(scores: Floats) -> Floats:
    _, places, counts = np.unique(scores, return_inverse=True, return_counts=True)
    ranks: Floats = (np.cumsum(counts) - counts / 2)[places]
    return ranks
