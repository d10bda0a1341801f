"""The order and the bands of scored entities, for a grading and for a list that is acted on."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from metrics_core.arrays import Floats, Integers, count, read_numbers, run_ends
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
    order, n = descending_order(values), len(values)
    reach = np.arange(n + 1)
    return Ranked(
        order=order,
        band=band_at_each_place(band_ends(values, policy, reach), reach),
        band_names=policy.band_names,
        list_size=int(policy.n_top("list", n_covered=n, n_entities=n)),
        alert_budget=int(policy.n_top("budget", n_covered=n, n_entities=n)),
    )


def descending_order(scores: Floats) -> Integers:
    """Indices from the highest score down, with ties in the order given and NaN last."""
    # Two SIMD sorts are several times faster than one stable sort. A NaN would turn SIMD off.
    keys = np.fmin(-scores, np.inf)
    order = np.argsort(keys)
    ends_tie = run_ends(keys[order])
    if ends_tie.all():
        return order
    tie_number: Integers = np.cumsum(ends_tie) - ends_tie
    return np.sort(tie_number << 32 | order) & 0xFFFFFFFF


def band_ends(
    scores: Floats, policy: BandingPolicy, reach: Integers | Floats, *, whole: bool = True
) -> Floats:
    """The places taken up to the end of each of the policy's `band_names`.

    `reach[k]` is the number of places that the top k of these scores take up.
    """
    total = reach[-1].item()
    ends = [reach[count(scores >= float(min_score))] for min_score in policy.min_scores]
    ends += [top_count(share, total, whole=whole) for share in policy.top_fractions]
    return np.array([*ends, total], dtype=np.float64)


def band_at_each_place(ends: Floats, reach: Integers | Floats) -> Integers:
    """The band in which each entity starts, from the top down."""
    sizes = np.diff(np.searchsorted(reach[:-1], ends[:-1]), prepend=0, append=len(reach) - 1)
    return np.repeat(np.arange(len(sizes)), sizes)
