"""The `linear` check: ridge, logistic or softmax regression, with its penalty tuned."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from threadpoolctl import ThreadpoolController

from evaluations.learners.losses import outputs_of, steady_weights, total_loss
from evaluations.learners.outcomes import Coding, Regression
from evaluations.learners.samples import Fold, Problem
from evaluations.learners.terms import Term, design_matrix, learn_terms, penalty_shares
from metrics_core.arrays import Floats

_MOST_ROWS = 100_000
_PENALTIES = (300.0, 30.0, 3.0, 0.3, 0.03)
_MOST_STEPS = 30
_TOLERANCE = 1e-5
_ROWS_PER_BLOCK = 2048
_BLAS = ThreadpoolController().select(user_api="blas")
_BLAS_LOCK = Lock()


@dataclass(frozen=True)
class Linear:
    coding: Coding
    terms: list[Term]
    coefficients: Floats  # [intercept and then term, output]
    penalty: float

    def margins(self, features: Floats) -> Floats:
        # Term by term, since a matrix product rounds a row according to its place in the matrix.
        margins = np.repeat(self.coefficients[0][:, None], len(features), axis=1)
        for term, coefficients in zip(self.terms, self.coefficients[1:], strict=True):
            margins += coefficients[:, None] * term.of(features)
        return np.ascontiguousarray(margins.T)

    def predict(self, features: Floats) -> Floats:
        return outputs_of(self.coding, self.margins(features))

    def describe(self) -> dict[str, Any]:
        return {
            "terms": [asdict(term) for term in self.terms],
            "coefficients": self.coefficients,
            "penalty": self.penalty,
        }


@dataclass
class _Rows:
    design: NDArray[np.float32]
    outputs: Floats
    weights: Floats

    def margins(self, coefficients: Floats) -> Floats:
        return (coefficients.T.astype(np.float32) @ self.design.T).T.astype(np.float64)


def fit(problem: Problem) -> Linear:
    """The average of the folds' models."""
    members = fit_folds(problem, problem.folds())
    coefficients = np.mean([member.coefficients for member in members], axis=0)
    return Linear(problem.coding, members[0].terms, coefficients, members[0].penalty)


def fit_folds(problem: Problem, folds: Sequence[Fold]) -> list[Linear]:
    """A model for each fold, all with the same terms and the penalty that did best held out."""
    _keep_blas_on_one_thread()
    coding = problem.coding
    samples = [fold.fitted.at_most(_MOST_ROWS, problem.seed) for fold in folds]
    terms = learn_terms(problem.columns, samples[0] if len(folds) == 1 else problem.train_sample())
    shares = penalty_shares(terms)
    fitted, held_out = (
        [_Rows(design_matrix(terms, s.features), s.outputs, s.weights) for s in group]
        for group in (samples, [fold.held_out for fold in folds])
    )
    penalty, solutions = _tune(coding, shares, fitted, held_out)
    if isinstance(coding, Regression):
        for own, other, solution in zip(fitted, held_out, solutions, strict=True):
            predicted = [own.margins(solution), other.margins(solution)]
            own.weights, other.weights = steady_weights(
                own.outputs, predicted, [own.weights, other.weights]
            )
        penalty, solutions = _tune(coding, shares, fitted, held_out)
    return [Linear(coding, terms, solution, penalty) for solution in solutions]


def _keep_blas_on_one_thread() -> None:
    """BLAS rounds by its thread count, and crawls when cores are busy.

    The limit is process-wide, so it is never undone: another fit may be running. Only the first
    thread to ask can set it, and the lock makes the others wait until it has.
    """
    with _BLAS_LOCK:
        _BLAS.limit(limits=1)


def _tune(
    coding: Coding, shares: Floats, fitted: list[_Rows], held_out: list[_Rows]
) -> tuple[float, list[Floats]]:
    """Weakens the penalty until the held-out loss stops falling."""
    paths = zip(*(_path(coding, shares, rows) for rows in fitted), strict=True)
    least_loss = np.inf
    for penalty, solutions in zip(_PENALTIES, paths, strict=True):
        loss = sum(
            total_loss(coding, outputs_of(coding, rows.margins(solved)), rows.outputs, rows.weights)
            for rows, solved in zip(held_out, solutions, strict=True)
        )
        if loss >= least_loss:
            break
        least_loss, best = loss, (penalty, list(solutions))
    return best


def _path(coding: Coding, shares: Floats, rows: _Rows) -> Iterator[Floats]:
    """The coefficients for each penalty in turn."""
    gram, moments = _cross_products(rows)
    solution: Floats = np.zeros((len(gram), rows.outputs.shape[1]))
    for penalty in _PENALTIES:
        ridge = penalty * shares
        if isinstance(coding, Regression):
            solution = np.linalg.solve(gram + np.diag(ridge), moments).astype(np.float64)
        else:
            solution = _descend(coding, rows, gram, ridge, solution)
        yield solution


def _cross_products(rows: _Rows) -> tuple[Floats, Floats]:
    """X'WX and X'WY, in double precision since terms can be exact copies of one another."""
    n_rows, width = rows.design.shape
    gram, moments = np.zeros((width, width)), np.zeros((width, rows.outputs.shape[1]))
    for start in range(0, n_rows, _ROWS_PER_BLOCK):
        part = slice(start, start + _ROWS_PER_BLOCK)
        roots = np.sqrt(rows.weights[part, None])
        block = rows.design[part] * roots
        gram += block.T @ block
        moments += block.T @ (rows.outputs[part] * roots)
    return gram, moments


def _descend(coding: Coding, rows: _Rows, gram: Floats, ridge: Floats, start: Floats) -> Floats:
    """L-BFGS, in coordinates that undo the correlation between terms so that it needs few steps."""
    size = rows.weights.sum()
    rates = np.average(rows.outputs, axis=0, weights=rows.weights)
    curvature = max(np.mean(rates * (1 - rates)), 1 / size)
    basis = np.linalg.inv(np.linalg.cholesky((curvature * gram + np.diag(ridge)) / size)).T

    def loss_and_slope(step: Floats) -> tuple[float, Floats]:
        coefficients = start + basis @ step.reshape(start.shape)
        predicted = outputs_of(coding, rows.margins(coefficients))
        errors = (rows.weights[:, None] * (predicted - rows.outputs)).astype(np.float32)
        pull = ridge[:, None] * coefficients
        loss = total_loss(coding, predicted, rows.outputs, rows.weights)
        loss += np.sum(pull * coefficients) / 2
        return loss / size, (basis.T @ (rows.design.T @ errors + pull)).ravel() / size

    options = {"maxfun": _MOST_STEPS, "ftol": _TOLERANCE * curvature}
    found = minimize(
        loss_and_slope, np.zeros(start.size), jac=True, method="L-BFGS-B", options=options
    )
    solution: Floats = start + basis @ found.x.reshape(start.shape)
    return solution
