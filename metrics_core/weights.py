"""Bootstrap weights: how many times each resample draws each entity.

A weight is Poisson(1), and a pure function of (seed, entity, resample), so any block of resamples
can be drawn on any thread. Resample 0 is the sample itself: a value and its interval come from the
same code.
"""

import numpy as np

from metrics_core.arrays import Weights
from metrics_core.jit import kernel

LANES = 64  # resamples in a block: one entity's weights fill one cache line

# 65,536 × P(weight ≥ k) for k = 1..8. So rounded, the mean is exactly 1 and the variance 0.99997.
_TAILS = (41427, 17317, 5263, 1244, 240, 39, 5, 1)
MAX_WEIGHT = len(_TAILS)

_WORDS = LANES // 4  # a random 64-bit word serves four lanes
_TILE = 64  # entities whose random words are made in one go, and stay in the fastest cache
_GAMMA = np.uint64(0x9E3779B97F4A7C15)


def empty_block(n_entities: int) -> Weights:
    """Room for one block, aligned so that no entity's weights straddle two cache lines."""
    room = np.empty((n_entities + 1) * LANES, dtype=np.uint8)
    start = -room.ctypes.data % LANES
    return room[start : start + n_entities * LANES].reshape(n_entities, LANES)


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
            for tail in _TAILS:
                weight += uniforms[cell] < tail
            tile[cell] = weight
    if block == 0:
        for entity in range(len(weights)):
            weights[entity, 0] = 1
