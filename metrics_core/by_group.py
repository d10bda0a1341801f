"""Resamples of random groups of entities, whose cost does not grow with the entities.

Random groups of independent entities are independent too, so resampling them estimates the same
variance. A pass adds up its rows by group, once, and one matrix product gives every resample.
Lane 0 is always the sample itself, and is exact.

Widths are checked against the entity bootstrap's with `python -m benchmarks.widths`.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metrics_core.arrays import (
    ONE_EACH,
    Codes,
    Copies,
    Flags,
    Floats,
    Integers,
    chunks,
    divide,
    take,
)
from metrics_core.tallies import Rows, WeightBlock
from metrics_core.weights import MAX_WEIGHT, TAILS

GROUPS = 2048  # Their luck moves a width by 1.6%, which is less than that of 2,000 resamples.
MOST_RESAMPLES = 2048  # in a block

Groups = NDArray[np.uint16]

_EXACT_IN_32_BITS, _BITS_OF_A_SUM = 2**24 // MAX_WEIGHT, 52 - MAX_WEIGHT.bit_length()
_AROUND_A_CUT = np.outer(
    [-1, 1], [0.25, 0.5, 0.75, 1.05, 1.4, 1.9, 2.6, 5]
).ravel()  # in standard deviations
_ROUNDING = 1e-9
# Below so many steps of a curve, and so many times the heaviest entity, none moves a precision far.
_TOP_STEPS, _TIMES_THE_HEAVIEST = 128, 64
_FINER_BITS = 48  # of a float. Numbers that differ only in these are within a sixteenth.
_NEAR_THE_PEAK, _PEAKS = 4, 1024  # standard deviations, and how many cuts are tried within them


def group_block(n_entities: int, seed: int, number: int, resamples: int) -> "GroupBlock":
    """The sample, and then so many resamples from `number * MOST_RESAMPLES` on."""

    def uniforms(stream: int, size: int) -> Groups:
        words = np.random.PCG64([stream, seed]).random_raw(-(-size // 4))  # the same in any NumPy
        return words.view(np.uint16)[:size]

    drawn = uniforms(1 + number, resamples * GROUPS).reshape(resamples, GROUPS)
    weights = np.zeros((1 + resamples, GROUPS), dtype=np.uint8)
    weights[0] = 1
    for tail in TAILS:
        weights[1:] += drawn < tail
    return GroupBlock(uniforms(0, n_entities) % np.uint16(GROUPS), _GroupWeights(weights))


class _GroupWeights:
    """[lane, group]. Products are of whole numbers, so no order of adding can change them."""

    def __init__(self, weights: NDArray[np.uint8]) -> None:
        self._narrow = weights.astype(np.float32)

    @cached_property
    def _wide(self) -> Floats:
        return self._narrow.astype(np.float64)

    def totals(self, by_group: Floats) -> Floats:
        """From groups on the last axis to lanes."""
        lines = by_group.reshape(-1, GROUPS)
        totals = np.zeros((len(lines), len(self._narrow)))
        with np.errstate(over="ignore", invalid="ignore"):
            size = np.abs(lines).sum(axis=1)
            is_narrow = (size < _EXACT_IN_32_BITS) & (lines == np.rint(lines)).all(axis=1)
            totals[is_narrow] = lines[is_narrow].astype(np.float32) @ self._narrow.T
            if not is_narrow.all():
                power = _BITS_OF_A_SUM - np.frexp(size[~is_narrow, np.newaxis])[1]
                whole = np.rint(np.ldexp(lines[~is_narrow], power))
                totals[~is_narrow] = np.ldexp(whole @ self._wide.T, -power)
            totals[:, 0] = lines.sum(axis=1)
        return totals.reshape(*by_group.shape[:-1], len(self._narrow))


class GroupBlock(WeightBlock):
    def __init__(self, group_of_entity: Groups, weights: _GroupWeights) -> None:
        super().__init__()
        self._group_of_entity, self._weights = group_of_entity, weights
        self._looked_up: dict[int, tuple[Codes, Groups]] = {}  # Holding an array keeps its id.

    def part(self, entities: Integers) -> "GroupBlock":
        return GroupBlock(self._group_of_entity[entities], self._weights)

    def weighted_sum(self, amounts: Floats) -> Floats:
        groups, sums = self._group_of_entity, np.zeros(GROUPS)
        with np.errstate(over="ignore", invalid="ignore"):
            for some in chunks(len(amounts)):
                sums += np.bincount(groups[some], amounts[some], GROUPS)
        return self._weights.totals(sums)

    def weighted_counts(self, entity: Codes, copies: Copies, kind: Codes, n_kinds: int) -> Floats:
        groups, sums = self._groups(entity), np.zeros(n_kinds * GROUPS)
        for some in chunks(len(entity), at_least=len(sums)):
            sizes = None if copies is ONE_EACH else copies[some]
            sums += np.bincount(kind[some] * GROUPS + groups[some], sizes, len(sums))
        return self._weights.totals(sums.reshape(n_kinds, GROUPS))

    def run_totals(self, rows: Rows, ends: Integers) -> Floats:
        return self._weights.totals(_runs(rows, self._groups(rows.entity), [0, *ends]))

    def top_sums(self, rows: Rows, ends_tie: Flags, places: Integers | Floats) -> Floats:
        """Totals are resampled at a few marks around each cut, whatever the other cuts are."""
        ranking = _Marked(rows, ends_tie, self._groups(rows.entity))
        marks = [ranking.marks_around(length) for length in places[:, 0]]
        lines = np.concatenate([ranking.runs(each) for each in marks], axis=1)
        starts = np.cumsum([len(each) - 1 for each in marks])[:-1]
        runs = np.split(self._weights.totals(lines), starts, axis=1)
        found = np.array([ranking.found(*each) for each in zip(marks, runs, places, strict=True)])
        return np.minimum(found, places) if _is_binary(rows) else found

    def widest_gap(self, rows: Rows, ends: Flags, steps: Floats) -> Floats:
        """A resample picks among the cuts that are near the sample's best, and a few others."""
        seen, hits = self.run_totals(rows, _peaks(rows, ends, *steps[:, 0])).cumsum(axis=1)
        return np.asarray(((seen - hits) * steps[0] + hits * steps[1]).max(axis=0, initial=0.0))

    def curve_sums(self, rows: Rows, ends_step: Flags, *, with_precision: bool) -> Floats:
        curve = _Curve(rows, ends_step, self._groups(rows.entity))
        seen, hits = self.run_totals(rows, np.array([len(ends_step)]))[:, 0]
        precision = self._precision(curve).clip(0, hits) if with_precision else np.zeros_like(hits)
        return np.array([hits, seen, self._double_area(curve, seen, hits), precision])

    def _double_area(self, curve: "_Curve", seen: Floats, hits: Floats) -> Floats:
        """A sum over pairs of rows, as each side's mean placement among the other (Hoeffding).

        The sides are positives and negatives or, since amounts have no negatives, amounts and rows.
        """
        is_binary = _is_binary(curve.rows)
        across = curve.seen - curve.hits if is_binary else curve.seen
        sums = np.zeros((3, GROUPS))
        for groups, step, sizes, finds in curve.walk():
            below = 2 * across[-1] - across[step] - across[1:][step]
            above = curve.hits[step] + curve.hits[1:][step]
            sums[0] += np.bincount(groups, finds * below, GROUPS)
            sums[1] += np.bincount(groups, (sizes - finds if is_binary else sizes) * above, GROUPS)
            if not is_binary:
                sums[2] += np.bincount(groups, np.abs(finds), GROUPS)
        of_finds, of_others, amounts = self._weights.totals(sums)
        sides = (hits, seen - hits) if is_binary else (amounts, seen)
        up, along = (side / (side[0] or 1.0) for side in sides)
        area: Floats = of_finds * along + (of_others - of_others[0] * along) * up
        return area.clip(0, 2 * hits * (seen - hits)) if is_binary else area - hits**2

    def _precision(self, curve: "_Curve") -> Floats:
        """The top is resampled as it is, and the rest by each row's influence on it."""
        ends_run = curve.top_runs()
        n_top = len(ends_run)
        sizes, found = self.run_totals(curve.rows, curve.ends[:n_top][ends_run])
        by_run = found * divide(found.cumsum(axis=0), sizes.cumsum(axis=0), otherwise=0.0)
        top = by_run.cumsum(axis=0)[-1]
        own, pull = curve.hits[1:] / curve.seen[1:], np.diff(curve.hits) / curve.seen[1:]
        top += (pull[:n_top] * curve.hits[1 : n_top + 1]).sum() - top[0]
        own[:n_top] = pull[:n_top] = 0
        per_place = np.cumsum((pull * own)[::-1])[::-1]
        own += np.cumsum(pull[::-1], out=pull[::-1])[::-1]
        sums = np.zeros(GROUPS)
        for groups, step, places, finds in curve.walk():
            sums += np.bincount(groups, finds * own[step] - places * per_place[step], GROUPS)
        return np.asarray(top + self._weights.totals(sums))

    def _groups(self, entity: Codes) -> Groups:
        if id(entity) not in self._looked_up:
            self._looked_up[id(entity)] = entity, take(self._group_of_entity, entity)
        return self._looked_up[id(entity)][1]


