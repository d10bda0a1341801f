"""What only a whole column can tell, so that a part reads as it would among all the rows."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import polars as pl

from foundation.tables.cells import decoded
from foundation.tables.decimal_marks import (
    POINT_OR_THOUSANDS,
    casts_doubt_on_point,
    weigh_decimal_marks,
)
from foundation.tables.features import find_feature_kind
from foundation.tables.layout import Layout


class WholeColumns:
    """Shared by a file's parts. `reread` gives a column by its key, in parts, from the start.

    Reading again is slow, so it is left until the parts seen so far cannot give the answer.
    """

    def __init__(
        self, layout: Layout, recorded: Layout | None, reread: Callable[[str], Iterable[pl.Series]]
    ) -> None:
        self._layout = layout
        self._reread = reread
        self._decimal_marks = dict(recorded.decimal_marks) if recorded else {}
        self._feature_kinds = dict(recorded.feature_kinds) if recorded else {}
        self._rows_without_doubt: dict[str, int] = {}

    def layout(self) -> Layout:
        """The layout, with all that has been settled so far."""
        return replace(
            self._layout,
            decimal_marks=dict(self._decimal_marks),
            feature_kinds=dict(self._feature_kinds),
        )

    def decimal_mark(self, key: str) -> str | None:
        if key not in self._decimal_marks:
            in_doubt = any(map(self._casts_doubt, self._text(key)))
            self._decimal_marks[key] = weigh_decimal_marks(self._text(key)) if in_doubt else "."
        return self._decimal_marks[key]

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

    def feature_kind(self, key: str) -> str:
        if key not in self._feature_kinds:
            self._feature_kinds[key] = find_feature_kind(self._text(key))
        return self._feature_kinds[key]

    def _casts_doubt(self, cells: pl.Series) -> bool:
        # Where semicolons part the cells, a point usually groups thousands.
        if self._layout.delimiter == ";" and cells.str.contains(POINT_OR_THOUSANDS).any():
            return True
        return casts_doubt_on_point(cells)

    def _text(self, key: str) -> Iterator[pl.Series]:
        return map(decoded, self._reread(key))
