"""The point-in-time feature view: what an entity's events said just before each cutoff.

Each look-back window slides along an entity's events with running totals. The totals are whole
numbers, so an event that leaves a window leaves no rounding error behind.
"""

import re
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np
from numpy.typing import NDArray

from metrics_core.arrays import Floats, Integers
from metrics_core.jit import kernel

_DAY = 86_400_000_000
_WINDOW_DAYS = (1, 7, 30, 90, 180, 365)
_WINDOW_NAMES = (*(f"{days}d" for days in _WINDOW_DAYS), "all")
_N_WINDOWS = len(_WINDOW_NAMES)
_ALL = _N_WINDOWS - 1
_TYPE_COUNT_WINDOWS = tuple(map(_WINDOW_NAMES.index, ("7d", "30d", "90d", "365d", "all")))
_TYPE_SUM_WINDOWS = tuple(map(_WINDOW_NAMES.index, ("30d", "365d", "all")))

_RECENCY = "days_since_last_event"
_COUNT = "event_count"
_TIMING_NAMES = (
    _RECENCY,
    "days_since_first_event",
    "days_from_first_to_last_event",
    "last_gap_days",
    "previous_gap_days",
    "mean_gap_days",
    "silence_in_mean_gaps",
    "active_days",
    "active_day_share",
)
_N_TIMING = len(_TIMING_NAMES)
_LONGEST_NAME_PART = 48

# A value is held as three digits in base 2^40, worth 2^10, 2^-30 and 2^-70. That covers 1e15, and
# leaves room in 64 bits to add up eight million of them.
_DIGITS = 3
_BASE = 2.0**40
_TOP_DIGIT = 2.0**10

# A constant that is passed as it is has its kernel compiled once more.
_typed = cast(Callable[[int], int], np.int64)


def feature_names(type_names: Sequence[str], value_names: Sequence[str]) -> list[str]:
    """The columns of `compute_features`, in word characters, which every learner accepts."""
    values = [_as_word(name) for name in value_names]
    names = [*_TIMING_NAMES, *(f"{_COUNT}_{window}" for window in _WINDOW_NAMES)]
    for value in values:
        names += [f"sum_{window}_{value}" for window in _WINDOW_NAMES]
        names += [f"mean_{value}", f"last_value_{value}"]
    for kind in map(_as_word, type_names):
        names.append(f"{_RECENCY}_of_{kind}")
        names += [f"{_COUNT}_{_WINDOW_NAMES[window]}_of_{kind}" for window in _TYPE_COUNT_WINDOWS]
        names += [
            f"sum_{_WINDOW_NAMES[window]}_{value}_of_{kind}"
            for value in values
            for window in _TYPE_SUM_WINDOWS
        ]
    return _numbered_where_repeated(names)


def recency_and_frequency(names: Sequence[str]) -> list[str]:
    """Those of the names that say how lately, or how often, an entity had events."""
    return [name for name in names if name.startswith((_RECENCY, f"{_COUNT}_"))]


def compute_features(
    *,
    starts: Integers,
    times: Integers,
    types: NDArray[np.int16],
    values: Floats,
    n_types: int,
    entities: Integers,
    cutoffs: Integers,
    max_events: int,
) -> NDArray[np.float32]:
    """A row for each target, from its entity's latest `max_events` events before its cutoff.

    Events are sorted by (entity, time), and entity e owns rows starts[e]:starts[e + 1]. Times are
    in microseconds, a type is below `n_types` or is -1 for any other, and `values` is
    [value, event] within ±1e15. Targets are sorted by (entity, cutoff), except that entity -1,
    which has no events, may stand anywhere. An undefined feature is NaN.
    """
    n_features = len(feature_names([""] * n_types, [""] * len(values)))
    features = np.full((len(entities), n_features), np.nan, dtype=np.float32)
    values = np.ascontiguousarray(values)
    # Slot 0 is for events of any other type, and slot t + 1 for type t.
    counts = np.zeros((2, _N_WINDOWS, n_types + 1), np.int64)
    sums = np.zeros((2, _N_WINDOWS, len(values), n_types + 1, _DIGITS), np.int64)
    state = (*counts, *sums, np.zeros(n_types + 1, np.int64), np.zeros(_N_WINDOWS, np.int64))
    _fill(features, starts, times, types, values, entities, cutoffs, max_events, state)
    return features


def _as_word(name: str) -> str:
    return re.sub(r"\W+", "_", name)[:_LONGEST_NAME_PART]


def _numbered_where_repeated(names: list[str]) -> list[str]:
    unique: dict[str, str] = {}  # keyed without case, as SQL engines compare columns
    for name in names:
        numbered, number = name, 1
        while numbered.casefold() in unique:
            number += 1
            numbered = f"{name}_{number}"
        unique[numbered.casefold()] = numbered
    return list(unique.values())


