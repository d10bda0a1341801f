"""A slice column's groups: its cells or, for a column of many numbers, ranges of them."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from metrics_core.arrays import Flags, Floats
from metrics_core.binning import Coded, bin_numbers, needs_bins
from tessera_core.tables.column_names import A_CODE, AN_ID, words
from tessera_core.tables.number_formats import PLAIN_STYLE
from tessera_core.tables.numbers import read_numbers

_MOST_WHOLE_NUMBERS = 20
_RANGE = re.compile(r"(?:(?P<low>\S+) to )?under (?P<high>\S+)|(?P<least>\S+) and over")


@dataclass(frozen=True)
class SliceCells:
    column: str
    cells: pl.Series  # as text, for each target
    reads_numbers: bool  # Earlier engines took every cell as a name.

    def filter(self, rows: pl.Series) -> Self:
        return replace(self, cells=self.cells.filter(rows))

    @cached_property
    def groups(self) -> tuple[list[str | None], Coded]:
        """Their names with None last, and each target's place among those."""
        names: list[str | None]
        if self._is_binned:
            ranges, codes = bin_numbers(self._numbers)
            names, codes = [*map(str, ranges), None], codes % (len(ranges) + 1)
        else:
            names = [*self.cells.drop_nulls().unique().sort(), None]
            codes = (self.cells.rank("dense") - 1).fill_null(len(names) - 1).to_numpy()
        return names, Coded(range(len(names)), codes)

    def rows_of(self, value: str) -> Flags:
        """A cell as it is spelled, or else a number or a range, whatever the report's ranges."""
        rows: Flags = self.cells.eq_missing(value).to_numpy()
        if rows.any() or not len(numbers := self._numbers):
            return rows
        with suppress(ValueError):
            if ends := _RANGE.fullmatch(value):
                low, high = ends["low"] or ends["least"] or "-inf", ends["high"] or "inf"
                return (float(low) <= numbers) & (numbers < float(high))
            rows = numbers == float(value)
        return rows

    def group_of(self, value: str) -> int | None:
        """The place of the group that has this name, or that holds all of this value."""
        names, coded = self.groups
        if value in names:
            return names.index(value)
        places = np.unique(coded.codes[self.rows_of(value)])
        return int(places[0]) if len(places) == 1 else None

    @property
    def _is_binned(self) -> bool:
        """A range of postcodes or of shops' numbers means nothing, but one of years does."""
        name = words(self.column)
        is_a_code = (A_CODE.fullmatch(name) or AN_ID.fullmatch(name)) and "year" not in name
        return not is_a_code and needs_bins(self._numbers, most=_MOST_WHOLE_NUMBERS)

    @cached_property
    def _numbers(self) -> Floats:
        """NaN for an empty cell. There are none unless every other is a number, and no code."""
        if self.reads_numbers and not self.cells.str.contains(r"^0\d").any():
            reading = read_numbers(self.cells, PLAIN_STYLE)
            if not any(rows.any() for rows in reading.faults.values()):
                return reading.values.to_numpy()
        return np.empty(0)
