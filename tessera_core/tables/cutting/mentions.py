"""Decides whether a text names one of the ids.

It does where the id stands apart from the letters and digits around it. A short number or word is
vague: it is just as likely a score, an outcome or a day, so it counts in fewer places.
"""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tessera_core.tables.cells import null_where
from tessera_core.tables.features import holds_times

Mask = NDArray[np.bool_]

# An id of this form is the same id in any case.
EMAIL = r"^[^@\s]+@[^@\s]+\.[^@\s]+$"

_SHORT_NUMBER = re.compile(r"-?[0-9]{1,4}")
_SHORT_WORD = re.compile(r"[A-Za-z]{1,4}|false", re.IGNORECASE)
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_ZERO_FRACTION = r"([0-9])\.0+(?-u:\b)"
_FRACTION = r"^\s*-?(?:[0-9]*\.[0-9]*[1-9][0-9]*|0,[0-9]+)(?:[Ee]-[0-9]+)?\s*$"
_FLAGS = ["", "0", "1", "0.0", "1.0"]
_SPELLS_TIMES_AND_NUMBERS = "0123456789+-.,:/ TZe"

# Each id in a text is replaced by one of these noncharacters, so one pattern serves any number.
_SHORT_MARK, _NUMBER_MARK, _TEXT_MARK = _MARKS = "\ufdd0\ufdd1\ufdd2"


def _standing_apart(mark: str, joiners: str) -> str:
    """A joiner between digits, as in 0.7 or 07:30, makes one value of them."""
    edge, digit = f"[^0-9A-Za-z{_MARKS}{joiners}]", f"0-9{_SHORT_MARK}{_NUMBER_MARK}"
    if not joiners:
        return f"(?:^|{edge}){mark}(?:$|{edge})"
    before = f"(?:^|{edge}|(?:^|[^{digit}])[{joiners}])"
    return f"{before}{mark}(?:$|{edge}|[{joiners}](?:$|[^{digit}]))"


_MENTION = "|".join(
    map(_standing_apart, _MARKS, (r".:/\-", ".", "")),
)


