"""Whether a regression's comparator is in other units, which would make it easy to beat.

Noise alone shows none of these signs, and nor does a forecast that keeps close to the mean.
"""

from collections.abc import Callable

import numpy as np

from metrics_core.arrays import Floats
from metrics_core.intervals import Spread
from metrics_core.resampling import Resampler
from metrics_core.scopes import View

_FACTOR = 3  # an honest forecast can be off by two, after a season or a price changes
_LOW_LEVEL = 2 / 3  # of the outcome's mean; a timid forecast in the right units is above it
_GROSS_LOSS = 2  # times a constant forecast's squared error, which is an R² of −1


def looks_misscaled(view: View, resampler: Resampler) -> bool:
    scope = view.scope
    forecast, outcome = view.scores.values[scope.covered], scope.targets.outcome[scope.covered]
    if outcome.min() == outcome.max():  # it has no scale to compare with
        return False
    largest = max(np.abs(forecast).max(), np.abs(outcome).max())  # so that no square overflows
    forecast, outcome = forecast / largest, outcome / largest

    copies = None if scope.targets.copies is None else scope.targets.copies[scope.covered]

    def mean(amounts: Floats) -> float:
        return float(np.average(amounts, weights=copies))

    def clearly_positive(amounts: Floats) -> bool:
        if mean(amounts) <= 0:  # spares most arms a bootstrap
            return False
        by_target = np.zeros(scope.targets.size)
        by_target[scope.covered] = amounts
        return Spread.of(resampler.totals(scope.total_of(by_target))).lower > 0

    errors, centred = forecast - outcome, outcome - mean(outcome)
    return (
        clearly_positive(_too_large(forecast, outcome))
        or clearly_positive(_too_small(forecast, outcome))
        or (
            abs(mean(forecast)) < _LOW_LEVEL * abs(mean(outcome))
            and clearly_positive(_too_small(forecast - mean(forecast), centred))
        )
        or (
            _is_mostly_systematic(errors, centred, mean)
            and clearly_positive(errors**2 - _GROSS_LOSS * centred**2)
        )
    )


def _too_large(forecast: Floats, outcome: Floats) -> Floats:
    """Sums above zero when the forecasts add up to over _FACTOR times the outcomes."""
    excess = forecast - _FACTOR * outcome
    return np.where(outcome < 0, -excess, excess)


def _too_small(forecast: Floats, outcome: Floats) -> Floats:
    """Sums above zero when the multiple of the forecast that fits best is over _FACTOR."""
    return forecast * (outcome - _FACTOR * forecast)


def _is_mostly_systematic(
    errors: Floats, centred_outcome: Floats, mean: Callable[[Floats], float]
) -> bool:
    """Whether an offset and a factor on the outcome make up most of the squared error."""
    variance = mean(centred_outcome**2)
    by_factor = mean(errors * centred_outcome) ** 2 / variance if variance else 0.0
    return mean(errors) ** 2 + by_factor > mean(errors**2) / 2
