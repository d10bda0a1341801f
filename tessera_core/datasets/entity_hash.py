"""A hash of (seed, entity id) that must never change: stored splits depend on it."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from metrics_core.jit import kernel
from tessera_core.tables.id_order import utf8_of


def unit_hash(entities: pl.Series, seed: int) -> pl.Series:
    """Where each id falls in [0, 1), uniformly and whatever other ids there are."""
    lengths, text = utf8_of(entities)
    return pl.Series(_unit_hash(np.frombuffer(text, np.uint8), lengths, np.uint64(seed)))


@kernel
def _mix(state: np.uint64) -> np.uint64:
    """One step of SplitMix64 (Steele, Lea and Flood, 2014)."""
    state += np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@kernel
def _unit_hash(
    text: NDArray[np.uint8], lengths: NDArray[np.int64], seed: np.uint64
) -> NDArray[np.float64]:
    positions = np.empty(len(lengths))
    start = 0
    for row, length in enumerate(lengths):
        state = _mix(seed)
        for byte in text[start : start + length]:
            state = _mix(state ^ np.uint64(byte))
        positions[row] = (state >> np.uint64(11)) / 2.0**53
        start += length
    return positions
