"""The situations in which a plain bootstrap is apt to claim a win that is not there."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from benchmarks import cdnow, worlds
from benchmarks.worlds import Population, World
from metrics_core.decisions import Kind
from metrics_core.handicaps import DAY, late_targets, stops_at_a_half
from metrics_core.registry import FOR_HEAVY_TAILS, THEIR_LIST, Task, find_metric
from metrics_core.resampling import MOST_ENTITIES_ONE_BY_ONE


@dataclass(frozen=True)
class Scenario:
    name: str
    world: World
    n_entities: int
    metric: str
    real_gain: float  # how far past the rule's boundary `new` is, in the trials that measure power
    tolerance: float = 0.0  # a non-inferiority margin; without one the rule is superiority
    list_size: int | None = None
    mishap: Callable[[Population], Population] | None = None  # befalls each test set
    doubts: Callable[[Population], bool] | None = None  # the check on the comparator's file
    equivalence_at: Literal[-1, 1] | None = None  # makes the rule an equivalence, at this margin
    power_on: "Scenario | None" = None  # whose pair of scorers measures power, if not its own

    @property
    def kind(self) -> Kind:
        if self.equivalence_at:
            return "equivalence"
        return "non_inferiority" if self.tolerance else "superiority"

    def gain(self, past_boundary: float) -> float:
        """The true gain that lies this far on the passing side of the rule's boundary."""
        return (past_boundary - self.tolerance) * (-1 if self.equivalence_at == 1 else 1)

    @property
    def task(self) -> Task:
        return find_metric(self.metric).tasks[0]


def _backwards(sample: Population) -> Population:
    return replace(sample, old=-sample.old)


def _backwards_at_each_time(sample: Population) -> Population:
    """`old` still rises from one season to the next, so its pooled AUC stays above chance."""
    return replace(sample, old=2 * worlds.SEASON_STEP * sample.times - sample.old)


def _in_cents(sample: Population) -> Population:
    return replace(sample, old=100 * sample.old)


def _as_grades(sample: Population) -> Population:
    """`old` gives only its fifth of the ranking, from 1 to 5."""
    fifths = np.quantile(sample.old, [0.2, 0.4, 0.6, 0.8])
    return replace(sample, old=1 + np.digitize(sample.old, fifths))


def _four_fifths(sample: Population) -> Population:
    return replace(sample, new=0.8 * sample.old)


def _picked(sample: Population) -> Population:
    """`old` keeps only the 30% of targets on which it does worst."""
    wrongness = np.where(sample.y, 1.2 - sample.old, sample.old)
    return replace(
        sample, old=np.where(wrongness > np.quantile(wrongness, 0.7), sample.old, np.nan)
    )


def _one_rare(sample: Population) -> Population:
    """Keeps exactly one target of the rare class, which both scorers miss."""
    kept = np.flatnonzero(sample.y != 2)
    y, new, old = (column[kept] for column in (sample.y, sample.new, sample.old))
    y[0] = 2
    return Population(y, new, old, sample.n_targets[kept])


def _patchy(sample: Population) -> Population:
    return replace(sample, old=np.where(np.arange(len(sample.y)) % 5 < 3, sample.old, np.nan))


def _as_confidence(sample: Population) -> Population:
    """`old` says how sure it is of its own yes or no."""
    return replace(sample, old=1 / (1 + np.exp(-np.abs(sample.old - 1))))


def _is_confidence(sample: Population) -> bool:
    return stops_at_a_half(sample.old)


def _late_once(sample: Population) -> Population:
    """Of ten monthly scores, the sixth is dated a day late, and so the fifth stands in."""
    return replace(sample, old=np.where(sample.times == 5, np.roll(sample.old, 1), sample.old))


def _is_late(sample: Population) -> bool:
    is_late = sample.times == 5
    ages, missed_by = DAY * np.where(is_late, 30.0, 0.0), DAY * np.where(is_late, 1.0, 30.0)
    return bool(late_targets(ages, missed_by, spacing=30 * DAY).any())