def _runs(rows: Rows, groups: Groups, marks: Sequence[int]) -> Floats:
    """[2, run, group]: the copies and the finds from each mark to the next."""
    sums, only_counts = np.zeros((2, len(marks) - 1, GROUPS)), rows.finds.dtype.kind == "i"
    for run, (start, end) in enumerate(pairwise(marks)):
        for some in chunks(end, start=start):
            if only_counts:
                cells = rows.finds[some] * GROUPS + groups[some]
                sums[:, run] += np.bincount(cells, None, 2 * GROUPS).reshape(2, GROUPS)
            else:
                sizes = None if rows.copies is ONE_EACH else rows.copies[some]
                sums[0, run] += np.bincount(groups[some], sizes, GROUPS)
                sums[1, run] += np.bincount(groups[some], rows.finds[some], GROUPS)
    if only_counts:
        sums[0] += sums[1]
    return sums


class _Marked:
    """A ranking that is cut into lists. A mark is a number of rows from the top, and ends a tie."""

    def __init__(self, rows: Rows, ends_tie: Flags, groups: Groups) -> None:
        self._rows, self._groups, self._ends_tie = rows, groups, ends_tie.tobytes()
        self._reach = np.cumsum(rows.copies)
        self._stages = [0, *(some.stop for some in chunks(len(groups)))]
        self._at_stages = _runs(rows, groups, [0, *self._stages]).cumsum(axis=1)

    def marks_around(self, length: float) -> list[int]:
        """From 0 to the last: the tie at this cut, and places to which a resample may move it."""
        start, end = self._tie_at(length * (1 - _ROUNDING))
        marks = {0, start, end, *self._tie_at(length * (1 + _ROUNDING)), len(self._groups)}
        above, everyone = self._ahead_of(self._row_at(length))[0], self._at_stages[0, -1]
        deviation = np.sqrt(np.square(above - everyone * (above.sum() / everyone.sum())).sum())
        if self._rows.copies is not ONE_EACH:  # One heavy row may fill a short list.
            deviation = max(deviation, self._rows.copies[: self._row_at(length) + 1].max())
        for start, end in map(self._tie_at, length + deviation * _AROUND_A_CUT):
            is_long = self._places_of(start, end) > deviation / 4
            marks.update((start, end) if is_long else (end,))
        return sorted(marks)

    def runs(self, marks: list[int]) -> Floats:
        """As `_runs`, without walking down the first or the last, which are long."""
        runs = [self._ahead_of(marks[1])[:, np.newaxis]]
        if len(marks) > 2:
            rest = self._at_stages[:, -1] - self._ahead_of(marks[-2])
            runs += [_runs(self._rows, self._groups, marks[1:-1]), rest[:, np.newaxis]]
        return np.concatenate(runs, axis=1)

    def found(self, marks: list[int], runs: Floats, places: Integers | Floats) -> Floats:
        """Each lane goes on from its nearest mark, at the rate of three runs or of its one tie.

        A straight line from mark to mark would average away the noise between twin arms.
        """
        seen, hits = np.pad(runs.cumsum(axis=1), ((0, 0), (1, 0), (0, 0)))
        run, lanes = (seen[1:-1] < places).sum(axis=0), np.arange(len(places))
        wider = np.array([self._ends_tie.find(1, a, b - 1) >= 0 for a, b in pairwise(marks)])[run]
        first, last = np.maximum(run - wider, 0), np.minimum(run + 1 + wider, len(marks) - 1)
        gain, size = (each[last, lanes] - each[first, lanes] for each in (hits, seen))
        nearest = run + (2 * places > seen[run, lanes] + seen[run + 1, lanes])
        further = divide(gain * (places - seen[nearest, lanes]), size, otherwise=0.0)
        return np.asarray(
            (hits[nearest, lanes] + further).clip(hits[run, lanes], hits[run + 1, lanes])
        )

    def _ahead_of(self, mark: int) -> Floats:
        stage = bisect_right(self._stages, mark) - 1
        since = _runs(self._rows, self._groups, [self._stages[stage], mark])
        return np.asarray(self._at_stages[:, stage] + since[:, 0])

    def _places_of(self, start: int, end: int) -> float:
        if self._rows.copies is ONE_EACH:
            return end - start
        return float(self._reach[end - 1] - self._reach[start] + self._rows.copies[start])

    def _row_at(self, places: float) -> int:
        row = places if self._rows.copies is ONE_EACH else np.searchsorted(self._reach, places)
        return min(max(int(row), 0), len(self._groups) - 1)

    def _tie_at(self, places: float) -> tuple[int, int]:
        row = self._row_at(places)
        return self._ends_tie.rfind(1, 0, row) + 1, self._ends_tie.find(1, row) + 1


