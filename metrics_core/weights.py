"""Bootstrap weights: how many times each resample draws each entity.

A weight is Poisson(1), and a pure function of (seed, entity, resample), so any block of resamples
can be drawn on any thread. Resample 0 is the sample itself: a value and its interval come from the
same code.
"""

import numpy as np

from metrics_core.arrays import Weights

LANES = 64  # resamples in a block: one entity's weights fill one cache line

# 65,536 × P(weight ≥ k) for k = 1..8. So rounded, the mean is exactly 1 and the variance 0.99997.
TAILS = (41427, 17317, 5263, 1244, 240, 39, 5, 1)
MAX_WEIGHT = len(TAILS)


def empty_block(n_entities: int) -> Weights:
    """Room for one block, aligned so that no entity's weights straddle two cache lines."""
    room = np.empty((n_entities + 1) * LANES, dtype=np.uint8)
    start = -room.ctypes.data % LANES
    return room[start : start + n_entities * LANES].reshape(n_entities, LANES)