def _yes_or_no(share: float, n_entities: int, real_gain: float) -> Scenario:
    world = partial(worlds.yes_or_no, share=share)
    return Scenario(
        f"The comparator says yes to {share:.0%}", world, n_entities, THEIR_LIST, real_gain
    )


def _erratic(rate: float, separation: float) -> World:
    return partial(worlds.erratic, rate=rate, separation=separation)


def _alike(rate: float = 0.2, *, shared: float = 0.5, separation: float = 1.2) -> World:
    return partial(worlds.alike, rate=rate, shared=shared, separation=separation)


def _shrunken(spread: float = 1.0, error: float = 25) -> World:
    return partial(worlds.shrunken_spend, spread=spread, error=error)


def _rare_class(rate: float, *, ignored: bool) -> World:
    return partial(worlds.rare_class, rate=rate, ignored=ignored)


def _repeated(skew: float) -> World:
    return partial(worlds.repeated, skew=skew)


def _list(name: str, world: World, n_entities: int, size: int, tolerance: float) -> Scenario:
    """A non-inferiority rule, whose power is measured on scorers that are equally good."""
    return Scenario(
        name, world, n_entities, "precision@list", tolerance, tolerance=tolerance, list_size=size
    )


def _gate(name: str, world: World) -> Scenario:
    """The promotion gate's rule, whose power is measured on forecasts that are equally good."""
    return Scenario(name, world, 2400, "r2", 0.03, tolerance=0.03)


def _seasons(metric: str, real_gain: float) -> Scenario:
    name = "The comparator runs backwards at each time"
    return Scenario(
        name, worlds.two_seasons, 1000, metric, real_gain, mishap=_backwards_at_each_time
    )


def _no_forecast(name: str, mishap: Callable[[Population], Population]) -> Scenario:
    return Scenario(name, _shrunken(0.4, 10), 300, "rmse", 4, mishap=mishap)


def _margins(
    name: str, world: World, n_entities: int, metric: str, margin: float
) -> list[Scenario]:
    """Non-inferiority, and equivalence at either margin. Power is on scorers that are equal."""
    rule = Scenario(name, world, n_entities, metric, margin, tolerance=margin)
    return [rule, replace(rule, equivalence_at=-1), replace(rule, equivalence_at=1)]


def _value(name: str, world: World, n_entities: int, real_gain: float, k: int = 10) -> Scenario:
    return Scenario(f"Value: {name}", world, n_entities, f"value_capture@{k}pct", real_gain)


def _whales(spread: float, whales: float) -> World:
    return partial(worlds.missed_whales, spread=spread, whales=whales)


def _ranked(spread: float) -> World:
    return partial(worlds.ranked_spend, spread=spread)


def _hidden(whales: float) -> World:
    return partial(worlds.hidden_whales, whales=whales)


def _weighted(world: World, spread: float = 1.5) -> World:
    return partial(worlds.weighted, world=world, spread=spread)


def _heavy(world: World, spread: float = 1.5, heaviest: float = 0.002) -> World:
    return partial(worlds.wrong_on_the_heavy, world=world, spread=spread, heaviest=heaviest)


def _expected(spread: float, cap: float = np.inf) -> World:
    return partial(worlds.expected_spend, spread=spread, cap=cap)


def _valued(name: str, spread: float, whales: float, n_entities: int, gain: float) -> Scenario:
    world = partial(worlds.valued, spread=spread, whales=whales)
    return Scenario(f"Value by entity: {name}", world, n_entities, "net_value@list", gain)


def _each(name: str, world: World, n_entities: int, gains: dict[str, float]) -> list[Scenario]:
    return [Scenario(name, world, n_entities, metric, gain) for metric, gain in gains.items()]