class _Curve:
    """The sample's totals ahead of each step of a curve, and last those of all its rows."""

    def __init__(self, rows: Rows, ends_step: Flags, groups: Groups) -> None:
        self.rows, self._groups = rows, groups
        self.ends = np.flatnonzero(ends_step) + 1
        self.seen, self.hits = _down_to(self.ends, rows.copies), _down_to(self.ends, rows.finds)
        self._ends_step = ends_step

    def top_runs(self) -> Flags:
        """For each step at the top, whether it ends a run. Only steps that add little share one."""
        entity, copies, _ = self.rows
        heaviest = np.bincount(entity, None if copies is ONE_EACH else copies).max()
        n_top = max(_TOP_STEPS, int(np.searchsorted(self.seen, _TIMES_THE_HEAVIEST * heaviest)))
        level = self.seen[1 : n_top + 1].view(np.int64) >> _FINER_BITS
        leaps, ends_run = np.diff(level) > 0, np.ones(len(level), dtype=np.bool_)
        ends_run[_TOP_STEPS:-1] = leaps[_TOP_STEPS - 1 : -1] | leaps[_TOP_STEPS:]
        return ends_run

    def walk(self) -> Iterator[tuple[Integers, Integers, Any, Floats]]:
        """Each row's group, step, copies and finds, a chunk at a time."""
        _, copies, finds = self.rows
        for some in chunks(len(finds)):
            ends_step = self._ends_step[some]
            step: Integers = np.cumsum(ends_step) - ends_step
            step += np.searchsorted(self.ends, some.start, side="right")
            sizes = 1.0 if copies is ONE_EACH else copies[some]
            yield self._groups[some].astype(np.int64), step, sizes, finds[some].astype(np.float64)


