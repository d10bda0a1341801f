"""Invented populations with two scorers of different natures, `new` and `old`.

Each takes a `skill` from 0 to 1 that only improves `new`, so that a search can make the two exactly
equal in a metric, or set them a known distance apart.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from metrics_core.arrays import Flags, Floats, Integers

ENTITIES = 200_000
SEASON_STEP = 10


@dataclass(frozen=True)
class Population:
    y: NDArray[Any]
    new: NDArray[Any]
    old: NDArray[Any]
    n_targets: Integers  # of each entity in turn
    weights: Floats | None = None
    values: Floats | None = None  # of each positive

    @property
    def entities(self) -> Integers:
        return np.repeat(np.arange(len(self.n_targets)), self.n_targets)

    @property
    def times(self) -> Integers:
        """Each entity's targets are at times 0, 1, 2 and so on."""
        first_rows = np.cumsum(self.n_targets) - self.n_targets
        return np.arange(len(self.y)) - np.repeat(first_rows, self.n_targets)

    def sampler(self, n_entities: int) -> Callable[[Generator], "Population"]:
        """Draws test sets of whole entities, which keep their id order."""
        first_rows = np.cumsum(self.n_targets) - self.n_targets

        def sample(rng: Generator) -> Population:
            drawn = np.sort(rng.integers(len(self.n_targets), size=n_entities))
            n_targets = self.n_targets[drawn]
            shift = first_rows[drawn] - (np.cumsum(n_targets) - n_targets)
            rows = np.arange(n_targets.sum()) + np.repeat(shift, n_targets)
            weights, values = (
                None if each is None else each[rows] for each in (self.weights, self.values)
            )
            return Population(
                self.y[rows], self.new[rows], self.old[rows], n_targets, weights, values
            )

        return sample


World = Callable[[Generator, float], Population]


def one_target_each(y: NDArray[Any], new: NDArray[Any], old: NDArray[Any]) -> Population:
    return Population(y, new, old, np.ones(len(y), dtype=np.int64))


def _outcomes(rng: Generator, rate: float) -> Flags:
    return rng.random(ENTITIES) < rate


def _noise(rng: Generator) -> Floats:
    return rng.normal(size=ENTITIES)


def _chance(logit: Floats) -> Floats:
    chance: Floats = 1 / (1 + np.exp(-logit))
    return chance


def alike(
    rng: Generator, skill: float, *, rate: float, shared: float = 0.5, separation: float = 1.2
) -> Population:
    """Two ordinary scorers, with the share `shared` of their noise in common."""
    y, common = _outcomes(rng, rate), shared**0.5 * _noise(rng)
    new, old = (common + (1 - shared) ** 0.5 * _noise(rng) for _ in range(2))
    return one_target_each(y, 4 * skill * y + new, separation * y + old)


def erratic(rng: Generator, skill: float, *, rate: float, separation: float) -> Population:
    """`new` puts most positives at the very top and the rest at the very bottom."""
    y = _outcomes(rng, rate)
    placed = np.where(rng.random(ENTITIES) < skill, 6, -6)
    return one_target_each(y, y * placed + _noise(rng), y * separation + _noise(rng))


def pure_top(rng: Generator, skill: float, *, rate: float) -> Population:
    """The top of `old` is nearly all positive; `new` lets some negatives in at random."""
    y = _outcomes(rng, rate)
    mistaken = rng.random(ENTITIES) > skill
    return one_target_each(y, 6 * (y | mistaken) + _noise(rng), 3 * y + _noise(rng))