def _grouped(name: str, world: World, gains: dict[str, float]) -> list[Scenario]:
    return _each(f"In groups: {name}", world, MOST_ENTITIES_ONE_BY_ONE * 6 // 5, gains)


_RECALL, _BAD_RATE = "recall@5fpr", "bad_rate@80approval"
_AT_A_CUT = {"ks": 0.1, _RECALL: 0.12, _BAD_RATE: 0.025}
_UNDER_WEIGHTS = {
    "auc": 0.15,
    "average_precision": 0.25,
    "ks": 0.25,
    _RECALL: 0.3,
    _BAD_RATE: 0.06,
    "capture@10pct": 0.15,
}
_CDNOW = Scenario("CDNOW spend, real forecasts", cdnow.real_forecasts, 10_000, "r2", 0.15)
_PURE_TOP = partial(worlds.pure_top, rate=0.2)
_ONE_IN_500 = partial(worlds.few_negatives_kept, world=_alike(separation=2.0), each_for=500)
_CLASS_OF_ONE = _rare_class(0.005, ignored=True)

SCENARIOS = (
    Scenario("Ordinary scorers, 40 positives", _alike(), 200, "auc", 0.1),
    Scenario("Ordinary scorers, 400 positives", _alike(), 2000, "auc", 0.035),
    Scenario("Near-identical scorers, 100 positives", _alike(shared=0.95), 500, "auc", 0.025),
    Scenario("Strong scorers, 100 positives", _alike(separation=2.2), 500, "auc", 0.035),
    # Few positives
    Scenario("5 positives", _erratic(0.025, 1.2), 200, "auc", 0.15),
    Scenario("40 positives", _alike(0.04), 1000, "average_precision", 0.25),
    Scenario(
        "A class of one, ignored",
        _CLASS_OF_ONE,
        200,
        "macro_f1",
        0.03,
        tolerance=0.03,
        mishap=_one_rare,
    ),
    Scenario(
        "A class of 40", _rare_class(0.04, ignored=False), 1000, "macro_f1", 0.08, tolerance=0.03
    ),
    Scenario("2 positives at each of 40 times", worlds.many_times, 100, "auc_within_time", 0.12),
    # An erratic scorer
    Scenario("Erratic, 35 positives, AUC 0.80", _erratic(0.1, 1.2), 350, "auc", 0.18),
    Scenario("Erratic, 35 positives, AUC 0.92", _erratic(0.1, 2.0), 350, "auc", 0.07),
    Scenario("Erratic, 100 positives, AUC 0.80", _erratic(0.1, 1.2), 1000, "auc", 0.12),
    Scenario("Erratic, 100 positives, AUC 0.97", _erratic(0.1, 2.66), 1000, "auc", 0.028),
    Scenario("Erratic against flawless", _erratic(0.1, 6), 1000, "auc", 0.04, tolerance=0.04),
    Scenario("Overconfident", worlds.overconfident, 200, "log_loss", 0.3),
    Scenario("Overconfident", worlds.overconfident, 200, "brier", 0.07),
    # Short lists
    _list("List of 10", _PURE_TOP, 500, 10, 0.05),
    _list("List of 10", _PURE_TOP, 500, 10, 0.38),
    _list("List of 100", _PURE_TOP, 2500, 100, 0.036),
    Scenario("List of 20", _alike(separation=0.7), 2000, "lift@1pct", 1.5),
    Scenario("List of 200", _alike(), 2000, "capture@10pct", 0.06),
    # Regression
    Scenario("Heavy tail, capped forecasts", worlds.capped_spend, 100, "r2", 0.3),
    Scenario("Heavy tail, capped forecasts", worlds.capped_spend, 1000, "r2", 0.3),
    Scenario("Heavy tail, capped forecasts", worlds.capped_spend, 10_000, "r2", 0.3),
    Scenario("Heavy tail, shrunken forecasts", _shrunken(), 100, "rmse", 18),
    Scenario("Heavy tail, shrunken forecasts", _shrunken(), 1000, "rmse", 12),
    Scenario("Heavy tail, shrunken forecasts", _shrunken(), 10_000, "rmse", 6),
    Scenario("Heavy tail, shrunken forecasts", _shrunken(error=8), 300, "mae", 3),
    Scenario("Moderate tail, shrunken forecasts", _shrunken(0.4, 10), 300, "rmse", 4),
    Scenario("Light tails, wild errors", worlds.wild_errors, 300, "rmse", 0.2),
    Scenario("Light tails", worlds.bell_curve, 100, "r2", 0.25),
    Scenario("Light tails", worlds.bell_curve, 1000, "r2", 0.1),
    Scenario("Extreme tail", _shrunken(1.3, 50), 1000, "rmse", 20),
    Scenario("Extreme errors", partial(worlds.wild_errors, freedom=3), 300, "rmse", 0.2),
    Scenario("CDNOW spend, real forecasts", cdnow.real_forecasts, 100, "r2", 0.3),
    _CDNOW,
    Scenario("CDNOW spend, capped forecasts", cdnow.capped, 100, "r2", 0.3),
    Scenario("CDNOW spend, capped forecasts", cdnow.capped, 10_000, "r2", 0.3),
    _gate("CDNOW spend, similar forecasts", cdnow.similar_forecasts),
    _gate("CDNOW spend, twin forecasts", cdnow.twin_forecasts),
    # Money. A positive is worth 40, and the list is a tenth of the entities unless it is given.
    Scenario("Money: list of 200", _alike(), 2000, "net_value@list", 1000),
    Scenario(
        "Money: list of 20", _alike(separation=0.7), 2000, "net_value@list", 240, list_size=20
    ),
    Scenario("Money: list of 10", _PURE_TOP, 500, "net_value@list", 20, 20, list_size=10),
    Scenario("Money: ids follow outcomes", worlds.telling_ids, 2000, "net_value@list", 1000),
    _value("ordinary rankings", _ranked(1.0), 1000, 0.3),
    _value("ordinary rankings", _ranked(1.0), 10_000, 0.08),
    _value("ordinary rankings, a list of 30", _ranked(1.0), 3000, 0.14, k=1),
    _value("extreme tail", _ranked(2.0), 3000, 0.3),
    _value("the largest 1% missed", _whales(1.0, 0.01), 300, 0.15),
    _value("the largest 0.2% missed", _whales(1.5, 0.002), 300, 0.2),
    _value("the largest 0.2% missed", _whales(1.5, 0.002), 1000, 0.2),
    _value("the largest 0.03% missed", _whales(2.0, 0.0003), 3000, 0.2),
    _value("the largest 0.03% missed", _whales(2.0, 0.0003), 10_000, 0.2),
    _value("a tenth held by 1 in 200", _hidden(0.005), 1000, 0.2),
    _value("CDNOW spend", cdnow.real_rankings, 1000, 0.15),
    _value("CDNOW spend", cdnow.real_rankings, 10_000, 0.08),
    # Rules with margins
    *_margins("Margins: ordinary scorers", _alike(), 2000, "auc", 0.04),
    *_margins("Margins: near-identical scorers", _alike(shared=0.95), 500, "auc", 0.03),
    *_margins("Margins: erratic", _erratic(0.1, 1.2), 1000, "auc", 0.12),
    *_margins("Margins: overconfident", worlds.overconfident, 1000, "brier", 0.03),
    *_margins("Margins: list of 200", _alike(), 2000, "net_value@list", 1200),
    *_margins("Margins: heavy tail", _shrunken(error=8), 1000, "mae", 2.5),
    *_margins("Margins: wild errors", worlds.wild_errors, 1000, "rmse", 0.2),
    *_margins("Margins: ranked spend", _ranked(1.0), 3000, "value_capture@10pct", 0.15),
    *_margins("Margins: the largest missed", _whales(1.5, 0.002), 3000, "value_capture@10pct", 0.2),
    # Comparisons that mean nothing
    _list("The list holds everyone", _alike(), 1500, 2000, 0.02),
    Scenario("The comparator runs backwards", _alike(), 500, "auc", 0.07, mishap=_backwards),
    _seasons("lift@10pct", 0.3),
    _seasons("auc_within_time", 0.07),
    _no_forecast("The comparator is a negated forecast", _backwards),
    _no_forecast("The comparator is in cents", _in_cents),
    _no_forecast("The comparator is a grade from 1 to 5", _as_grades),
    Scenario("The comparator covers a picked 30%", _alike(), 1000, "auc", 0.06, mishap=_picked),
    Scenario("The comparator covers a random 60%", _alike(), 1000, "auc", 0.06, mishap=_patchy),
    Scenario(
        "The comparator is a confidence",
        _alike(),
        500,
        "auc",
        0.07,
        mishap=_as_confidence,
        doubts=_is_confidence,
    ),
    Scenario(
        "The comparator is a day late once in ten months",
        _repeated(0),
        1000,
        "auc",
        0.03,
        mishap=_late_once,
        doubts=_is_late,
    ),
    _yes_or_no(0.05, 500, 0.25),
    _yes_or_no(0.2, 500, 0.15),
    _yes_or_no(0.2, 2000, 0.07),
    _yes_or_no(0.6, 2000, 0.03),
    # Ties
    Scenario("Tied scores", worlds.five_levels, 500, "auc", 0.07),
    Scenario("Tied scores", worlds.five_levels, 2000, "capture@10pct", 0.06),
    Scenario("Tied scores, ids follow outcomes", worlds.telling_ids, 2000, "capture@10pct", 0.06),
    # Repeated entities
    Scenario("Ten targets per entity", _repeated(0), 100, "auc", 0.1),
    Scenario("Ten targets per entity", _repeated(0), 100, "auc_within_time", 0.1),
    Scenario("A few entities hold most targets", _repeated(1.5), 150, "auc", 0.14),
    # The metrics of credit and fraud
    *_each("Ordinary scorers, 400 positives", _alike(), 2000, {"gini": 0.07, **_AT_A_CUT}),
    *_each(
        "Ordinary scorers, 40 positives", _alike(), 200, {"ks": 0.3, _RECALL: 0.4, _BAD_RATE: 0.08}
    ),
    *_each("Near-identical scorers, 100 positives", _alike(shared=0.95), 500, _AT_A_CUT),
    *_each(
        "Erratic, 100 positives, AUC 0.97",
        _erratic(0.1, 2.66),
        1000,
        {"gini": 0.056, "ks": 0.12, _RECALL: 0.12, _BAD_RATE: 0.005},
    ),
    *_each("Tied scores", worlds.five_levels, 2000, _AT_A_CUT),
    *_each("The candidate has five levels", worlds.coarse_candidate, 2000, _AT_A_CUT),
    *(
        Scenario("Many cuts against one", worlds.flat_top, n, "ks", gain)
        for n, gain in ((300, 0.35), (3000, 0.1))
    ),
    Scenario("4 false positives allowed", worlds.five_levels, 500, "recall@1fpr", 0.4),
    Scenario("The comparator runs backwards", _alike(), 500, "ks", 0.15, mishap=_backwards),
    # Amounts without squares
    *(
        replace(_CDNOW, world=cdnow.blurred_forecasts, metric=metric, power_on=_CDNOW)
        for metric in FOR_HEAVY_TAILS
    ),
    Scenario("CDNOW spend, real rankings", cdnow.real_rankings, 1000, "normalized_gini", 0.2),
    Scenario("Ordinary rankings of spend", _ranked(1.0), 1000, "normalized_gini", 0.25),
    Scenario("The largest 1% missed", _whales(1.0, 0.01), 300, "normalized_gini", 0.06),
    Scenario("The largest 0.2% missed", _whales(1.5, 0.002), 1000, "normalized_gini", 0.1),
    Scenario("The largest 0.03% missed", _whales(2.0, 0.0003), 3000, "normalized_gini", 0.2),
    Scenario("A tenth held by 1 in 200", _hidden(0.005), 1000, "normalized_gini", 0.15),
    Scenario("Light tails", worlds.bell_curve, 300, "normalized_gini", 0.1),
    Scenario("Noisy against the true mean", _expected(1.0), 1000, "poisson_deviance", 5),
    Scenario("Capped against the true mean", _expected(1.0, 60), 300, "poisson_deviance", 5),
    Scenario("Capped against the true mean", _expected(1.5, 1000), 3000, "poisson_deviance", 15),
    *(
        Scenario(
            "0.8 × the true mean", _expected(1.0), n, "poisson_deviance", 5, mishap=_four_fifths
        )
        for n in (100, 3000)
    ),
    # Sampling weights, and a value for each entity
    *_each("Weights: log-normal", _weighted(_alike()), 3000, _UNDER_WEIGHTS),
    *_each(
        "Weights: wrong on the heaviest 0.2%",
        _heavy(_alike()),
        2000,
        {"auc": 0.05, "average_precision": 0.02, "ks": 0.25, _BAD_RATE: 0.03},
    ),
    # A rival weak enough to be matched with those at the top of the list
    *_each(
        "Weights: wrong on the heaviest 0.1%",
        _heavy(_alike(separation=0.6), heaviest=0.001),
        2000,
        {"recall@20fpr": 0.3, "capture@10pct": 0.05},
    ),
    *_each(
        "Weights: milder, wrong on the heaviest 0.5%",
        _heavy(_alike(), 1.0, 0.005),
        600,
        {"auc": 0.09, "ks": 0.3, "capture@20pct": 0.1},
    ),
    *_each(
        "Weights: each negative stands for 20",
        partial(worlds.few_negatives_kept, world=_alike(0.5)),
        1000,
        {"auc": 0.04, "average_precision": 0.15, "lift@1pct": 6, _RECALL: 0.15},
    ),
    _list(
        "Weights: each negative stands for 20",
        partial(worlds.few_negatives_kept, world=partial(worlds.pure_top, rate=0.5)),
        1000,
        100,
        0.2,
    ),
    Scenario("Weights: each negative stands for 500", _ONE_IN_500, 4000, "average_precision", 0.15),
    Scenario("Weights: ten targets per entity", _weighted(_repeated(0), 1.0), 200, "auc", 0.12),
    Scenario(
        "Weights: a class of 200",
        _weighted(_rare_class(0.1, ignored=False), 1.0),
        2000,
        "macro_f1",
        0.08,
    ),
    *_each(
        "Weights: overconfident",
        _weighted(worlds.overconfident),
        1000,
        {"brier": 0.12, "log_loss": 0.4},
    ),
    Scenario(
        "Weights: overconfident on the heaviest", _heavy(worlds.overconfident), 1000, "brier", 0.05
    ),
    *_each(
        "Weights: light tails, wrong on the heaviest",
        _heavy(worlds.bell_curve, 1.2),
        500,
        {"mae": 0.2, "r2": 0.1, "normalized_gini": 0.1},
    ),
    Scenario(
        "Weights: ranked spend", _weighted(_ranked(1.0), 1.0), 3000, "value_capture@10pct", 0.3
    ),
    Scenario(
        "Weights: capped forecasts", _weighted(_expected(1.0, 60), 1.0), 1000, "poisson_deviance", 5
    ),
    _valued("ordinary scorers", 1.0, 0.0, 2000, 2500),
    _valued("the largest 1% missed", 1.0, 0.01, 500, 250),
    _valued("the largest 0.2% missed", 1.5, 0.002, 2000, 2000),
    # So many entities that groups of them are resampled
    *_grouped("ordinary scorers", _alike(), {"auc": 0.007}),
    *_grouped("near twins", _alike(shared=0.999), {"auc": 0.0003, "capture@10pct": 0.003}),
    *_grouped("60 positives", _alike(0.001), {"average_precision": 0.05}),
    *_grouped("erratic, 120 positives", _erratic(0.002, 2.66), {"auc": 0.028}),
    *_grouped("many cuts against one", worlds.flat_top, {"ks": 0.025}),
    *_grouped("heavy tail, capped forecasts", worlds.capped_spend, {"r2": 0.2}),
    *_grouped("the largest 0.03% missed", _whales(2.0, 0.0003), {"value_capture@10pct": 0.2}),
    *_grouped("wrong on the heaviest weights", _heavy(_alike()), {"auc": 0.03}),
    *_grouped("each negative stands for 500", _ONE_IN_500, {"average_precision": 0.05}),
)
