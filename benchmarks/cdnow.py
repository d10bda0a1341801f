"""Populations of real spend: what 23,570 CDNOW customers spent in each of three quarters.

The forecasts are made from the demo's repurchase scores. `skill` is as in `worlds`.
"""

import lzma
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from numpy.random import Generator

from benchmarks.worlds import Population, capped_forecasts, one_target_each
from metrics_core.arrays import Floats

_DATA = Path(__file__).parents[1] / "tessera_site" / "demo" / "cdnow"
_QUARTERS = 3
_ORDINARY_SPEND = 200  # dollars; 99% of quarters are below it


@cache
def _column(file: str, name: str) -> Floats:
    """Every file has the same rows, by customer and then by time."""
    with lzma.open(_DATA / f"{file}.csv.xz", "rt") as lines:
        position = next(lines).strip().split(",").index(name)
        return np.loadtxt(lines, delimiter=",", usecols=position)


def _spend() -> Floats:
    return _column("labels", "spend_90d")


def _forecast(scorer: str, steepness: float) -> Floats:
    """A power of the chance to buy, in dollars. Likely buyers also spend more, so about 3 fits."""
    shape = _column(scorer, "score") ** steepness
    forecast: Floats = shape * (shape @ _spend()) / (shape @ shape)
    return forecast


def real_forecasts(_rng: Generator, skill: float) -> Population:
    """`new` is too flat for the best customers, but has some foresight of ordinary spend."""
    new = (1 - skill) * _forecast("gbdt", 0.5) + skill * np.minimum(_spend(), _ORDINARY_SPEND)
    return one_target_each(_spend(), new, _forecast("bgnbd", 5))


def blurred_forecasts(rng: Generator, skill: float) -> Population:
    """As `real_forecasts`, but `new` starts out so noisy that it loses on every metric."""
    pair = real_forecasts(rng, skill)
    return replace(pair, new=pair.new * rng.lognormal(0, 2 * (1 - skill), len(pair.new)))


def real_rankings(rng: Generator, skill: float) -> Population:
    """The two repurchase scores as rankings of spend, with `new` blurred or given foresight."""
    hint = (skill - 0.5) * np.minimum(_spend(), _ORDINARY_SPEND) / _ORDINARY_SPEND
    blur = 0.05 * rng.normal(size=len(hint))
    new = _column("gbdt", "score") + hint + blur
    return one_target_each(_spend(), new, _column("bgnbd", "score"))


def capped(rng: Generator, skill: float) -> Population:
    return capped_forecasts(rng, skill, _spend())


def similar_forecasts(_rng: Generator, skill: float) -> Population:
    """Two highly correlated forecasts of each customer's three quarters."""
    return _by_customer(_forecast("gbdt", 0.5 + 4 * skill), _forecast("bgnbd", 3))


def twin_forecasts(rng: Generator, skill: float) -> Population:
    """One forecast that knows the big customers, twice, with 10% of noise. `new` aims too low.

    The customer's other two quarters stand in for a history of spend.
    """
    quarters = _spend().reshape(-1, _QUARTERS)
    usual = (quarters.sum(axis=1, keepdims=True) - quarters).ravel() / (_QUARTERS - 1)
    new, old = (0.6 * usual + 0.3 * _forecast("gbdt", 3)) * rng.lognormal(0, 0.1, (2, len(usual)))
    return _by_customer((0.3 + 0.75 * skill) * new, 0.9 * old)


def _by_customer(new: Floats, old: Floats) -> Population:
    return Population(_spend(), new, old, np.full(len(old) // _QUARTERS, _QUARTERS))
