"""Several candidates, judged together so that the best of many equals is no win.

Each bound is moved out by the factor that the largest standardised difference, over the joint
resamples, exceeds a single one by (Westfall and Young's max-t). Twins get a factor of 1.
"""

from collections.abc import Sequence

import numpy as np

from metrics_core.arrays import Floats
from metrics_core.grading import Grading
from metrics_core.measures.measure import Measure
from metrics_core.noise import TAIL, bonferroni
from metrics_core.results import ClassName


def allowance(
    grading: Grading,
    candidates: Sequence[str],
    reference: str,
    name: str,
    *,
    of_class: ClassName | None = None,
) -> float:
    """By how much to stretch each candidate's difference from the reference."""
    measurer, differences = grading.measurer, []
    measurer.resample_pairs(reference, [(each, of_class) for each in candidates])
    for each in candidates:
        ours, theirs = measurer.measures(measurer.pair(each, reference, of_class), name)
        if isinstance(ours, Measure) and isinstance(theirs, Measure):
            with np.errstate(over="ignore", invalid="ignore"):
                differences.append(
                    ours.draws(measurer.resampler) - theirs.draws(measurer.resampler)
                )
    return _largest_over_single(np.array(differences)[:, 1:]) if len(differences) > 1 else 1.0


def is_behind(grading: Grading, candidates: Sequence[str], arm: str, best: str, name: str) -> bool:
    """Whether the arm is worse than the best, though any other could have been that (Hsu)."""
    others = [each for each in candidates if each != arm]
    difference = grading.difference(arm, best, name)
    if difference.is_worse() == difference.is_worse(len(others)):  # No allowance could matter.
        return difference.is_worse()
    return difference.stretched(allowance(grading, others, arm, name)).is_worse()


def _largest_over_single(draws: Floats) -> float:
    """`draws` has a row for each difference, and a column for each resample."""
    most = bonferroni(len(draws))
    draws = draws[:, np.isfinite(draws).all(axis=0)]
    if not draws.size:
        return most
    with np.errstate(over="ignore", invalid="ignore"):
        centred = draws - draws.mean(axis=1, keepdims=True)
        spread = np.sqrt((centred * centred).mean(axis=1))
    if not np.isfinite(spread).all():
        return most
    standardised = centred[spread > 0] / spread[spread > 0, np.newaxis]
    if len(standardised) < 2:
        return 1.0
    place = int(TAIL * standardised.shape[1])
    ordered = np.sort(standardised)
    single = ordered[:, -1 - place].mean(), -ordered[:, place].mean()
    joint = np.sort(standardised.max(axis=0))[-1 - place], -np.sort(standardised.min(axis=0))[place]
    # Two lists that differ in one entity have so few values that a tail may be empty.
    factors = (
        each / alone if alone > 0 else most for each, alone in zip(joint, single, strict=True)
    )
    return float(np.clip(max(factors), 1.0, most))
