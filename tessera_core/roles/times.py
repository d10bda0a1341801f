"""Which column says when a row was scored, is for, or happened."""

from collections.abc import Sequence

import polars as pl

from tessera_core.roles import Candidates
from tessera_core.tables import column_names as names
from tessera_core.tables.column_names import is_named, named
from tessera_core.tables.preview import Profile
from tessera_core.tables.time_patterns import LOOKS_LIKE_A_TIME
from tessera_core.tables.violations import quoted

# From 1971: a spreadsheet's serial numbers, and then 20260301 and epochs in any unit.
_SERIAL_NUMBERS = (25_934, 80_000)
_LEAST_LONG_NUMBER = 19_710_101
_A_CLOCK_ALONE = r"(?i)^[0-9]{1,2}(:[0-9]{2}){1,2}([.][0-9]+)?( ?[ap]m)?$"


def scoring_time(columns: Sequence[Profile]) -> Candidates:
    """Only a name can say that a time is the scoring time."""
    own, targets = _filled(named(columns, names.WHEN_OBSERVED)), named(columns, names.TARGET_TIME)
    if len(own) == len(targets) == 1 and (scored_late := _is_later(own[0], targets[0])).any():
        scored, target = quoted(own[0].name), quoted(targets[0].name)
        return Candidates(
            # A history whose last rows are late can have those set aside.
            targets if scored_late.all() else targets + own,
            f"{scored} is after {target}, so the scores could have been made with hindsight. "
            f"{target} is right only if each was made from what was known by then.",
        )
    return Candidates(own or targets)


def target_time(columns: Sequence[Profile]) -> Candidates:
    return Candidates(
        named(columns, names.TARGET_TIME) or _filled(named(columns, names.WHEN_TARGETED))
    )


def time_of_a_row(columns: Sequence[Profile]) -> Candidates:
    """In a table that holds the scores, their time stands in only if the rows have no other."""
    found = target_time(columns)
    if own := names.not_named(found.columns, names.WHEN_SCORED):
        return Candidates(own)
    others = [each for each in possible_times(columns) if each not in found.columns]
    others = names.not_named(filter(holds_times, others), names.WHEN_SCORED)
    return Candidates([*others, *found.columns] if found.columns else [])


def event_time(columns: Sequence[Profile]) -> Candidates:
    if telling := _filled(named(columns, names.WHEN_IT_HAPPENED)):
        return Candidates(list(filter(holds_times, telling)) or telling)
    times = list(filter(holds_times, columns))
    # Unlike a customer's, an order's `created_at` is when it happened.
    likely = [
        each
        for each in times
        if is_named(each, names.WHEN_CREATED) or not is_named(each, names.OTHER_TIME)
    ]
    if not likely:
        return Candidates(times, "No column holds the times of events.")
    # Every event has a time, whereas one that is not yet paid has no `Paid at`.
    return Candidates([each for each in likely if not each.cells.has_nulls()] or likely)


def possible_times(columns: Sequence[Profile]) -> list[Profile]:
    """Those that must not be passed over in silence, though nothing says what they are."""
    times = [each for each in columns if each.kind == "time" or is_named(each, names.ANY_TIME)]
    return [e for e in times if is_named(e, names.OF_SCORING) or not is_named(e, names.OTHER_TIME)]


def holds_times(column: Profile) -> bool:
    """Whether some time format could read it."""
    if column.filled.is_empty():
        return column.kind == "time"
    if _most(column.filled.str.contains(_A_CLOCK_ALONE)):
        return False
    if column.kind == "time" or _most(column.filled.str.contains(LOOKS_LIKE_A_TIME)):
        return True
    if not is_named(column, names.ANY_TIME, names.WHEN_CREATED, names.WHEN_IT_HAPPENED):
        return False
    if column.is_numeric:
        numbers = column.numbers.drop_nulls()
        return _most(numbers.is_between(*_SERIAL_NUMBERS) | (numbers >= _LEAST_LONG_NUMBER))
    return _most(column.filled.str.contains("[0-9].*[0-9].*[0-9].*[0-9]"))


def rough_times(column: Profile, timezone: str | None = None) -> pl.Series:
    """Null where a cell needs a time format, and in UTC where nothing names a zone."""
    if column.part is None:
        return pl.Series(dtype=pl.Datetime("us", "UTC"))
    return column.part.times(column.name, timezone=timezone or "UTC")


def _is_later(one: Profile, other: Profile) -> pl.Series:
    if len(one.cells) != len(other.cells):
        return pl.Series(dtype=pl.Boolean)
    return rough_times(one) > rough_times(other)


def _filled(columns: list[Profile]) -> list[Profile]:
    return [each for each in columns if not each.is_empty] or columns


def _most(marks: pl.Series) -> bool:
    return 2 * marks.sum() > len(marks)
