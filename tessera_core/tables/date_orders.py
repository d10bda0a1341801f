"""Dates such as 03/04/2026, whose day only the rest of the column can tell from its month."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import polars as pl

from tessera_core.tables.cells import as_text, null_where
from tessera_core.tables.clocks import Clock, spelled_clock
from tessera_core.tables.time_patterns import ORDERED_TIMES, RIVAL_FORMATS, WEEKDAY

# Finding a column's formats can take a pass over the file, so the rule asks only if it matters.
FormatFinder = Callable[[], Sequence[str]]

_ORDERED_DATE = (
    rf"(?i)^{WEEKDAY}([0-9]{{1,2}}[-/.] ?[0-9]{{1,2}}[-/.] ?(?:[0-9]{{4}}|[0-9]{{2}}))(?:[, ]|$)"
)
_STANDARD_DAY = r"^[0-9]{4}-[0-9]{2}-([0-9]{2})"


def has_ordered_dates(text: pl.Series) -> bool:
    return text.str.contains(_ORDERED_DATE).any()


def weigh_date_formats(column: Iterable[pl.Series]) -> list[str]:
    """Of each group of rival formats, those that fit the most cells."""
    fits: Counter[str] = Counter()
    latest_standard_day = ""
    for cells in column:
        distinct, uses = cells.alias("cell").value_counts()
        text = as_text(distinct)
        found = pl.DataFrame({"date": text.str.extract(_ORDERED_DATE), "uses": uses})
        dates, counts = found.drop_nulls().group_by("date").sum()
        for each, pattern in ORDERED_TIMES.items():
            if dates.str.contains(f"^{pattern}$").any():
                is_read = spelled_clock(dates, pattern).ticks.is_not_null()
                fits[each] += int(counts.filter(is_read).sum())
        latest = text.str.extract(_STANDARD_DAY).max()
        latest_standard_day = max(latest_standard_day, str(latest or ""))
    formats = []
    for rivals in RIVAL_FORMATS:
        most = max(fits[each] for each in rivals)
        # A spreadsheet with the other order swaps the dates it can read, and leaves the rest.
        may_be_swapped = "" < latest_standard_day <= "12" and not all(map(fits.get, rivals[:2]))
        if most and not may_be_swapped:
            formats += [each for each in rivals if fits[each] == most]
    return formats


def read_ordered_dates(
    text: pl.Series, clock: Clock, formats: Sequence[str]
) -> tuple[Clock, pl.Series]:
    """Adds the cells that rival formats read alike, and tells where they differ."""
    ticks, is_local = clock
    in_doubt = pl.repeat(False, len(text), eager=True)
    for rivals in RIVAL_FORMATS:
        if readings := [
            spelled_clock(text, ORDERED_TIMES[each]) for each in formats if each in rivals
        ]:
            first, *others = readings
            for other in others:
                in_doubt |= first.ticks.ne_missing(other.ticks)
            is_local = first.is_local.zip_with(ticks.is_null(), is_local)
            ticks = ticks.fill_null(null_where(in_doubt, first.ticks))
    return Clock(ticks, is_local), in_doubt


def unrivalled(time_format: str, formats: Sequence[str]) -> list[str]:
    """Those of the column's formats that are for other cells than this one is."""
    rivals = next(group for group in RIVAL_FORMATS if time_format in group)
    return [each for each in formats if each not in rivals]
