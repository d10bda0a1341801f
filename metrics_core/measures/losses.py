"""Metrics that are a function of a loss summed over the targets."""

from collections.abc import Callable

import numpy as np

from metrics_core.arrays import Floats, divide
from metrics_core.kernels import weighted_sum
from metrics_core.measures.measure import (
    LossMeasure,
    Measure,
    Undefined,
    could_overflow,
    registered,
)
from metrics_core.resampling import Tally
from metrics_core.scopes import View

_LEAST_PROBABILITY = float(np.finfo(np.float64).eps)
_ROUNDING = 1e-10  # a variance below this share of the mean square is rounding error


@registered
def brier(view: View) -> Measure | Undefined:
    return _not_probabilities(view) or _mean_loss(view, _errors(view) ** 2, _mean)


@registered
def log_loss(view: View) -> Measure | Undefined:
    """Probabilities are kept 2⁻⁵² from 0 and 1, as in scikit-learn: a sure miss costs 36."""
    scores = view.scores.values
    given = np.where(view.scope.positive, scores, 1 - scores)
    given = np.clip(given, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    return _not_probabilities(view) or _mean_loss(view, -np.log(given), _mean)


@registered
def mae(view: View) -> Measure | Undefined:
    return _mean_loss(view, np.abs(_errors(view)), _mean)


@registered
def rmse(view: View) -> Measure | Undefined:
    return _squared_error(view, lambda loss, n: np.sqrt(_mean(loss, n)))


@registered
def r2(view: View) -> Measure | Undefined:
    """One less the squared error over the outcome's own. Undefined for a constant outcome."""
    scope = view.scope
    if not scope.deviations[scope.covered].any():
        return Undefined("constant_target")
    if could_overflow(scope.by_entity(scope.deviations**2)):
        return Undefined("not_finite")

    def formula(loss: Floats, n: Floats, deviations: Floats, squares: Floats) -> Floats:
        variation = squares - deviations * _mean(deviations, n)
        variation[variation <= _ROUNDING * squares] = 0
        return 1 - divide(loss, variation, otherwise=np.nan)

    return _squared_error(view, formula, *scope.deviation_totals)


def _squared_error(
    view: View, formula: Callable[..., Floats], *more_tallies: Tally
) -> Measure | Undefined:
    scope, squares = view.scope, _errors(view) ** 2
    measure = _mean_loss(view, squares, formula, *more_tallies)
    if isinstance(measure, LossMeasure) and (total := measure.loss_by_entity.sum()):
        # By target, since adding up an entity's targets would hide how wild each can be.
        concentration = scope.by_entity((squares / total) ** 2).sum()
        measure.error_kurtosis = float(scope.support.n_targets * concentration)
    return measure


def _mean_loss(
    view: View, losses: Floats, formula: Callable[..., Floats], *more_tallies: Tally
) -> Measure | Undefined:
    by_entity = view.scope.by_entity(losses)
    if could_overflow(by_entity):
        return Undefined("not_finite")
    return LossMeasure(
        (
            lambda block: weighted_sum(block.weights, by_entity),
            view.scope.target_count,
            *more_tallies,
        ),
        formula,
        loss_by_entity=by_entity,
    )


def _mean(total: Floats, n: Floats) -> Floats:
    return divide(total, n, otherwise=np.nan)


def _errors(view: View) -> Floats:
    errors: Floats = view.scores.values - view.scope.targets.outcome
    return errors


def _not_probabilities(view: View) -> Undefined | None:
    return None if view.scores.are_probabilities else Undefined("scores_not_probabilities")
