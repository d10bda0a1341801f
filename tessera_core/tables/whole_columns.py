"""What only a whole column can tell, so that a part reads as it would among all the rows."""

from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import TypeVar

import polars as pl

from tessera_core.tables.cells import as_text, decoded
from tessera_core.tables.clocks import has_ordered_dates, weigh_date_formats
from tessera_core.tables.features import find_feature_kind
from tessera_core.tables.ids import find_guards, find_most_digits
from tessera_core.tables.layout import EDITION, Layout
from tessera_core.tables.number_formats import (
    POINT_OR_THOUSANDS,
    casts_doubt_on_point,
    find_unit,
    is_number,
    undressed,
    weigh_decimal_marks,
)

_Fact = TypeVar("_Fact")
_IS_NO_PLAIN_NUMBER = r"[^-0-9.]|[0-9]-|\..*\."


class WholeColumns:
    """Shared by a file's parts. `reread` gives a column by its key, in parts, from the start.

    Reading again is slow, so it is left until the parts seen so far cannot give the answer.
    """

    def __init__(
        self,
        layout: Layout,
        recorded: Layout | None,
        reread: Callable[[str], Iterable[pl.Series]],
    ) -> None:
        self._layout = deepcopy(recorded or replace(layout, edition=EDITION))
        self._reread = reread
        self._decimal_marks = self._layout.decimal_marks
        self._rows_without_doubt: dict[str, int] = {}

    def layout(self) -> Layout:
        """The layout, with all that has been settled so far."""
        return deepcopy(self._layout)

    def decimal_mark(self, key: str) -> str | None:
        if key not in self._decimal_marks:
            in_doubt = any(map(self._casts_doubt, self._text(key)))
            self._decimal_marks[key] = weigh_decimal_marks(self._text(key)) if in_doubt else "."
        return self._decimal_marks[key]

    def date_formats(self, key: str) -> list[str]:
        return self._settled(self._layout.date_formats, key, weigh_date_formats)

    def feature_kind(self, key: str) -> str:
        find = partial(find_feature_kind, has_amounts=lambda: self._has_amounts(key))
        return self._settled(self._layout.feature_kinds, key, find)

    def unit(self, key: str) -> str | None:
        return self._settled(self._layout.units, key, find_unit)

    def id_digits(self, key: str) -> int:
        return self._settled(self._layout.id_digits, key, find_most_digits)

    def is_guarded(self, key: str) -> bool:
        layout = self._layout
        return layout.edition > 1 and self._settled(layout.guarded_ids, key, find_guards)

    def settle_ahead(self, key: str, first_cells: pl.Series) -> None:
        """Settles what a column's first cells show that it will call for, should it be read."""
        text = as_text(decoded(first_cells))
        if not (self._casts_doubt(text) or text.str.contains(_IS_NO_PLAIN_NUMBER).any()):
            return
        if has_ordered_dates(text):
            self.date_formats(key)
        numbers = text.filter(is_number(text))
        if self._casts_doubt(numbers):
            self.decimal_mark(key)
        if (undressed(numbers)[1] != "").any():
            self.unit(key)

    def note_numbers(self, key: str, cells: pl.Series, rows_before: int) -> None:
        """Counts a column's first rows that leave its mark a point, while they are at hand."""
        follows_on = self._rows_without_doubt.setdefault(key, 0) == rows_before
        if follows_on and key not in self._decimal_marks and not self._casts_doubt(cells):
            self._rows_without_doubt[key] += len(cells)

    def settle_noted_marks(self, row_count: int) -> None:
        for key, rows in self._rows_without_doubt.items():
            if rows == row_count:
                self._decimal_marks.setdefault(key, ".")
            else:
                self.decimal_mark(key)

    def _has_amounts(self, key: str) -> bool:
        return self._layout.edition > 1 and self.unit(key) is not None

    def _settled(
        self, facts: dict[str, _Fact], key: str, find: Callable[[Iterable[pl.Series]], _Fact]
    ) -> _Fact:
        if key not in facts:
            facts[key] = find(self._text(key))
        return facts[key]

    def _casts_doubt(self, cells: pl.Series) -> bool:
        # Where semicolons part the cells, a point usually groups thousands.
        if self._layout.delimiter == ";" and cells.str.contains(POINT_OR_THOUSANDS).any():
            return True
        return casts_doubt_on_point(cells)

    def _text(self, key: str) -> Iterator[pl.Series]:
        return map(decoded, self._reread(key))
