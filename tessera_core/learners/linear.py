"""The `linear` check: ridge, logistic or softmax regression, with its penalty tuned."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from threading import Lock
from typing import Any, Literal

import numpy as np
from scipy.optimize import minimize
from threadpoolctl import ThreadpoolController

from metrics_core.arrays import Floats
from tessera_core.learners.columns import Category, Column
from tessera_core.learners.losses import (
    is_clear_gain,
    on_grid,
    outputs_of,
    row_losses,
    steady_weights,
)
from tessera_core.learners.outcomes import Coding, Regression
from tessera_core.learners.samples import FOLDS, Problem, Rows, deal

_MOST_TERMS = 300
_LEAST_RELEVANCE = 0.02
_MOST_FLAGS_PER_CATEGORY = 200

_MOST_ROWS = 100_000
_PENALTIES = (300.0, 30.0, 3.0, 0.3, 0.03)
_LIGHT_PENALTY_PER_ROW = 0.03
_MOST_STEPS = 30
_TOLERANCE = 1e-5
_ROWS_PER_BLOCK = 1024
_BLAS = ThreadpoolController().select(user_api="blas")
_BLAS_LOCK = Lock()


@dataclass(frozen=True)
class Term:
    position: int
    form: Literal["plain", "asinh", "is_missing", "is_level"]
    level: int = 0
    lowest: float = -np.inf
    highest: float = np.inf
    mean: float = 0.0
    spread: float = 1.0
    relevance: float = 0.0  # how much of the outcome it explains alone

    def raw(self, features: Floats) -> Floats:
        cells = features[:, self.position]
        match self.form:
            case "plain":
                return cells
            case "asinh":
                return np.arcsinh(cells)
            case "is_missing":
                return np.isnan(cells).astype(np.float64)
            case "is_level":
                return np.where(cells == self.level, 1.0, 0.0)

    def standardise(self, raw: Floats) -> Floats:
        """Zero where missing, and never further from the fitted range than its own width."""
        values = np.clip(raw, self.lowest, self.highest)
        values -= self.mean
        values /= self.spread
        values[np.isnan(values)] = 0
        return values

    def of(self, features: Floats) -> Floats:
        return self.standardise(self.raw(features))


def learn_terms(columns: Sequence[Column], sample: Rows) -> list[Term]:
    """The terms that vary, or of too many, those most correlated with the outcome."""
    centred = sample.outputs - np.average(sample.outputs, axis=0, weights=sample.weights)
    weighted = centred * sample.weights[:, None]
    terms = []
    for term in _candidates(columns):
        raw = term.raw(sample.features)
        present = raw[~np.isnan(raw)]
        if not len(present) or present.min() == present.max():
            continue
        # A flag is not scaled up by its rarity, so the penalty holds a rare level back.
        spread = 0.5 if term.form in ("is_missing", "is_level") else float(present.std())
        if spread == 0:
            continue
        least, most = float(present.min()), float(present.max())
        term = replace(
            term,
            lowest=least - (most - least),
            highest=most + (most - least),
            mean=float(present.mean()),
            spread=spread,
        )
        values = term.standardise(raw)
        relevance = np.sum((values @ weighted) ** 2) / (values**2 @ sample.weights)
        # Rounded, so that terms which are copies of one another tie on every processor.
        terms.append(replace(term, relevance=float(np.float32(relevance))))
    return sorted(terms, key=lambda term: -term.relevance)[:_MOST_TERMS]


def penalty_shares(terms: Sequence[Term]) -> Floats:
    """How much of the penalty the intercept and each term bears.

    Terms that say little alone bear more, so that many idle columns do not drown a few good ones.
    """
    relevance = np.array([term.relevance for term in terms]) + np.finfo(np.float64).tiny
    average = relevance.sum() / max(len(terms), 1)
    return np.concatenate([[0.0], 1 / (relevance / average + _LEAST_RELEVANCE)])


def _with_terms(sample: Rows, terms: Sequence[Term]) -> Rows:
    """Its features become the design matrix: a column of ones, then the terms."""
    design = np.ones((len(sample), 1 + len(terms)), dtype=np.float32, order="F")
    for position, term in enumerate(terms, start=1):
        design[:, position] = term.of(sample.features)
    return replace(sample, features=design)


def _candidates(columns: Sequence[Column]) -> Iterator[Term]:
    for position, column in enumerate(columns):
        if isinstance(column, Category):
            for level in range(min(len(column.levels), _MOST_FLAGS_PER_CATEGORY)):
                yield Term(position, "is_level", level)
        else:
            yield Term(position, "plain")
            yield Term(position, "asinh")
            yield Term(position, "is_missing")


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


def fit(problem: Problem) -> Linear:
    return fit_with_folds(problem)[0]


def load(description: dict[str, Any], coding: Coding) -> Linear:
    terms = [Term(**each) for each in description["terms"]]
    return Linear(coding, terms, np.array(description["coefficients"]), description["penalty"])


def fit_with_folds(problem: Problem) -> tuple[Linear, list[Linear]]:
    """The model of all of train, and those of the folds that chose its penalty."""
    _keep_blas_on_one_thread()
    coding, validation = problem.coding, problem.validation_sample
    sample = problem.train_sample.at_most(_MOST_ROWS, problem.seed)
    terms = learn_terms(problem.columns, sample)
    shares = penalty_shares(terms)

    def tuned(train: Rows, held_out: Rows | None = None) -> tuple[float, list[Floats]]:
        if held_out:
            penalty, [solution] = _tune(coding, shares, [train], [held_out])
            return penalty, [solution, solution]
        # Every row is held out once: left to one part, the choice is that part's luck.
        parts = deal(sample, FOLDS if problem.is_small else 2, problem.seed)
        others = [train.take(~part) for part in parts]
        penalty, solutions = _tune(coding, shares, others, [train.take(part) for part in parts])
        [whole] = _path(coding, shares, train, [penalty], np.mean(solutions, axis=0))
        return penalty, [whole, *solutions]

    rows = [_with_terms(each, terms) for each in (sample, validation) if each]
    penalty, solutions = tuned(*rows)
    if isinstance(coding, Regression):
        predicted = [on_grid(_margins(each, on_grid(solutions[0]))) for each in rows]
        weights = steady_weights(sample.outputs, predicted, [each.weights for each in rows])
        pairs = zip(rows, weights, strict=True)
        penalty, solutions = tuned(*(replace(each, weights=new) for each, new in pairs))
    whole, *of_folds = (Linear(coding, terms, on_grid(each), penalty) for each in solutions)
    return whole, of_folds


def _keep_blas_on_one_thread() -> None:
    """BLAS rounds by its thread count, and crawls when cores are busy.

    The limit is process-wide, so it is never undone: another fit may be running. Only the first
    thread to ask can set it, and the lock makes the others wait until it has.
    """
    with _BLAS_LOCK:
        _BLAS.limit(limits=1)


def _tune(
    coding: Coding, shares: Floats, fitted: list[Rows], held_out: list[Rows]
) -> tuple[float, list[Floats]]:
    """Weakens the penalty while the held-out loss falls, and once it is light, clearly falls."""
    zeros = np.zeros((len(shares), fitted[0].outputs.shape[1]))
    paths = zip(*(_path(coding, shares, rows, _PENALTIES, zeros) for rows in fitted), strict=True)
    outputs = np.concatenate([rows.outputs for rows in held_out])
    weights = np.concatenate([rows.weights for rows in held_out])
    entities = np.concatenate([rows.entities for rows in held_out])
    light = sum(map(len, fitted)) / len(fitted) * _LIGHT_PENALTY_PER_ROW
    before, needed = None, 0
    for penalty, solutions in zip(_PENALTIES, paths, strict=True):
        margins = np.concatenate(list(map(_margins, held_out, solutions)))
        losses = weights * row_losses(coding, outputs_of(coding, margins), outputs)
        if before is not None and not is_clear_gain(before - losses, entities, needed):
            break
        before, best = losses, (penalty, list(solutions))
        needed = 1 if penalty <= light else 0
    return best


def _path(
    coding: Coding, shares: Floats, rows: Rows, penalties: Sequence[float], solution: Floats
) -> Iterator[Floats]:
    """The coefficients for each penalty in turn, each sought from the last."""
    gram, moments = _cross_products(rows)
    for penalty in penalties:
        ridge = penalty * shares
        if isinstance(coding, Regression):
            solution = np.linalg.solve(gram + np.diag(ridge), moments).astype(np.float64)
        else:
            solution = _descend(coding, rows, gram, ridge, solution)
        yield solution


def _blocks(rows: Rows) -> Iterator[tuple[Floats, Floats, Floats]]:
    """Design, outputs and weights. Single precision would round by the processor's make."""
    for start in range(0, len(rows), _ROWS_PER_BLOCK):
        part = slice(start, start + _ROWS_PER_BLOCK)
        yield rows.features[part].astype(np.float64), rows.outputs[part], rows.weights[part]


