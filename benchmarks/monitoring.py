"""A monitor's false alarms, how soon it sees decay, its control groups, and what a period costs.

python -m benchmarks.monitoring [--seed N] [--lives N]
"""

import argparse
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.random import Generator

from benchmarks.command import timed
from metrics_core import grade
from metrics_core.arrays import Flags, Floats
from metrics_core.monitoring import (
    FALSE_ALARMS,
    effect_of_contact,
    is_proven_behind,
    weights_if_left_alone,
)
from metrics_core.registry import find_metric
from metrics_core.results import Difference
from tessera import Client
from tessera_flows.monitors.declarations import LOOKS
from tests.installation import Installation
from tests.monitors.support import Business, chance

SOON, LEAST_CAUGHT, COVERAGE = 3, 0.75, (0.93, 0.97)
CUSTOMERS = 2000
_LEARNING = 6  # periods, from which the three-sigma rule takes its mean and its spread
_LISTED = 0.3


@dataclass(frozen=True)
class Life:
    """Every scorer has as much noise as the others, so that all are equal by symmetry."""

    metrics: tuple[str, ...] = ("auc",)
    rivals: int = 1
    lasting: float = 0.5  # the share of a customer's risk, luck and errors that never changes
    offset: float = -1.0  # of the log-odds

    @property
    def title(self) -> str:
        rivals = f", {self.rivals} rivals" * (self.rivals > 1)
        rare = ", rare positives" * (self.offset < -2)
        metrics = " and ".join(f"`{each}`" for each in self.metrics)
        return f"{metrics}{rivals}{rare}, {self.lasting:.0%} lasting"


LIVES = (
    Life(lasting=0),
    Life(),
    Life(lasting=0.9),
    Life(("average_precision",), offset=-3.5),
    Life(("auc", "precision@list"), rivals=2),
    Life(("mae",)),
)


class Customers:
    """The same ones in every period."""

    def __init__(self, life: Life, rng: Generator) -> None:
        self._life, self._rng = life, rng
        self._lasting = rng.normal(size=(3 + life.rivals, CUSTOMERS))
        self.task = find_metric(life.metrics[0]).tasks[0]

    def period(self, decay: float = 0.0) -> tuple[Any, Floats]:
        """The outcomes, and the scores of the model and its rivals. `decay` adds to its noise."""
        life, fresh = self._life, self._rng.normal(size=self._lasting.shape)
        risk, luck, *errors = life.lasting**0.5 * self._lasting + (1 - life.lasting) ** 0.5 * fresh
        errors[0] = errors[0] * (1 + decay)
        scores = risk + 0.7 * np.array(errors)
        if self.task == "binary":
            return risk + 1.5 * luck + life.offset > 0, chance(scores + life.offset)
        return np.exp(risk + luck / 2), np.exp(scores)

    def look(self, y: Any, scores: Floats, weights: Floats | None = None) -> list[Difference]:
        arms = {str(place): each for place, each in enumerate(scores)}
        metrics, seed = self._life.metrics, int(self._rng.integers(2**53))
        graded = grade(
            y, arms, task=self.task, metrics=metrics, weights=weights, seed=seed, threads=1
        )
        return [graded.difference("0", arm, name) for arm in list(arms)[1:] for name in metrics]


def alarms(looks: list[list[Difference]], learned: list[list[Difference]]) -> list[bool]:
    """By the monitor, by a plain interval at every look, and by three sigma of the level."""
    before, now = (np.array([list(map(_level, at)) for at in each]) for each in (learned, looks))
    return [
        any(is_proven_behind(e, looks=LOOKS, comparisons=len(at)) for at in looks for e in at),
        any(each.is_worse() for at in looks for each in at),
        bool((now < before.mean(axis=0) - 3 * before.std(axis=0, ddof=1)).any()),
    ]


def _level(difference: Difference) -> float:
    return (difference.first.value or 0) * (1 if difference.higher_is_better else -1)


def a_life(life: Life, decay: float, rng: Generator) -> list[bool]:
    """False alarms over all the looks, and then true ones soon after the model decays."""
    customers = Customers(life, rng)
    learned, sound, decayed = (
        [customers.look(*customers.period(worse)) for _ in range(count)]
        for count, worse in ((_LEARNING, 0), (LOOKS, 0), (SOON, decay))
    )
    return [*alarms(sound, learned), *alarms(decayed, learned)]


def decay_of_three_errors(life: Life, rng: Generator) -> float:
    """How much more noise puts the first paired difference three standard errors behind."""
    seeds, low, high = rng.integers(2**53, size=400), 0.0, 3.0
    for _ in range(8):
        decay = (low + high) / 2
        drawn = (Customers(life, np.random.default_rng(seed)) for seed in seeds)
        values = [each.look(*each.period(decay))[0].value or 0 for each in drawn]
        low, high = (decay, high) if abs(np.mean(values)) < 3 * np.std(values) else (low, decay)
    return (low + high) / 2