def _down_to(ends: Integers, amounts: NDArray[Any]) -> Floats:
    """0, and then the total of the rows ahead of each end."""
    totals = np.zeros(1 + len(ends))
    totals[1:] = ends if amounts is ONE_EACH else np.cumsum(amounts, dtype=amounts.dtype)[ends - 1]
    return totals


def _is_binary(rows: Rows) -> bool:
    if rows.copies is ONE_EACH:
        return rows.finds.dtype.kind == "i"
    return bool(((rows.finds == 0) | (rows.finds == rows.copies)).all())


def _peaks(rows: Rows, is_end: Flags, down: float, up: float) -> Integers:
    """Ends at which a resample's walk may be highest. The sample's own highest is among them."""
    ends = np.flatnonzero(is_end) + 1
    sizes = 1.0 if rows.copies is ONE_EACH else rows.copies
    moves = rows.finds * up + (sizes - rows.finds) * down
    gap, variance = (_down_to(ends, each)[1:] for each in (moves, moves**2))
    best = gap.argmax()
    is_near = gap[best] - gap <= _NEAR_THE_PEAK * np.sqrt(np.abs(variance - variance[best]))
    stretches = np.array_split(np.flatnonzero(is_near), _PEAKS)
    stretches += np.array_split(np.arange(len(ends)), _PEAKS // 8)
    return np.unique([ends[each[gap[each].argmax()]] for each in stretches if len(each)])
