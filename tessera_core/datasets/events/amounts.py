"""Sums that are exact to nine decimal places, and so the same in any order.

In floating point 0.1 + 0.2 is not 0.3, which could put a spend in the wrong class.
"""

import numpy as np
import polars as pl

_BILLION = 1e9


def split(values: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Whole units and billionths, as integers that can be added up without rounding."""
    whole = values.round()
    return whole.cast(pl.Int128), ((values - whole) * _BILLION).round().cast(pl.Int64)


def joined(whole: pl.Series, billionths: pl.Series) -> pl.Series:
    exact = whole * pl.Series([int(_BILLION)], dtype=pl.Int128) + billionths
    # NumPy divides, where polars would multiply by an inexact reciprocal.
    return pl.Series(np.divide(exact.cast(pl.Float64).to_numpy(), _BILLION))
