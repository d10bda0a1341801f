"""The standardised terms of a linear model: each column as it is, compressed, and as flags."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from metrics_core.arrays import Floats
from tessera_core.learners.columns import Category, Column
from tessera_core.learners.samples import Sample

_MOST_TERMS = 300
_LEAST_RELEVANCE = 0.02
_MOST_FLAGS_PER_CATEGORY = 200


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


def learn_terms(columns: Sequence[Column], sample: Sample) -> list[Term]:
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


def design_matrix(terms: Sequence[Term], features: Floats) -> NDArray[np.float32]:
    """A column of ones, then the terms."""
    design = np.ones((len(features), 1 + len(terms)), dtype=np.float32, order="F")
    for position, term in enumerate(terms, start=1):
        design[:, position] = term.of(features)
    return design


def _candidates(columns: Sequence[Column]) -> Iterator[Term]:
    for position, column in enumerate(columns):
        if isinstance(column, Category):
            for level in range(min(len(column.levels), _MOST_FLAGS_PER_CATEGORY)):
                yield Term(position, "is_level", level)
        else:
            yield Term(position, "plain")
            yield Term(position, "asinh")
            yield Term(position, "is_missing")
