"""The passes of `tallies`, by entity. Each updates a block of resamples, one in each vector lane.

Lanes never mix and every sum runs in row order, so no number depends on the width of a block.

Sums of copies have their type. `is_weighted` is known when compiling, so it costs nothing.
A kernel writes its results into its last argument, which comes as zeros.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from metrics_core.arrays import Codes, Copies, Finds, Flags, Floats, Integers, Weights
from metrics_core.lean import cast_like, holds_floats, lanes_like, lean_kernel, prefetch_row
from metrics_core.weights import LANES, MAX_WEIGHT, TAILS

# Rank order jumps about in memory, so weights are asked for this many rows early.
_LOOK_AHEAD = 24
_NEVER = float(np.iinfo(np.int32).max)
_TINY = 1e-300  # in place of a divisor of 0
_SHORT_OF_FULL = 1 / MAX_WEIGHT
_ROWS_IN_16_BITS = np.iinfo(np.uint16).max // MAX_WEIGHT
_STRIDE = 32  # rows between looks at how far the nearest list is from full
_WORDS = LANES // 4  # a random 64-bit word serves four lanes
_TILE = 64  # entities whose random words are made in one go, and stay in the fastest cache
_UINT16, _UINT32 = np.uint16(0), np.uint32(0)
_SHIFTS = tuple(map(np.uint64, (30, 27, 31)))
_FACTORS = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_GAMMA = np.uint64(0x9E3779B97F4A7C15)


@lean_kernel
def _mix(state: np.uint64) -> np.uint64:
    """The output function of SplitMix64 (Steele, Lea and Flood)."""
    state = (state ^ (state >> _SHIFTS[0])) * _FACTORS[0]
    state = (state ^ (state >> _SHIFTS[1])) * _FACTORS[1]
    return state ^ (state >> _SHIFTS[2])


def draw_block(weights: Weights, seed: int, block: int) -> None:
    """Fill in the weights of the resamples from `block * LANES` on."""
    words = np.empty(_TILE * _WORDS, dtype=np.uint64)
    _draw(weights.reshape(-1), seed, block, words, words.view(np.uint16))
    if block == 0:
        weights[:, 0] = 1


@lean_kernel
def _draw(
    cells: Weights, seed: int, block: int, words: NDArray[np.uint64], uniforms: NDArray[np.uint16]
) -> None:
    key = _mix(cast_like(words, seed) + _GAMMA)
    for first in range(0, len(cells) // LANES, _TILE):
        for offset in range(_TILE):
            # Each entity has a SplitMix64 stream of its own, entered at this block's place.
            stream = _mix(key + cast_like(words, first + offset) * _GAMMA)
            for word in range(_WORDS):
                place = cast_like(words, block * _WORDS + word)
                words[offset * _WORDS + word] = _mix(stream + place * _GAMMA)
        tile = cells[first * LANES : (first + _TILE) * LANES]
        for cell in range(len(tile)):
            weight = 0
            for tail in TAILS:
                weight += uniforms[cell] < tail
            tile[cell] = weight


@lean_kernel
def weighted_sum(weights: Weights, amounts: Floats, sums: Floats) -> None:
    total = lanes_like(sums)
    for entity in range(len(amounts)):
        amount = amounts[entity]
        for lane in range(LANES):
            total[lane] += weights[entity, lane] * amount
    for lane in range(LANES):
        sums[lane] = total[lane]


@lean_kernel
def weighted_counts(
    weights: Weights, entity: Codes, copies: Copies, kind: Codes, counts: NDArray[Any]
) -> None:
    for row in range(len(entity)):
        row_entity, row_kind = entity[row], kind[row]
        size = copies[row] if holds_floats(copies) else 1
        for lane in range(LANES):
            counts[row_kind, lane] += weights[row_entity, lane] * size


@lean_kernel
def add_rows(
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
    misses, finders = lanes_like(_UINT16), lanes_like(_UINT16)
    last, is_weighted = len(entity) - 1, holds_floats(copies)
    adds_amounts = holds_floats(finds)
    for first in range(start, stop, _ROWS_IN_16_BITS):
        for row in range(first, min(first + _ROWS_IN_16_BITS, stop)):
            prefetch_row(weights, entity[min(row + _LOOK_AHEAD, last)])
            row_entity, find = entity[row], finds[row]
            if is_weighted:
                size = copies[row]
                for lane in range(LANES):
                    seen[lane] += weights[row_entity, lane] * size
            else:
                counts = finders if find != 0 and not adds_amounts else misses
                for lane in range(LANES):
                    counts[lane] += weights[row_entity, lane]
            if adds_amounts and find:
                for lane in range(LANES):
                    hits[lane] += weights[row_entity, lane] * find
        for lane in range(LANES):
            seen[lane] += misses[lane] + finders[lane]
            hits[lane] += finders[lane]
            misses[lane] = finders[lane] = 0


@lean_kernel
def curve_sums(
    weights: Weights,
    entity: Codes,
    copies: Copies,
    finds: Finds,
    ends_step: Flags,
    with_precision: bool,
    sums: Floats,
) -> None:
    is_weighted = holds_floats(copies)
    least = cast_like(copies, _TINY if is_weighted else 1)
    hits, seen = lanes_like(copies), lanes_like(copies)
    earlier_hits, earlier_misses = lanes_like(copies), lanes_like(copies)
    double_area, precision = lanes_like(least + 0), lanes_like(sums)  # in 64 bits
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
                new_hits = cast_like(copies, hits[lane] - earlier_hits[lane])
                precision[lane] += new_hits * (hits[lane] / max(seen[lane], least))
        for lane in range(LANES):
            misses = cast_like(copies, seen[lane] - hits[lane])
            width, heights = misses - earlier_misses[lane], hits[lane] + earlier_hits[lane]
            if is_weighted:
                double_area[lane] += width * heights
            else:
                double_area[lane] += cast_like(last, cast_like(_UINT32, width)) * cast_like(
                    _UINT32, heights
                )
            earlier_hits[lane] = hits[lane]
            earlier_misses[lane] = misses
    for lane in range(LANES):
        sums[0, lane], sums[1, lane] = hits[lane], seen[lane]
        sums[2, lane], sums[3, lane] = double_area[lane], precision[lane]


@lean_kernel
def widest_gap(
    weights: Weights,
    entity: Codes,
    copies: Copies,
    finds: Finds,
    ends: Flags,
    steps: Floats,
    widest: Floats,
) -> None:
    gap = lanes_like(widest)
    last, is_weighted = len(entity) - 1, holds_floats(copies)
    for row in range(len(entity)):
        prefetch_row(weights, entity[min(row + _LOOK_AHEAD, last)])
        row_entity, kind = entity[row], cast_like(_UINT32, finds[row] != 0)
        size = copies[row] if is_weighted else 1
        for lane in range(LANES):
            gap[lane] += weights[row_entity, lane] * size * steps[kind, lane]
        if ends[row]:
            for lane in range(LANES):
                widest[lane] = max(widest[lane], gap[lane])


@lean_kernel
def top_sums(
    weights: Weights,
    entity: Codes,
    copies: Copies,
    finds: Finds,
    ends_tie: Flags,
    places: Integers | Floats,
    found: Floats,
) -> None:
    is_weighted = holds_floats(copies)
    never, least = (np.inf, _TINY) if is_weighted else (_NEVER, 1.0)
    longest_step = least  # the most that one row can take up
    if is_weighted:
        for row in range(len(copies)):
            longest_step = max(longest_step, copies[row])
    longest_step *= MAX_WEIGHT
    hits, earlier_hits = lanes_like(finds), lanes_like(finds)
    seen, earlier_seen = lanes_like(copies), lanes_like(copies)
    # The list that a lane has reached, and its places.
    filling, full_at = lanes_like(_UINT32), lanes_like(copies)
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
            stop = cast_like(last, min(row + room / longest_step - _SHORT_OF_FULL, last))
            next_look = max(stop, row + _STRIDE)
            while stop > row and not ends_tie[stop - 1]:
                stop -= 1
            if stop > row:
                add_rows(weights, entity, copies, finds, row, stop, seen, hits)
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
        if not ends_tie[row]:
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