def many_times(rng: Generator, skill: float) -> Population:
    """Every entity is scored at 40 times, and few are positive at any one of them."""
    unrelated = alike(rng, skill, rate=0.02)
    return replace(unrelated, n_targets=np.full(ENTITIES // 40, 40))


def two_seasons(rng: Generator, skill: float) -> Population:
    """Every entity is scored at two times. Positives are commoner at the second, as `old` knows."""
    season = np.arange(ENTITIES) % 2
    y = rng.random(ENTITIES) < 0.05 + 0.35 * season
    new, old = 4 * skill * y + _noise(rng), 1.2 * y + _noise(rng) + SEASON_STEP * season
    return Population(y, new, old, np.full(ENTITIES // 2, 2))


def yes_or_no(rng: Generator, skill: float, *, share: float) -> Population:
    """`old` says only whether an entity is among its top `share`."""
    smooth = alike(rng, skill, rate=0.2)
    return replace(smooth, old=1.0 * (smooth.old > np.quantile(smooth.old, 1 - share)))


def five_levels(rng: Generator, skill: float) -> Population:
    """`old` is a rule with five values, and `new` has no ties."""
    smooth = alike(rng, skill, rate=0.2)
    return replace(smooth, old=np.digitize(smooth.old, [-0.5, 0.2, 0.8, 1.3]).astype(float))


def telling_ids(rng: Generator, skill: float) -> Population:
    """As `five_levels`, but positives tend to have later ids, so `old` loses by its ties."""
    tied = five_levels(rng, skill)
    order = np.argsort(0.5 * tied.y + _noise(rng))
    return one_target_each(tied.y[order], tied.new[order], tied.old[order])


def repeated(rng: Generator, skill: float, *, skew: float) -> Population:
    """About ten targets per entity. Outcomes, and the errors of `new`, persist within one."""
    n_entities = ENTITIES // 4
    sizes = 10 * rng.lognormal(-(skew**2) / 2, skew, n_entities)
    n_targets = np.ceil(sizes).astype(np.int64)
    propensity, bias = (np.repeat(rng.normal(size=n_entities), n_targets) for _ in range(2))
    chance, new, old = rng.normal(size=(3, n_targets.sum()))
    y = 2 * propensity + chance > 1.5
    return Population(y, 4 * skill * y + bias + 0.3 * new, 1.2 * y + old, n_targets)


def overconfident(rng: Generator, skill: float) -> Population:
    """`new` knows more than `old`, but triples its log-odds; `old` is calibrated."""
    y = _outcomes(rng, 0.3)

    def log_odds(separation: float) -> Floats:
        return separation * (separation * (y - 0.5) + _noise(rng)) + float(np.log(0.3 / 0.7))

    return one_target_each(y, _chance(3 * log_odds(1 + 4 * skill)), _chance(log_odds(1.5)))


def rare_class(rng: Generator, skill: float, *, rate: float, ignored: bool) -> Population:
    """Three classes, one rare. `new` is poor at the rare one, or never predicts it."""
    y = rng.choice(3, ENTITIES, p=[0.6 - rate, 0.4, rate])
    other = np.where(y == 2, 0, 1 - y)
    old = np.where(
        rng.random(ENTITIES) < np.where(y == 2, 0.15 if ignored else 0.8, 0.75), y, other
    )
    recall = np.where(y == 2, 0.0 if ignored else 0.55, skill)
    return one_target_each(y, np.where(rng.random(ENTITIES) < recall, y, other), old)


def _spend(rng: Generator, spread: float) -> Floats:
    """Mostly zero, with a log-normal tail, like a quarter's spend by the customers of a shop."""
    return _outcomes(rng, 0.16) * rng.lognormal(3.7, spread, ENTITIES)


def capped_spend(rng: Generator, skill: float) -> Population:
    return capped_forecasts(rng, skill, _spend(rng, 1.0))


def capped_forecasts(rng: Generator, skill: float, y: Floats) -> Population:
    """`new` is sharp on ordinary customers but caps its forecasts. `old` is noisy, with no cap."""
    old = y * rng.lognormal(-0.3, 0.4, len(y)) + rng.normal(0, 25, len(y))
    return one_target_each(y, np.minimum(y, 10 ** (4 * skill)) + rng.normal(0, 5, len(y)), old)


def shrunken_spend(rng: Generator, skill: float, *, spread: float, error: float) -> Population:
    """`new` forecasts a fixed share of each outcome, and `old` errs by a fixed amount."""
    y = _spend(rng, spread)
    return one_target_each(y, skill * y, y + error * _noise(rng))


def ranked_spend(rng: Generator, skill: float, *, spread: float) -> Population:
    """Two ordinary rankings of spend, each by its logarithm and some noise."""
    y = _spend(rng, spread)
    size = np.log1p(y) / 4
    return one_target_each(y, 4 * skill * size + _noise(rng), size + _noise(rng))


def missed_whales(rng: Generator, skill: float, *, spread: float, whales: float) -> Population:
    """`old` finds the few largest spenders and little else. `new` is blind to just those."""
    y = _spend(rng, spread)
    is_whale = y > np.quantile(y, 1 - whales)
    new = np.where(is_whale, -9, 2 * skill * np.log1p(y)) + _noise(rng)
    return one_target_each(y, new, 9 * is_whale + _noise(rng))


def hidden_whales(rng: Generator, skill: float, *, whales: float) -> Population:
    """Spend looks tame, but a few accounts, which only `old` finds, hold a tenth of it."""
    y, is_whale = _spend(rng, 0.4), _outcomes(rng, whales)
    y = np.where(is_whale, y.mean() / 9 / whales, y)
    new = np.where(is_whale, -9, 4 * skill * (y > 0)) + _noise(rng)
    return one_target_each(y, new, 9 * is_whale + (y > 0) + _noise(rng))


def wild_errors(rng: Generator, skill: float, *, freedom: int = 4) -> Population:
    """The outcome has light tails, but the errors of `new` follow Student's t."""
    y = _noise(rng)
    new = y + (1 - skill) * rng.standard_t(freedom, ENTITIES)
    return one_target_each(y, new, y + 0.7 * _noise(rng))


def flat_top(rng: Generator, skill: float) -> Population:
    """`old` says yes or no. `new` is no use across a wide middle, so it has many cuts as good."""
    y = _outcomes(rng, 0.3)
    is_sure, says_yes = rng.random(ENTITIES) < skill, rng.random(ENTITIES) < 0.35 + 0.3 * y
    return one_target_each(
        y, np.where(is_sure, 4.0 * y - 2, 0) + rng.random(ENTITIES), 1.0 * says_yes
    )


def coarse_candidate(rng: Generator, skill: float) -> Population:
    """`new` is a rule with five values, and `old` has no ties."""
    smooth = alike(rng, skill, rate=0.2)
    edges = np.quantile(smooth.new, [0.3, 0.6, 0.75, 0.95])
    blurred = smooth.new + 0.2 * _noise(rng)
    return replace(smooth, new=np.digitize(blurred, edges).astype(float))


def expected_spend(
    rng: Generator, skill: float, *, spread: float, cap: float = np.inf
) -> Population:
    """`old` is the true mean. `new` has some foresight, but is noisy, or never exceeds a cap."""
    mean = rng.lognormal(2, spread, ENTITIES)
    y = mean * rng.gamma(0.3, 1 / 0.3, ENTITIES)
    blurred = mean * rng.lognormal(-0.1, 0.45, ENTITIES) if cap == np.inf else mean
    return one_target_each(y, np.minimum((1 - skill) * blurred + skill * y, cap), mean)


def weighted(rng: Generator, skill: float, *, world: World, spread: float) -> Population:
    """Log-normal weights that have nothing to do with outcomes or scores."""
    population = world(rng, skill)
    weights = rng.lognormal(0, spread, len(population.n_targets))
    return replace(population, weights=np.repeat(weights, population.n_targets))


def few_negatives_kept(
    rng: Generator, skill: float, *, world: World, each_for: float = 20.0
) -> Population:
    """A case-control sample: every positive is kept, and each negative stands for several."""
    population = world(rng, skill)
    return replace(population, weights=np.where(population.y, 1.0, each_for))


def wrong_on_the_heavy(
    rng: Generator, skill: float, *, world: World, spread: float, heaviest: float
) -> Population:
    """On the few heaviest targets, `new` says what it would of an outcome at the other extreme."""
    population = weighted(rng, skill, world=world, spread=spread)
    y, new, weights = population.y, population.new, population.weights
    assert weights is not None
    wrong = np.where(y > y.mean(), *np.quantile(new, [0.02, 0.98]))
    is_heavy = weights > np.quantile(weights, 1 - heaviest)
    return replace(population, new=np.where(is_heavy, wrong, new))


def valued(rng: Generator, skill: float, *, spread: float, whales: float = 0.0) -> Population:
    """Positives have log-normal values. Only `old` finds the most valuable `whales` of them."""
    population, values = alike(rng, skill, rate=0.2), rng.lognormal(3, spread, ENTITIES)
    is_whale = population.y & (values > np.quantile(values, 1 - whales))
    new, old = population.new - 20 * is_whale, population.old + 20 * is_whale
    return replace(population, new=new, old=old, values=values)


def bell_curve(rng: Generator, skill: float) -> Population:
    """A regression with light tails."""
    y = _noise(rng)
    return one_target_each(y, y + 2 * (1 - skill) * _noise(rng), 0.5 * y + 0.5 * _noise(rng))
