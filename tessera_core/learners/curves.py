"""The mean of some outputs as a function of one number."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression

from metrics_core.arrays import Floats

_MOST_BINS = 200
_ROWS_PER_BIN = 20


@dataclass(frozen=True)
class Curve:
    """Straight between its knots, and level beyond them."""

    knots: Floats
    means: Floats  # [knot, output]
    when_missing: Floats

    def at(self, numbers: Floats) -> Floats:
        means = np.column_stack([np.interp(numbers, self.knots, mean) for mean in self.means.T])
        # Knots that all but coincide overflow the slope between them.
        np.clip(means, self.means.min(), self.means.max(), out=means)
        means[np.isnan(numbers)] = self.when_missing
        return means


def fit_curve(numbers: Floats, outputs: Floats, weights: Floats) -> Curve:
    """Means in quantile bins. One output is made monotone, in the direction that fits better.

    Several outputs are not, since a middle class rises and then falls. They get fewer bins.
    """
    monotone = outputs.shape[1] == 1
    missing = np.isnan(numbers)
    if missing.all():
        return fit_curve(np.zeros(len(numbers)), outputs, weights)
    present = np.sort(numbers[~missing])
    n_bins = min(_MOST_BINS, len(present) // _ROWS_PER_BIN) if monotone else len(present) ** (1 / 3)
    n_bins = max(int(n_bins), 2)
    cuts = present[len(present) * np.arange(1, n_bins) // n_bins]
    # A value that fills a bin gets one to itself, or a rare flag would share one with its zeros.
    repeated = cuts[np.searchsorted(present, cuts, "right") - np.searchsorted(present, cuts) > 1]
    cuts = np.unique([*cuts, *np.nextafter(repeated, np.inf)])
    bins = np.where(missing, len(cuts) + 1, np.searchsorted(cuts, numbers, "right"))

    columns = (np.ones(len(numbers)), np.where(missing, 0, numbers), *outputs.T)
    sums = [np.bincount(bins, weights * column, len(cuts) + 2) for column in columns]
    totals = np.array(sums, dtype=np.float64).T  # [bin, weight and then each weighted sum]
    overall = totals[:, 2:].sum(axis=0) / totals[:, 0].sum()
    totals, of_missing = totals[:-1][totals[:-1, 0] > 0], totals[-1]
    if monotone:
        totals = _pool_violators(totals)

    def smoothed(totals: Floats) -> Floats:
        """One imagined row at the overall mean keeps a probability off 0 and 1."""
        means: Floats = (totals[..., 2:] + overall) / (totals[..., :1] + 1)
        return means

    return Curve(totals[:, 1] / totals[:, 0], smoothed(totals), smoothed(of_missing))


def _pool_violators(totals: Floats) -> Floats:
    sizes, means = totals[:, 0], totals[:, 2] / totals[:, 0]
    fits = [isotonic_regression(means, weights=sizes, increasing=up) for up in (True, False)]
    best = min(fits, key=lambda fit: np.sum(sizes * (fit.x - means) ** 2))
    return np.add.reduceat(totals, best.blocks[:-1])