def _margins(rows: Rows, coefficients: Floats) -> Floats:
    return np.concatenate([design @ coefficients for design, _, _ in _blocks(rows)])


def _cross_products(rows: Rows) -> tuple[Floats, Floats]:
    """X'WX and X'WY."""
    width = rows.features.shape[1]
    gram, moments = np.zeros((width, width)), np.zeros((width, rows.outputs.shape[1]))
    for design, outputs, weights in _blocks(rows):
        roots = np.sqrt(weights[:, None])
        design *= roots
        gram += design.T @ design
        moments += design.T @ (outputs * roots)
    return gram, moments


def _descend(coding: Coding, rows: Rows, gram: Floats, ridge: Floats, start: Floats) -> Floats:
    """L-BFGS, in coordinates that undo the correlation between terms so that it needs few steps."""
    size = rows.weights.sum()
    rates = np.average(rows.outputs, axis=0, weights=rows.weights)
    curvature = max(np.mean(rates * (1 - rates)), 1 / size)
    basis = np.linalg.inv(np.linalg.cholesky((curvature * gram + np.diag(ridge)) / size)).T

    def loss_and_slope(step: Floats) -> tuple[float, Floats]:
        coefficients = start + basis @ step.reshape(start.shape)
        slope = ridge[:, None] * coefficients
        loss = float(np.sum(slope * coefficients)) / 2
        for design, outputs, weights in _blocks(rows):
            predicted = outputs_of(coding, design @ coefficients)
            loss += float(weights @ row_losses(coding, predicted, outputs))
            slope += design.T @ (weights[:, None] * (predicted - outputs))
        return loss / size, (basis.T @ slope).ravel() / size

    options = {"maxfun": _MOST_STEPS, "ftol": _TOLERANCE * curvature}
    found = minimize(
        loss_and_slope, np.zeros(start.size), jac=True, method="L-BFGS-B", options=options
    )
    solution: Floats = start + basis @ found.x.reshape(start.shape)
    return solution
