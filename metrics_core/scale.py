"""Whether a regression's comparator is in other units, which would make it easy to beat.

Noise alone shows none of these signs, and nor does a forecast that keeps close to the mean.
"""

import numpy as np

from metrics_core.arrays import Floats
from metrics_core.intervals import Spread
from metrics_core.resampling import Resampler
from metrics_core.scopes import View

_FACTOR = 3  # an honest forecast can be off by two, after a season or a price changes
_GROSS_LOSS = 2  # times a constant forecast's squared error, which is an R² of −1


def looks_misscaled(view: View, resampler: Resampler) -> bool:
    scope = view.scope
    forecast, outcome = view.scores.values[scope.covered], scope.targets.outcome[scope.covered]
    if outcome.min() == outcome.max():  # it has no scale to compare with
        return False
    largest = max(np.abs(forecast).max(), np.abs(outcome).max())  # so that no square overflows
    forecast, outcome = forecast / largest, outcome / largest

    def clearly_positive(amounts: Floats) -> bool:
        if amounts.sum() <= 0:  # spares most arms a bootstrap
            return False
        by_target = np.zeros(scope.targets.size)
        by_target[scope.covered] = amounts
        return Spread.of(resampler.totals(scope.total_of(by_target))).lower > 0

    too_large = np.where(outcome < 0, -1, 1) * (forecast - _FACTOR * outcome)
    too_small = forecast * (outcome - _FACTOR * forecast)  # by the least-squares multiplier
    if clearly_positive(too_large) or clearly_positive(too_small):
        return True
    errors, centred = forecast - outcome, outcome - outcome.mean()
    grossly_worse = errors**2 - _GROSS_LOSS * centred**2
    return _is_mostly_systematic(errors, centred) and clearly_positive(grossly_worse)


def _is_mostly_systematic(errors: Floats, centred_outcome: Floats) -> bool:
    """Whether an offset and a factor on the outcome make up most of the squared error."""
    variance = np.mean(centred_outcome**2)
    by_factor = np.mean(errors * centred_outcome) ** 2 / variance if variance else 0.0
    return bool(errors.mean() ** 2 + by_factor > np.mean(errors**2) / 2)