def a_contacted_life(life: Life, control: float, rng: Generator) -> list[float]:
    """Contact halves outcomes. Gives alarms with and without the control group, and coverage."""
    customers, looks, naive, covered = Customers(life, rng), [], [], []
    for _ in range(LOOKS):
        y, scores = customers.period()
        ranked = np.argsort(-scores[0])[: round(_LISTED * CUSTOMERS)]
        held = rng.choice(ranked, round(control * len(ranked)), replace=False)
        is_drawn, is_control = (np.isin(np.arange(CUSTOMERS), each) for each in (ranked, held))
        if_contacted = y & (rng.random(CUSTOMERS) < 0.5) if y.dtype == bool else y / 2
        kept: Flags = is_control | ~is_drawn
        seen = np.where(kept, y, if_contacted)
        weights = weights_if_left_alone([(is_drawn, control)])
        assert weights is not None
        looks.append(customers.look(seen[kept], scores[:, kept], weights[kept]))
        naive.append(customers.look(seen, scores))
        effect = effect_of_contact(1.0 * seen[ranked], is_control[ranked], np.ones(len(ranked)))
        assert effect.lower is not None
        assert effect.upper is not None
        covered.append(effect.lower <= _true_effect(life) <= effect.upper)
    return [alarms(looks, looks)[0], alarms(naive, naive)[0], float(np.mean(covered))]


@cache
def _true_effect(life: Life) -> float:
    rng = np.random.default_rng(0)
    periods = (Customers(life, rng).period() for _ in range(2000))
    listed = [y[np.argsort(-scores[0])[: round(_LISTED * CUSTOMERS)]] for y, scores in periods]
    return -float(np.mean(listed)) / 2


def _mean(pool: Executor, one: Callable[[Generator], Any], rng: Generator, lives: int) -> Floats:
    found: Floats = np.mean(list(pool.map(one, rng.spawn(lives), chunksize=20)), axis=0)
    return found


def decay_rows(pool: Executor, rng: Generator, lives: int) -> Iterator[tuple[str, bool]]:
    yield "| Criteria | False alarm | Plain | Three sigma | Caught | Plain | Three sigma |", False
    yield "|---|--:|--:|--:|--:|--:|--:|", False
    decays = list(pool.map(decay_of_three_errors, LIVES, rng.spawn(len(LIVES))))
    for life, decay in zip(LIVES, decays, strict=True):
        rates = _mean(pool, partial(a_life, life, decay), rng, lives)
        cells = [f"{e:.1%}" if n % 3 else f"**{e:.1%}**" for n, e in enumerate(rates)]
        is_missed = rates[0] > FALSE_ALARMS or rates[3] < LEAST_CAUGHT
        yield f"| {life.title} | {' | '.join(cells)} |", is_missed


def contact_rows(pool: Executor, rng: Generator, lives: int) -> Iterator[tuple[str, bool]]:
    yield "\n| Criteria | Held back | False alarm | Ignoring contact | Effect covered |", False
    yield "|---|--:|--:|--:|--:|", False
    for life, control in ((Life(), 0.1), (Life(), 0.3), (Life(("mae",)), 0.2)):
        own, naive, covered = _mean(pool, partial(a_contacted_life, life, control), rng, lives // 2)
        yield (
            f"| {life.title} | {control:.0%} | **{own:.1%}** | {naive:.1%} | **{covered:.1%}** |",
            own > FALSE_ALARMS or not COVERAGE[0] <= covered <= COVERAGE[1],
        )


def cost_rows() -> Iterator[tuple[str, bool]]:
    yield "\n| Outcomes from | Customers | The first period | The 24th | Target: 2× |", False
    yield "|---|--:|--:|--:|--:|", False
    for from_events in (False, True):
        for customers in (5_000, 200_000):
            with TemporaryDirectory() as folder, Installation(Path(folder)).api() as (_, api):
                client = Client(str(api.http.base_url), api.key)
                first, last = _costs(client, Business(customers), from_events)
            cells = f"{customers:,} | {first:.2f} s | {last:.2f} s | {last / first:.2f}×"
            yield f"| {'Events' if from_events else 'A table'} | {cells} |", last > 2 * first


def _costs(client: Client, business: Business, from_events: bool) -> tuple[float, float]:
    """Each is the median of three periods, after one that warms the server up."""
    report_id = business.verdict_from_events(client, 3) if from_events else business.verdict(client)
    monitor_id, seconds = client.create_monitor(report_id)["monitor_id"], []
    for number in range(4, 6 + LOOKS):
        files = business.month(number)
        if from_events:
            files |= {"labels": None, "events": business.orders(number)}
        seconds.append(timed(partial(client.add_to_monitor, monitor_id, **files))[0])
    assert sum(each["status"] == "graded" for each in client.monitor(monitor_id)["periods"]) > LOOKS
    return median(seconds[1:4]), median(seconds[-3:])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--lives", type=int, default=2000)
    options = parser.parse_args()
    rng, misses = np.random.default_rng(options.seed), 0
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        simulated = (each(pool, rng, options.lives) for each in (decay_rows, contact_rows))
        for row, is_missed in chain(*simulated, cost_rows()):
            print(f"{row} MISSED" if is_missed else row, flush=True)
            misses += is_missed
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main())