@kernel
def _fill(
    features: NDArray[np.float32],
    starts: Integers,
    times: Integers,
    types: NDArray[np.int16],
    values: Floats,
    entities: Integers,
    cutoffs: Integers,
    max_events: int,
    state: tuple[Integers, ...],
) -> None:
    """These kernels allocate nothing and use plain loops, which compile several times faster."""
    # A window holds the rows from its first up to `end`.
    counts, no_counts, sums, no_sums, latest_times, firsts = state
    end = day_changes = _typed(0)
    plus, minus = _typed(1), _typed(-1)

    for target in range(len(entities)):
        row, entity, cutoff = features[target], entities[target], cutoffs[target]
        if entity < 0:
            _write_totals(row, no_counts, no_sums, values, minus, latest_times, cutoff)
            continue
        old_end = end
        end = _first_from(times, starts[entity], starts[entity + 1], cutoff)
        oldest = max(starts[entity], end - max_events)

        for window in range(_N_WINDOWS):
            first = oldest
            if window != _ALL:
                first = _first_from(times, oldest, end, cutoff - _WINDOW_DAYS[window] * _DAY)
            leaving, entering = firsts[window], old_end
            if first >= old_end:
                _clear(counts[window], sums[window])
                leaving = entering = first
            _tally(counts[window], sums[window], types, values, leaving, first, minus)
            _tally(counts[window], sums[window], types, values, entering, end, plus)
            firsts[window] = first
            if window == _ALL:
                if first >= old_end:
                    day_changes = _day_changes(times, first, end)
                else:
                    day_changes += _day_changes(times, old_end - 1, end)
                    day_changes -= _day_changes(times, leaving, first + 1)
                for event in range(entering, end):
                    latest_times[types[event] + 1] = times[event]

        last = end - 1 if end > oldest else -1
        _write_totals(row, counts, sums, values, last, latest_times, cutoff)
        if end > oldest:
            _write_timing(row, times[oldest:end], day_changes + 1, cutoff)


@kernel
def _first_from(times: Integers, start: int, end: int, time: int) -> int:
    """The first row of start:end at or after the time, or `end`."""
    while start < end:
        middle = (start + end) >> 1
        if times[middle] < time:
            start = middle + 1
        else:
            end = middle
    return start


@kernel
def _clear(counts: Integers, sums: Integers) -> None:
    for slot in range(len(counts)):
        counts[slot] = 0
        for value in range(len(sums)):
            for place in range(_DIGITS):
                sums[value, slot, place] = 0


@kernel
def _day_changes(times: Integers, start: int, end: int) -> int:
    changes = 0
    for event in range(start + 1, end):
        changes += times[event] // _DAY != times[event - 1] // _DAY
    return changes


@kernel
def _tally(
    counts: Integers,
    sums: Integers,
    types: NDArray[np.int16],
    values: Floats,
    start: int,
    end: int,
    sign: int,
) -> None:
    for event in range(start, end):
        slot = types[event] + 1
        counts[slot] += sign
        for value in range(len(values)):
            rest = sign * values[value, event] / _TOP_DIGIT
            for place in range(_DIGITS):
                digit = np.trunc(rest)
                sums[value, slot, place] += np.int64(digit)
                rest = (rest - digit) * _BASE


@kernel
def _total(sums: Integers, first_slot: int, end_slot: int) -> float:
    total, worth = 0.0, _TOP_DIGIT
    for place in range(_DIGITS):
        digit = 0
        for slot in range(first_slot, end_slot):
            digit += sums[slot, place]
        total += digit * worth
        worth /= _BASE
    return total


@kernel
def _write_timing(row: NDArray[np.float32], times: Integers, active_days: int, cutoff: int) -> None:
    """The columns of `_TIMING_NAMES`, from the times of at least one event."""
    silence = (cutoff - times[-1]) / _DAY
    tenure = (cutoff - times[0]) / _DAY
    span = (times[-1] - times[0]) / _DAY
    row[0], row[1], row[2] = silence, tenure, span
    if len(times) > 1:
        row[3] = (times[-1] - times[-2]) / _DAY
        row[5] = span / (len(times) - 1)
    if len(times) > 2:
        row[4] = (times[-2] - times[-3]) / _DAY
    if span > 0:
        row[6] = silence / (span / (len(times) - 1))
    row[7] = active_days
    row[8] = active_days / ((cutoff - 1) // _DAY - times[0] // _DAY + 1)


@kernel
def _write_totals(
    row: NDArray[np.float32],
    counts: Integers,
    sums: Integers,
    values: Floats,
    last: int,
    latest_times: Integers,
    cutoff: int,
) -> None:
    """Everything after the timing columns. `last` is the latest event's row, or -1."""
    n_slots = counts.shape[1]
    column, zero = _N_TIMING, _typed(0)
    for window in range(_N_WINDOWS):
        count = 0
        for slot in range(n_slots):
            count += counts[window, slot]
        row[column] = count
        column += 1
    for value in range(len(values)):
        for window in range(_N_WINDOWS):
            row[column] = _total(sums[window, value], zero, n_slots)
            column += 1
        if last >= 0:
            row[column] = _total(sums[_ALL, value], zero, n_slots) / count  # The last is _ALL.
            row[column + 1] = values[value, last]
        column += 2
    for slot in range(1, n_slots):
        if counts[_ALL, slot]:
            row[column] = (cutoff - latest_times[slot]) / _DAY
        column += 1
        for window in _TYPE_COUNT_WINDOWS:
            row[column] = counts[window, slot]
            column += 1
        for value in range(len(values)):
            for window in _TYPE_SUM_WINDOWS:
                row[column] = _total(sums[window, value], slot, slot + 1)
                column += 1
