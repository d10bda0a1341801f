"""What scores look like when they are a confidence or a list, or are dated just too late."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from metrics_core.arrays import Flags, Floats

HOUR, DAY = 3600, 86_400

_LATEST = 10 * DAY  # Only a row that is out of step with its own file can be later still.
_FEWEST_LATE = 0.01  # of the targets
_MORE_THAN_CHANCE = 1 / 3  # A refresh that ignores the targets just misses a tenth of them.
_UNUSUAL = 3  # times the usual age, or the usual number of misses
_A_WHOLE_PERIOD = 0.85  # of the usual time between targets, since months differ
_OVER_A_PERIOD = 1.5
_NEARLY_ALL = 0.9
_EDGE = 0.52
_CLEARLY = 3  # standard errors
_FEWEST_LEVELS = 10
_MOST_STRAYS = 0.1  # of the rarer of yes and no


def yes_of_a_list(scores: Floats) -> float | None:
    """The higher value, if the scores have only two, apart from a few strays."""
    head = np.unique(scores[: len(scores) // 10], return_counts=True)[1]  # spares most a full sort
    if head.sum() - np.sort(head)[-2:].sum() > _MOST_STRAYS * len(scores) / 2:
        return None
    values, counts = np.unique(scores, return_counts=True)
    if len(values) < 2:
        return None
    pair = np.argpartition(counts, -2)[-2:]
    strays = len(scores) - counts[pair].sum()
    return float(values[pair].max()) if strays <= _MOST_STRAYS * counts[pair].min() else None


def stops_at_a_half(scores: Floats) -> bool:
    """Confidences reach down to a half and stop there, where chances would go on."""
    is_in_range = any(
        0.5 <= scores.min() / whole < _EDGE and scores.max() <= whole for whole in (1, 100)
    )
    return is_in_range and len(np.unique(scores)) > _FEWEST_LEVELS


@dataclass(frozen=True)
class Side:
    """The targets that have one of a column's two values."""

    ranks: Floats  # of their scores
    outcomes: Floats
    n_entities: int  # An entity's targets are alike, so they count once as evidence.

    @cached_property
    def slope(self) -> float:
        """The correlation of ranks and outcomes, or 0 if either is constant."""
        varies = len(self.ranks) and np.ptp(self.ranks) and np.ptp(self.outcomes)
        return float(np.corrcoef(self.ranks, self.outcomes)[0, 1]) if varies else 0.0

    @property
    def slope_in_errors(self) -> float:
        return self.slope * math.sqrt(self.n_entities)

    def rate_at_the_bottom(self) -> tuple[float, float]:
        """The share of positives in the lowest quarter of the scores, and its variance."""
        is_low = self.ranks <= np.quantile(self.ranks, 0.25)
        rate = float(self.outcomes[is_low].mean())
        return rate, rate * (1 - rate) / (self.n_entities * float(is_low.mean()))


def turns_between(sides: Sequence[Side]) -> bool:
    """Whether the scores rank forwards on one side of a class, and clearly backwards on the other.

    Whatever its scale, a confidence does: the surer a no, the less likely the outcome. So does a
    chance that is wrong about one segment. But even the least sure no is no likelier than a yes,
    whereas that segment's lowest scores are far likelier than the others' lowest.
    """
    back, forth = sorted(sides, key=lambda each: each.slope)
    if not (forth.slope > 0 and back.slope_in_errors < -_CLEARLY):
        return False
    apart = (forth.slope - back.slope) / math.sqrt(1 / back.n_entities + 1 / forth.n_entities)
    (no, no_variance), (yes, yes_variance) = back.rate_at_the_bottom(), forth.rate_at_the_bottom()
    return apart > _CLEARLY and no - yes <= _CLEARLY * math.sqrt(no_variance + yes_variance)


def differ_in_rate(sides: Sequence[Side]) -> bool:
    """Whether one side clearly has more positives, as it does if the class is a prediction."""
    if not all(each.n_entities for each in sides):
        return False
    one, other = (each.outcomes.mean() for each in sides)
    variance = np.concatenate([each.outcomes for each in sides]).var()
    error = math.sqrt(variance * sum(1 / each.n_entities for each in sides))
    return bool(abs(one - other) > _CLEARLY * error)


def rises_on_both(sides: Sequence[Side]) -> bool:
    """Whether the scores clearly rank forwards on each side, as no confidence in the class can."""
    return all(each.slope_in_errors > _CLEARLY for each in sides)


def late_targets(ages: Floats, missed_by: Floats, *, spacing: float) -> Flags:
    """Those whose row comes just too late, so that a far older one stands in.

    In seconds: the age of each target's score, the time from the target to its entity's next row,
    and the usual time between prediction times. NaN is no score, or no next row.

    Any slow refresh misses some targets narrowly by chance. So the misses must be many, or else
    stand out both from the usual age and from the misses that are a little wider.
    """
    far_older = ages > min(2 * DAY, spacing / 2)
    narrow = np.maximum(ages / 9, np.minimum(DAY, ages / 3)).clip(max=_LATEST)
    late: Flags = far_older & (missed_by > 0) & (missed_by <= narrow)
    if late.mean() > _MORE_THAN_CHANCE or not far_older.any():
        return late
    wide = (ages / 2).clip(max=_LATEST)
    missed = far_older & (missed_by > 0) & (missed_by <= np.maximum(wide, ages / 4))
    found = _out_of_step(ages, missed, spacing)
    unusual = far_older & (ages > _UNUSUAL * np.nanmedian(ages))
    # Where rows keep time with the targets and one is skipped, the next was plainly made for it.
    skipped = unusual & (ages >= _A_WHOLE_PERIOD * spacing)
    for stale, within in ((unusual, narrow), (skipped, wide)):
        late = stale & (missed_by > 0) & (missed_by <= within)
        wider = stale & (missed_by > within) & (missed_by <= 2 * within)
        if late.mean() >= _FEWEST_LATE and late.sum() > _UNUSUAL * wider.sum():
            found |= late
    return found


def _out_of_step(ages: Floats, missed: Flags, spacing: float) -> Flags:
    """The misses of a file that has a row for each period, and is on time for the other targets.

    They may be so many that the median age is theirs, so the others alone say what is usual.
    """
    others = ages[~missed & ~np.isnan(ages)]
    is_on_time = len(others) > 0 and np.quantile(others, _NEARLY_ALL) <= min(DAY, spacing / 9)
    late: Flags = missed & (ages < _OVER_A_PERIOD * spacing) & is_on_time
    skipped = late & (ages >= _A_WHOLE_PERIOD * spacing)
    return late if skipped.mean() >= _FEWEST_LATE else np.zeros_like(late)
