"""The passes over the data. Each updates a whole block of resamples, one in each vector lane.

Lanes never mix and every sum runs in row order, so no number depends on the width of a block.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from metrics_core.arrays import Codes, Counts, Finds, Flags, Floats, Integers, Weights
from metrics_core.jit import kernel, prefetch_row
from metrics_core.weights import LANES, MAX_WEIGHT

# Rank order jumps about in memory, so weights are asked for this many rows early.
_LOOK_AHEAD = 24
_NEVER = np.iinfo(np.int32).max
_ROWS_IN_16_BITS = np.iinfo(np.uint16).max // MAX_WEIGHT
_STRIDE = 32  # rows between looks at how far the nearest list is from full


@kernel
def weighted_sum(weights: Weights, amounts: Floats) -> Floats:
    """Each lane's total of one amount per entity."""
    total = np.zeros(LANES)
    for entity in range(len(amounts)):
        amount = amounts[entity]
        for lane in range(LANES):
            total[lane] += weights[entity, lane] * amount
    return total


@kernel
def weighted_counts(weights: Weights, entity: Codes, group: Codes, n_groups: int) -> Counts:
    """[group, lane]: the total weight of each group's rows."""
    counts = np.zeros((n_groups, LANES), dtype=np.int32)
    for row in range(len(entity)):
        row_entity, row_group = entity[row], group[row]
        for lane in range(LANES):
            counts[row_group, lane] += weights[row_entity, lane]
    return counts


@kernel
def _add_rows(
    weights: Weights,
    entity: Codes,
    finds: Finds,
    start: int,
    stop: int,
    seen: Counts,
    hits: NDArray[Any],
) -> None:
    """Adds the rows' weights to `seen`, and their weighted finds to `hits`.

    Rows that find 0 or 1 are only counted, in 16 bits, which is several times as fast.
    """
    counts = np.zeros((2, LANES), dtype=np.uint16)
    last, adds_amounts = len(entity) - 1, isinstance(finds.dtype.type(0), np.float64)
    for first in range(start, stop, _ROWS_IN_16_BITS):
        for row in range(first, min(first + _ROWS_IN_16_BITS, stop)):
            prefetch_row(weights, entity[min(row + _LOOK_AHEAD, last)])
            row_entity, find = entity[row], finds[row]
            kind = np.uint32(find != 0 and not adds_amounts)
            for lane in range(LANES):
                counts[kind, lane] += weights[row_entity, lane]
            if adds_amounts and find:
                for lane in range(LANES):
                    hits[lane] += weights[row_entity, lane] * find
        for lane in range(LANES):
            seen[lane] += counts[0, lane] + counts[1, lane]
            hits[lane] += counts[1, lane]
            counts[0, lane] = counts[1, lane] = 0


@kernel
def run_totals(weights: Weights, entity: Codes, finds: Finds, ends: Integers) -> Floats:
    """[2, run, lane]: the weight of each run of rows, and the sum of its `finds`."""
    totals = np.zeros((2, len(ends), LANES))
    start = 0
    for run in range(len(ends)):
        seen, hits = np.zeros(LANES, dtype=np.int32), np.zeros(LANES, dtype=finds.dtype)
        _add_rows(weights, entity, finds, start, ends[run], seen, hits)
        for lane in range(LANES):
            totals[0, run, lane], totals[1, run, lane] = seen[lane], hits[lane]
        start = ends[run]
    return totals


@kernel
def curve_sums(
    weights: Weights, entity: Codes, positive: Flags, ends_step: Flags, with_precision: bool
) -> tuple[Counts, Counts, Integers, Floats]:
    """Walk down a ranking, one step of its ROC curve at a time.

    Gives the weight of the positives and of all rows, twice the area under the unscaled curve,
    and, if asked, the sum of the precision at each positive.
    """
    running = np.zeros((4, LANES), dtype=np.int32)  # one array needs no checks for overlap
    hits, seen, earlier_hits, earlier_misses = running[0], running[1], running[2], running[3]
    double_area = np.zeros(LANES, dtype=np.int64)
    precision = np.zeros(LANES)
    last = len(entity) - 1
    for row in range(len(entity)):
        prefetch_row(weights, entity[min(row + _LOOK_AHEAD, last)])
        row_entity, is_hit = entity[row], positive[row]
        for lane in range(LANES):
            weight = weights[row_entity, lane]
            seen[lane] += weight
            hits[lane] += weight * is_hit
        if not ends_step[row]:
            continue
        if with_precision:
            for lane in range(LANES):
                new_hits = np.int32(hits[lane] - earlier_hits[lane])
                precision[lane] += new_hits * (hits[lane] / max(seen[lane], np.int32(1)))
        for lane in range(LANES):
            misses = np.int32(seen[lane] - hits[lane])
            width = np.uint32(misses - earlier_misses[lane])
            double_area[lane] += np.int64(width) * np.uint32(hits[lane] + earlier_hits[lane])
            earlier_hits[lane] = hits[lane]
            earlier_misses[lane] = misses
    return hits, seen, double_area, precision


@kernel
def top_sums(
    weights: Weights, entity: Codes, finds: Finds, ends_group: Flags, places: Integers
) -> Floats:
    """[list, lane]: the sum of `finds` over the first `places[list, lane]` places of a ranking.

    Lists come shortest first. A group of rows that a list ends in shares its places evenly.
    """
    found = np.zeros(places.shape)
    sums, running = np.zeros((2, LANES), dtype=finds.dtype), np.zeros((4, LANES), dtype=np.int32)
    hits, earlier_hits, seen, earlier_seen = sums[0], sums[1], running[0], running[1]
    filling, full_at = running[2], running[3]  # the list that a lane has reached, and its places
    for lane in range(LANES):
        full_at[lane] = places[0, lane]
    unfinished = LANES
    row, last, next_look = -1, len(entity) - 1, 0
    while row < last:
        row += 1
        if row >= next_look:
            # Far from the end of any list, rows need no checks, up to the last of a group.
            room = _NEVER
            for lane in range(LANES):
                room = min(room, full_at[lane] - seen[lane])
            stop = min(row + (room - 1) // MAX_WEIGHT, last)
            next_look = max(stop, row + _STRIDE)
            while stop > row and not ends_group[stop - 1]:
                stop -= 1
            if stop > row:
                _add_rows(weights, entity, finds, row, stop, seen, hits)
                for lane in range(LANES):
                    earlier_hits[lane], earlier_seen[lane] = hits[lane], seen[lane]
                row = stop
        prefetch_row(weights, entity[min(row + _LOOK_AHEAD, last)])
        row_entity, find = entity[row], finds[row]
        any_full = False
        for lane in range(LANES):
            weight = weights[row_entity, lane]
            seen[lane] += weight
            hits[lane] += weight * find
            any_full |= seen[lane] >= full_at[lane]
        if not ends_group[row]:
            continue
        if any_full:
            for lane in range(LANES):
                while seen[lane] >= full_at[lane]:
                    taken = full_at[lane] - earlier_seen[lane]
                    group_hits = hits[lane] - earlier_hits[lane]
                    group_size = max(seen[lane] - earlier_seen[lane], 1)
                    share = group_hits * taken / group_size
                    found[filling[lane], lane] = earlier_hits[lane] + share
                    filling[lane] += 1
                    if filling[lane] < len(places):
                        full_at[lane] = places[filling[lane], lane]
                    else:
                        full_at[lane] = _NEVER
                        unfinished -= 1
            if unfinished == 0:
                break
        for lane in range(LANES):
            earlier_hits[lane] = hits[lane]
            earlier_seen[lane] = seen[lane]
    return found
