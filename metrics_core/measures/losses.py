"""Metrics that are a function of a loss summed over the targets."""

from collections.abc import Callable
from functools import cache

import numpy as np

from metrics_core.arrays import Floats, divide, in_chunks
from metrics_core.measures.measure import (
    LossMeasure,
    Measure,
    Undefined,
    could_overflow,
    registered,
)
from metrics_core.resampling import groups_for
from metrics_core.scopes import View
from metrics_core.tails import unit_deviance, unseen_one
from metrics_core.tallies import Tally

_LEAST_PROBABILITY = float(np.finfo(np.float64).eps)
_ROUNDING = 1e-10  # a variance below this share of the mean square is rounding error
_END = 0.002  # of an arm's scores
_UNSEEN_DEVIANCE = 0.025  # of what a constant forecast would lose on an unseen outcome

Loss = Callable[[Floats, Floats], Floats]  # of each outcome and its score


@registered
def brier(view: View) -> Measure | Undefined:
    return _not_probabilities(view) or _mean_loss(view, _squared_error, _mean)


@registered
def log_loss(view: View) -> Measure | Undefined:
    """Probabilities are kept 2⁻⁵² from 0 and 1, as in scikit-learn: a sure miss costs 36."""

    def loss(positive: Floats, scores: Floats) -> Floats:
        given = np.where(positive, scores, 1 - scores)
        losses: Floats = -np.log(np.clip(given, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY))
        return losses

    return _not_probabilities(view) or _mean_loss(view, loss, _mean)


@registered
def mae(view: View) -> Measure | Undefined:
    return _mean_loss(view, lambda outcome, forecast: np.abs(forecast - outcome), _mean)


@registered
def rmse(view: View) -> Measure | Undefined:
    return _of_squared_errors(view, lambda loss, n: np.sqrt(_mean(loss, n)))


@registered
def poisson_deviance(view: View) -> Measure | Undefined:
    """As in scikit-learn, but a forecast of 0 costs nothing if it comes true.

    No forecast is raised to a floor, since the choice of floor would pick the winner.
    """
    scope, outcome, forecast = view.scope, view.scope.targets.outcome, view.scores.values
    if scope.targets.has_negative_outcome:
        return Undefined("negative_outcomes")
    if (scope.covered & ((forecast < 0) | ((forecast == 0) & (outcome > 0)))).any():
        return Undefined("forecasts_not_positive")
    measure = _mean_loss(view, unit_deviance, _mean)
    if isinstance(measure, LossMeasure):
        blind = unit_deviance(outcome, scope.by_entity(outcome).sum() / scope.n_copies)
        measure.unseen_loss = _UNSEEN_DEVIANCE * unseen_one(scope.by_entity(blind))
    return measure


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

    return _of_squared_errors(view, formula, *scope.deviation_totals)


def _of_squared_errors(
    view: View, formula: Callable[..., Floats], *more_tallies: Tally
) -> Measure | Undefined:
    scope, measure = view.scope, _mean_loss(view, _squared_error, formula, *more_tallies)
    if isinstance(measure, LossMeasure) and (total := measure.by_entity().sum()):
        squares = _squared_error(scope.targets.outcome, view.scores.values)
        # By target, since adding up an entity's targets would hide how wild each can be.
        concentration = scope.by_entity((squares / total) ** 2).sum()
        measure.error_kurtosis = float(scope.n_copies * concentration)
    return measure


def _mean_loss(
    view: View, loss: Loss, formula: Callable[..., Floats], *more_tallies: Tally
) -> Measure | Undefined:
    scope = view.scope

    def computed() -> Floats:
        return scope.by_entity(in_chunks(loss, scope.targets.outcome, view.scores.values))

    # Groups read them once, so keeping them would only take memory.
    by_entity = computed if groups_for(scope.targets.n_entities) else cache(computed)
    if could_overflow(by_entity()):
        return Undefined("not_finite")
    return LossMeasure(
        (
            lambda block: block.weighted_sum(by_entity()),
            view.scope.target_count,
            *more_tallies,
        ),
        formula,
        by_entity=by_entity,
        worst=0.0 if view.scope.targets.copies is None else _loss_if_wrong(view, loss),
    )


def _loss_if_wrong(view: View, loss: Loss) -> float:
    """Had the arm given each target one of its lowest scores or its highest, whichever is worse."""
    scope, scores = view.scope, view.scores.values[view.scope.covered]
    ends = np.quantile(scores, [_END, 1 - _END])
    losses = np.array([loss(scope.targets.outcome, end) for end in ends])
    return float(scope.by_entity(np.where(np.isfinite(losses), losses, 0.0).max(axis=0)).sum())


def _mean(total: Floats, n: Floats) -> Floats:
    return divide(total, n, otherwise=np.nan)


def _squared_error(outcome: Floats, forecast: Floats) -> Floats:
    return (forecast - outcome) ** 2


def _not_probabilities(view: View) -> Undefined | None:
    return None if view.scores.are_probabilities else Undefined("scores_not_probabilities")
