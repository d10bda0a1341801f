"""How a model's margins become outputs, and what its errors cost."""

import numpy as np
from scipy.special import expit, logit, softmax

from metrics_core.arrays import Floats, Integers
from tessera_core.learners.curves import fit_curve
from tessera_core.learners.outcomes import Binary, Coding, Regression

_LEAST_PROBABILITY = 1e-15
_LEAST_RELATIVE_VARIANCE = 0.02
_GRID = 2.0**-20


def outputs_of(coding: Coding, margins: Floats) -> Floats:
    if isinstance(coding, Regression):
        return margins
    probabilities: Floats = expit(margins) if isinstance(coding, Binary) else softmax(margins, 1)
    return probabilities


def margins_of(coding: Coding, outputs: Floats) -> Floats:
    if isinstance(coding, Regression):
        return outputs
    probabilities = np.clip(outputs, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    margins: Floats = logit(probabilities) if isinstance(coding, Binary) else np.log(probabilities)
    return margins


def row_losses(coding: Coding, predicted: Floats, outputs: Floats) -> Floats:
    """Half the squared error or the log loss. By the margins, its slope is predicted - outputs."""
    if isinstance(coding, Regression):
        losses: Floats = (predicted - outputs)[:, 0] ** 2 / 2
    else:
        likelihoods = (
            1 - np.abs(predicted - outputs)[:, 0]
            if isinstance(coding, Binary)
            else np.einsum("ij,ij->i", predicted, outputs)
        )
        losses = -np.log(np.maximum(likelihoods, _LEAST_PROBABILITY))
    return losses


def is_clear_gain(gains: Floats, entities: Integers, standard_errors: float) -> bool:
    """Whether the held-out rows' falls in loss add up to more than their own noise.

    A freer model that wins by luck does no better on like rows, and often far worse on later ones.
    """
    by_entity = np.bincount(np.unique(entities, return_inverse=True)[1], gains)
    return bool(by_entity.sum() > standard_errors * by_entity.std() * np.sqrt(len(by_entity)))


def on_grid(values: Floats) -> Floats:
    """Standardised numbers without their last digits, which differ from processor to processor."""
    rounded: Floats = np.round(values / _GRID) * _GRID
    return rounded


def steady_weights(outputs: Floats, predicted: list[Floats], weights: list[Floats]) -> list[Floats]:
    """New weights for a regression's fitted rows and then its held-out rows.

    Each is divided by the root mean squared error of fitted rows with a like prediction, so that a
    heavy tail does not decide the fit. That depends on features alone, so the fit still aims at the
    mean, as one to a capped or logged outcome would not. Dividing by the variance is best for a
    true model, but lets a false one neglect the large outcomes that R² is about.
    """
    errors = (predicted[0] - outputs) ** 2 + np.finfo(np.float64).tiny
    errors /= np.average(errors[:, 0], weights=weights[0])
    variance = fit_curve(predicted[0][:, 0], errors, weights[0])
    steady = [
        old / np.sqrt(np.maximum(variance.at(guesses[:, 0])[:, 0], _LEAST_RELATIVE_VARIANCE))
        for guesses, old in zip(predicted, weights, strict=True)
    ]
    return [new / steady[0].mean() for new in steady]