class Mentions:
    def __init__(self, ids: Iterable[str]) -> None:
        self.ids = [text for text in dict.fromkeys(ids) if text]
        self._listed = pl.Series(self.ids, dtype=pl.String)

    def among(self, ids: pl.Series) -> pl.Series:
        if len(self.ids) == 1:
            return ids.eq_missing(self.ids[0])
        return ids.is_in(self._listed.implode()).fill_null(False)

    def in_text(self, cells: pl.Series) -> pl.Series:
        found = self._as_spelled(cells)
        if self._emails.ids and (may := cells.str.contains("@", literal=True)).any():
            found |= self._emails._as_spelled(null_where(~may, cells).str.to_lowercase())
        return found

    @cached_property
    def _emails(self) -> "Mentions":
        return Mentions(self._listed.filter(self._listed.str.contains(EMAIL)).str.to_lowercase())

    def _as_spelled(self, cells: pl.Series) -> pl.Series:
        found = pl.repeat(False, len(cells), eager=True)
        if not self.ids:
            return found
        suspects = cells.str.contains(self._telltale).arg_true()
        if suspects.is_empty():
            return found
        text = _without_zero_fractions(cells.gather(suspects))
        spellings, marks = (pl.lit(column).implode() for column in self._replacements)
        marked = pl.select(
            pl.lit(text).str.replace_many(spellings, marks, leftmost=True)
        ).to_series()
        return found.scatter(suspects.filter(marked.str.contains(_MENTION)), True)

    def in_any(self, texts: Sequence[str]) -> bool:
        return self.in_text(pl.Series(texts, dtype=pl.String)).any()

    def in_names(self, names: Sequence[str]) -> bool:
        """A column called feature_7 does not name entity 7, but one called 7 does."""
        whole_names = pl.Series(names, dtype=pl.String).str.strip_chars()
        return self.among(whole_names).any() or self.distinctive.in_any(names)

    def in_other_rows(
        self, cells: pl.Series, is_own: Mask, has_id: Mask | None, *, is_mapped: bool
    ) -> Mask:
        """In an id column, which comes with `has_id`, only cells that are no one's id count."""
        if has_id is not None:
            if has_id.all():
                return ~has_id
            found = self.in_text(null_where(pl.Series(has_id), cells))
        else:
            others = cells if is_mapped else null_where(pl.Series(is_own), cells)
            found = self.in_column(others, is_mapped=is_mapped)
        return np.asarray(found.to_numpy() & ~is_own)

    def in_column(self, cells: pl.Series, *, is_mapped: bool) -> pl.Series:
        """For a column of a readable file, other than its id column."""
        if is_mapped:
            found = self.distinctive.words.in_text(cells)
            numbers = self.distinctive.numbers
            return found | numbers._as_whole_cells(cells) if numbers.ids else found
        if self.has_short_numbers and _holds_measures(cells):
            return self.distinctive.in_text(cells)
        return self.in_text(cells)

    def could_be_among(self, numbers: pl.Series) -> bool:
        """A quick test, since spelling numbers out is slow."""
        return numbers.cast(pl.Float64).abs().is_in(self._magnitudes.implode()).any()

    @cached_property
    def _magnitudes(self) -> pl.Series:
        return self.numbers._listed.cast(pl.Float64).abs()

    @cached_property
    def has_short_numbers(self) -> bool:
        return any(map(_SHORT_NUMBER.fullmatch, self.ids))

    @cached_property
    def distinctive(self) -> "Mentions":
        return Mentions(
            text
            for text in self.ids
            if not (_SHORT_NUMBER.fullmatch(text) or _SHORT_WORD.fullmatch(text))
        )

    @cached_property
    def numbers(self) -> "Mentions":
        return Mentions(filter(_NUMBER.fullmatch, self.ids))

    @cached_property
    def words(self) -> "Mentions":
        return Mentions(text for text in self.ids if not _NUMBER.fullmatch(text))

    def _as_whole_cells(self, cells: pl.Series) -> pl.Series:
        return cells.is_in(self._number_spellings.implode()).fill_null(False)

    @cached_property
    def _number_spellings(self) -> pl.Series:
        return pl.concat([self._listed, self._listed + ".0"])

    @cached_property
    def _telltale(self) -> str:
        """A cheap pattern that every mention matches, and few times or numbers do."""
        spellings = self._replacements[0].to_list()
        if len(spellings) == 1 and "." not in self.ids[0]:
            return pl.escape_regex(spellings[0])
        characters = {(text.lstrip(_SPELLS_TIMES_AND_NUMBERS) or text)[0] for text in spellings}
        return "[" + "".join(rf"\x{{{ord(character):x}}}" for character in characters) + "]"

    @cached_property
    def _replacements(self) -> tuple[pl.Series, pl.Series]:
        spellings = _without_zero_fractions(self._listed).to_list()
        longest_first = sorted(spellings, key=len, reverse=True)
        return pl.Series(longest_first), pl.Series(map(_mark, longest_first))


def _mark(text: str) -> str:
    if _SHORT_NUMBER.fullmatch(text):
        return _SHORT_MARK
    return _NUMBER_MARK if _NUMBER.fullmatch(text) else _TEXT_MARK


def _without_zero_fractions(text: pl.Series) -> pl.Series:
    if not text.str.contains(".0", literal=True).any():
        return text
    return text.str.replace_all(_ZERO_FRACTION, "$1")


def _holds_measures(cells: pl.Series) -> bool:
    """Whether a column has fractions, times or flags, and so is no column of ids."""
    values = cells.drop_nulls().unique()
    is_flag = values.is_in(_FLAGS).all() and values.str.starts_with("0").any()
    return is_flag or values.str.contains(_FRACTION).any() or holds_times(values)
