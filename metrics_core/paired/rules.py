"""A rule applied to a sample: its decision, and the sample size that would decide it."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from metrics_core.decisions import Decision, Kind, decide, undecided
from metrics_core.paired import BOOTSTRAP, LARGEST_ADVISED_SIZE, Bar, Obstacle, bars_of
from metrics_core.paired.samples import PairedSample

_FEWEST_LATER_SIZES, _MOST_LATER_SIZES = 64, 2048


@dataclass(frozen=True)
class PairedRule:
    kind: Kind
    margin: float = 0.0
    higher_is_better: bool = True
    max_missing_fraction: float | None = None

    def decide(self, sample: PairedSample) -> Decision:
        if reason := self._reason_to_withhold(sample):
            return undecided(reason)
        return decide(
            sample.interval.lower,
            sample.interval.upper,
            margin=self.margin,
            kind=self.kind,
            higher_is_better=self.higher_is_better,
        )

    def size_to_pass(self, sample: PairedSample) -> int | Obstacle:
        """For an undecided rule: how many pairs in all, if they keep the observed make-up."""
        if sample.missing:
            return "missing_pairs"
        interval = sample.interval
        if interval.estimate is None or interval.reason:
            return "no_interval"
        bars = bars_of(self.kind, self.margin, higher_is_better=self.higher_is_better)
        if any(bar.sign * interval.estimate <= bar.height for bar in bars):
            return "wrong_side"
        if sample.method == BOOTSTRAP and any(
            np.isinf((interval.lower if bar.sign > 0 else interval.upper) or 0) for bar in bars
        ):
            return "no_interval"
        return _first_lasting_size(sample, bars) or "too_many_cases"

    def _reason_to_withhold(self, sample: PairedSample) -> str | None:
        if not sample.size:
            return "no_observations"
        if self.max_missing_fraction is not None:
            missing = Fraction(sample.missing, sample.size + sample.missing)
            if missing > Fraction(repr(self.max_missing_fraction)):
                return "missingness_exceeds_policy"
        elif sample.missing and sample.method == BOOTSTRAP:
            return "missingness_unbounded"
        return sample.interval.reason


def _first_lasting_size(sample: PairedSample, bars: list[Bar]) -> int | None:
    """Rounded counts make passing come and go, so a size counts only if later ones pass too."""
    size = sample.size + 1
    while size <= LARGEST_ADVISED_SIZE:
        last = size + min(max(size, _FEWEST_LATER_SIZES), _MOST_LATER_SIZES)
        # The last alone rules out most runs of sizes.
        attempts = (np.array([last]), np.arange(size, last))
        failures = (sizes[~sample.would_clear(bar, sizes)] for sizes in attempts for bar in bars)
        failing = next((sizes for sizes in failures if len(sizes)), None)
        if failing is None:
            return size
        size = int(failing[-1]) + 1
    return None
