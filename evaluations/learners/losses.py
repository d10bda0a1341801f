"""How a model's margins become outputs, and what its errors cost."""

import numpy as np
from scipy.special import expit, softmax

from evaluations.learners.curves import Curve, fit_curve
from evaluations.learners.outcomes import Binary, Coding, Regression
from metrics_core.arrays import Floats

_LEAST_PROBABILITY = 1e-15
_LEAST_NOISE = 0.02
NOISE_POWER = 0.5


def outputs_of(coding: Coding, margins: Floats) -> Floats:
    if isinstance(coding, Regression):
        return margins
    probabilities: Floats = expit(margins) if isinstance(coding, Binary) else softmax(margins, 1)
    return probabilities


def total_loss(coding: Coding, predicted: Floats, outputs: Floats, weights: Floats) -> float:
    """Half the squared error or the log loss. By the margins, its slope is predicted - outputs."""
    if isinstance(coding, Regression):
        losses = (predicted - outputs)[:, 0] ** 2 / 2
    else:
        likelihoods = (
            1 - np.abs(predicted - outputs)[:, 0]
            if isinstance(coding, Binary)
            else np.einsum("ij,ij->i", predicted, outputs)
        )
        losses = -np.log(np.maximum(likelihoods, _LEAST_PROBABILITY))
    return float(np.sum(weights * losses))


def fit_noise(predicted: Floats, outputs: Floats, weights: Floats) -> Curve:
    """A regression's squared error as a function of its prediction, relative to the average."""
    errors = (predicted - outputs) ** 2 + np.finfo(np.float64).tiny
    return fit_curve(predicted[:, 0], errors / np.average(errors[:, 0], weights=weights), weights)


def steadied(weights: Floats, noise: Curve, predicted: Floats) -> Floats:
    """Weights that count noisy rows for less, so that a heavy tail does not decide the fit.

    They depend on features alone, so unlike a capped or logged outcome they still aim at the mean.
    """
    steady = weights / np.maximum(noise.at(predicted[:, 0])[:, 0], _LEAST_NOISE) ** NOISE_POWER
    scaled: Floats = steady / steady.mean()
    return scaled
