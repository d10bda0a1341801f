"""Frames of events with an integer `entity` and `time`: their one order, and searches in it."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from metrics_core.arrays import Integers
from metrics_core.jit import kernel


def in_order(events: pl.DataFrame) -> pl.DataFrame:
    """By entity, then time, then every other column, so that no file's row order shows through."""
    entity, time = events["entity"].to_numpy(), events["time"].to_numpy()
    steps = np.diff(entity)
    if ((steps < 0) | ((steps == 0) & (np.diff(time) < 0))).any():
        # Two SIMD sorts of integers are several times faster than one sort by two columns.
        by_time = np.argsort(time)
        places = np.sort(entity[by_time] << 32 | np.arange(len(time))) & 0xFFFFFFFF
        events = events[by_time[places]]
    tied = np.flatnonzero(is_tied(events))
    if not len(tied):
        return events
    order = np.arange(events.height)
    order[tied] = tied[events[tied].select(pl.arg_sort_by(events.columns)).to_series().to_numpy()]
    return events[order]


def repeats_moment(events: pl.DataFrame) -> NDArray[np.bool_]:
    """Whether each event has the entity and time of the one before it."""
    repeats = np.zeros(events.height, dtype=np.bool_)
    entity, time = events["entity"].to_numpy(), events["time"].to_numpy()
    repeats[1:] = (entity[1:] == entity[:-1]) & (time[1:] == time[:-1])
    return repeats


def is_tied(events: pl.DataFrame) -> NDArray[np.bool_]:
    repeats = repeats_moment(events)
    return repeats | np.roll(repeats, -1)


def starts_of(events: pl.DataFrame, n_entities: int) -> Integers:
    """Entity e owns the rows from `starts[e]` up to `starts[e + 1]`."""
    return np.searchsorted(events["entity"].to_numpy(), np.arange(n_entities + 1))


@kernel
def first_at_or_after(
    starts: Integers, times: Integers, entities: Integers, moments: Integers
) -> Integers:
    """For each entity and moment, the row of its first event from that moment on."""
    rows = np.empty(len(entities), dtype=np.int64)
    for target, entity in enumerate(entities):
        start, end = starts[entity], starts[entity + 1]
        rows[target] = start + np.searchsorted(times[start:end], moments[target])
    return rows
