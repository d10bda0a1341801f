"""The passes of `tallies`, by entity. Each updates a block of resamples, one in each vector lane.

Lanes never mix and every sum runs in row order, so no number depends on the width of a block.

Sums of copies have their type. `is_weighted` is known when compiling, so it costs nothing.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from metrics_core.arrays import Codes, Copies, Finds, Flags, Floats, Integers, Weights
from metrics_core.jit import kernel, prefetch_row
from metrics_core.weights import LANES, MAX_WEIGHT, TAILS

# Rank order jumps about in memory, so weights are asked for this many rows early.
_LOOK_AHEAD = 24
_NEVER = np.iinfo(np.int32).max
_TINY = 1e-300  # in place of a divisor of 0
_SHORT_OF_FULL = 1 / MAX_WEIGHT
_ROWS_IN_16_BITS = np.iinfo(np.uint16).max // MAX_WEIGHT
_STRIDE = 32  # rows between looks at how far the nearest list is from full
_WORDS = LANES // 4  # a random 64-bit word serves four lanes
_TILE = 64  # entities whose random words are made in one go, and stay in the fastest cache
_GAMMA = np.uint64(0x9E3779B97F4A7C15)


@kernel
def _mix(state: np.uint64) -> np.uint64:
    """The output function of SplitMix64 (Steele, Lea and Flood)."""
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@kernel
def draw_block(weights: Weights, seed: int, block: int) -> None:
    """Fill in the weights of the resamples from `block * LANES` on."""
    key = _mix(np.uint64(seed) + _GAMMA)
    words = np.empty(_TILE * _WORDS, dtype=np.uint64)
    uniforms = words.view(np.uint16)
    for first in range(0, len(weights), _TILE):
        for offset in range(_TILE):
            # Each entity has a SplitMix64 stream of its own, entered at this block's place.
            stream = _mix(key + np.uint64(first + offset) * _GAMMA)
            for word in range(_WORDS):
                place = np.uint64(block * _WORDS + word)
                words[offset * _WORDS + word] = _mix(stream + place * _GAMMA)
        tile = weights[first : first + _TILE].reshape(-1)
        for cell in range(len(tile)):
            weight = 0
            for tail in TAILS:
                weight += uniforms[cell] < tail
            tile[cell] = weight
    if block == 0:
        for entity in range(len(weights)):
            weights[entity, 0] = 1


@kernel
def weighted_sum(weights: Weights, amounts: Floats) -> Floats:
    total = np.zeros(LANES)
    for entity in range(len(amounts)):
        amount = amounts[entity]
        for lane in range(LANES):
            total[lane] += weights[entity, lane] * amount
    return total


@kernel
def weighted_counts(
    weights: Weights, entity: Codes, copies: Copies, group: Codes, n_groups: int
) -> NDArray[Any]:
    counts = np.zeros((n_groups, LANES), dtype=copies.dtype)
    is_weighted = isinstance(copies.dtype.type(0), np.float64)
    for row in range(len(entity)):
        row_entity, row_group = entity[row], group[row]
        size = copies[row] if is_weighted else 1
        for lane in range(LANES):
            counts[row_group, lane] += weights[row_entity, lane] * size
    return counts


@kernel
def _add_rows(
    weights: Weights,
    entity: Codes,
    copies: Copies,
    finds: Finds,
    start: int,
    stop: int,
    seen: NDArray[Any],
    hits: NDArray[Any],
) -> None:
    """Adds the rows' weights to `seen`, and their weighted finds to `hits`.

    Single rows that find 0 or 1 are only counted, in 16 bits, which is several times as fast.
    """
    counts = np.zeros((2, LANES), dtype=np.uint16)
    last, is_weighted = len(entity) - 1, isinstance(copies.dtype.type(0), np.float64)
    adds_amounts = isinstance(finds.dtype.type(0), np.float64)
    for first in range(start, stop, _ROWS_IN_16_BITS):
        for row in range(first, min(first + _ROWS_IN_16_BITS, stop)):
            prefetch_row(weights, entity[min(row + _LOOK_AHEAD, last)])
            row_entity, find = entity[row], finds[row]
            if is_weighted:
                size = copies[row]
                for lane in range(LANES):
                    seen[lane] += weights[row_entity, lane] * size
            else:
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
def run_totals(
    weights: Weights, entity: Codes, copies: Copies, finds: Finds, ends: Integers
) -> Floats:
    totals = np.zeros((2, len(ends), LANES))
    start = 0
    for run in range(len(ends)):
        seen, hits = np.zeros(LANES, dtype=copies.dtype), np.zeros(LANES, dtype=finds.dtype)
        _add_rows(weights, entity, copies, finds, start, ends[run], seen, hits)
        for lane in range(LANES):
            totals[0, run, lane], totals[1, run, lane] = seen[lane], hits[lane]
        start = ends[run]
    return totals


@kernel
def curve_sums(
    weights: Weights,
    entity: Codes,
    copies: Copies,
    finds: Finds,
    ends_step: Flags,
    with_precision: bool,
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any], Floats]:
    is_weighted = isinstance(copies.dtype.type(0), np.float64)
    narrow: Any = copies.dtype.type
    least = narrow(_TINY if is_weighted else 1)
    running = np.zeros((4, LANES), dtype=copies.dtype)  # one array needs no checks for overlap
    hits, seen, earlier_hits, earlier_misses = running[0], running[1], running[2], running[3]
    double_area = np.zeros(LANES, dtype=type(least + 0))  # in 64 bits
    precision = np.zeros(LANES)
    last = len(entity) - 1
    for row in range(len(entity)):
        prefetch_row(weights, entity[min(row + _LOOK_AHEAD, last)])
        row_entity, size = entity[row], copies[row] if is_weighted else 1
        find = finds[row] if is_weighted else finds[row] != 0
        for lane in range(LANES):
            weight = weights[row_entity, lane]
            seen[lane] += weight * size
            hits[lane] += weight * find
        if not ends_step[row]:
            continue
        if with_precision:
            for lane in range(LANES):
                new_hits = narrow(hits[lane] - earlier_hits[lane])
                precision[lane] += new_hits * (hits[lane] / max(seen[lane], least))
        for lane in range(LANES):
            misses = narrow(seen[lane] - hits[lane])
            width, heights = misses - earlier_misses[lane], hits[lane] + earlier_hits[lane]
            if is_weighted:
                double_area[lane] += width * heights
            else:
                double_area[lane] += np.int64(np.uint32(width)) * np.uint32(heights)
            earlier_hits[lane] = hits[lane]
            earlier_misses[lane] = misses
    return hits, seen, double_area, precision


@kernel
def widest_gap(
    weights: Weights, entity: Codes, copies: Copies, finds: Finds, ends: Flags, steps: Floats
) -> Floats:
    running = np.zeros((2, LANES))
    gap, widest = running[0], running[1]
    last, is_weighted = len(entity) - 1, isinstance(copies.dtype.type(0), np.float64)
    for row in range(len(entity)):
        prefetch_row(weights, entity[min(row + _LOOK_AHEAD, last)])
        row_entity, kind = entity[row], np.uint32(finds[row] != 0)
        size = copies[row] if is_weighted else 1
        for lane in range(LANES):
            gap[lane] += weights[row_entity, lane] * size * steps[kind, lane]
        if ends[row]:
            for lane in range(LANES):
                widest[lane] = max(widest[lane], gap[lane])
    return np.asarray(widest)


@kernel
def top_sums(
    weights: Weights,
    entity: Codes,
    copies: Copies,
    finds: Finds,
    ends_group: Flags,
    places: Integers | Floats,
) -> Floats:
    found = np.zeros(places.shape)
    is_weighted = isinstance(copies.dtype.type(0), np.float64)
    never, least = (np.inf, _TINY) if is_weighted else (float(_NEVER), 1.0)
    longest_step = least  # the most that one row can take up
    if is_weighted:
        for row in range(len(copies)):
            longest_step = max(longest_step, copies[row])
    longest_step *= MAX_WEIGHT
    sums, running = (
        np.zeros((2, LANES), dtype=finds.dtype),
        np.zeros((3, LANES), dtype=copies.dtype),
    )
    hits, earlier_hits, seen, earlier_seen = sums[0], sums[1], running[0], running[1]
    # The list that a lane has reached, and its places.
    filling, full_at = np.zeros(LANES, dtype=np.int32), running[2]
    for lane in range(LANES):
        full_at[lane] = places[0, lane]
    unfinished = LANES
    row, last, next_look = -1, len(entity) - 1, 0
    while row < last:
        row += 1
        if row >= next_look:
            # Far from the end of any list, rows need no checks, up to the last of a group.
            room = full_at[0] - seen[0]
            for lane in range(LANES):
                room = min(room, full_at[lane] - seen[lane])
            stop = int(min(row + room / longest_step - _SHORT_OF_FULL, last))
            next_look = max(stop, row + _STRIDE)
            while stop > row and not ends_group[stop - 1]:
                stop -= 1
            if stop > row:
                _add_rows(weights, entity, copies, finds, row, stop, seen, hits)
                for lane in range(LANES):
                    earlier_hits[lane], earlier_seen[lane] = hits[lane], seen[lane]
                row = stop
        prefetch_row(weights, entity[min(row + _LOOK_AHEAD, last)])
        row_entity, find = entity[row], finds[row]
        size, any_full = copies[row] if is_weighted else 1, False
        for lane in range(LANES):
            weight = weights[row_entity, lane]
            seen[lane] += weight * size
            hits[lane] += weight * find
            any_full |= seen[lane] >= full_at[lane]
        if not ends_group[row]:
            continue
        if any_full:
            for lane in range(LANES):
                while seen[lane] >= full_at[lane]:
                    taken = full_at[lane] - earlier_seen[lane]
                    group_hits = hits[lane] - earlier_hits[lane]
                    group_size = max(seen[lane] - earlier_seen[lane], least)
                    share = group_hits * taken / group_size
                    found[filling[lane], lane] = earlier_hits[lane] + share
                    filling[lane] += 1
                    if filling[lane] < len(places):
                        full_at[lane] = places[filling[lane], lane]
                    else:
                        full_at[lane] = never
                        unfinished -= 1
            if unfinished == 0:
                break
        for lane in range(LANES):
            earlier_hits[lane] = hits[lane]
            earlier_seen[lane] = seen[lane]
    for lane in range(LANES if is_weighted else 0):  # Rounding can leave a list just short of full.
        for unfilled in range(filling[lane], len(places)):
            found[unfilled, lane] = hits[lane]
    return found
