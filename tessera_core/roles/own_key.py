"""The id of a table that is joined to no other, so that only its own cells can tell.

Rows of one person are not independent, so a column that could be theirs is never passed over.
"""

import re
from collections.abc import Sequence

import polars as pl

from tessera_core.roles import Candidates
from tessera_core.roles.keys import FEWEST_ENTITIES, id_rank, is_unique
from tessera_core.tables import column_names as names
from tessera_core.tables.column_names import is_named
from tessera_core.tables.preview import Profile
from tessera_core.tables.violations import quoted

_MOST_ROWS_EACH = 50  # of an entity whose column has no telling name
_FEWEST_PAIRS = 30
_A_HANDLE = re.compile(
    r"(?!(no|num|number|nr) ).* (no|nr|number|key)|(.* )?(uid|msisdn|cust|custno|subject)"
    r"|household|borrower|applicant|employee|student|donor"
)
_ONE_WORD = r"^\S{1,64}$"


def own_key(columns: Sequence[Profile], scores: Sequence[Profile]) -> Candidates:
    """With no candidate and no doubt, each row is an entity."""
    possible = list(filter(could_tell_rows_apart, columns))
    named = id_like(possible)
    entities = [each for each in columns if id_rank(each) == 2 and each.kind != "time"]
    if entities and not all(map(is_unique, entities)):
        return Candidates(entities)
    repeating = [each for each in possible if not is_unique(each)]
    clustered = [
        e for e in repeating if _has_few_rows_each(e) and any(_groups(e, s) for s in scores)
    ]
    # Beside a customer's id, a branch's is no news, unless its rows are scored alike.
    suspects = list(
        dict.fromkeys([*clustered, *(e for e in named if e in repeating and not entities)])
    )
    found = list(dict.fromkeys([*entities, *named, *suspects]))
    if not suspects:  # Any of them gives the same verdict, and a deletion needs the likeliest.
        return Candidates(entities or sorted(found, key=id_rank, reverse=True)[:1])
    [first, *_] = suspects
    if (
        found == [first]
        and _is_called_an_id(first)
        and len(first.distinct) ** 2 >= len(first.filled)
    ):
        return Candidates(found)
    doubt = f"{quoted(first.name)} repeats, and the rows of one entity are not independent."
    return Candidates(list(dict.fromkeys([*entities, *suspects, *found])), doubt)


def could_tell_rows_apart(column: Profile) -> bool:
    if column.kind == "time" or not column.is_readable or column.has_fractions:
        return False
    has_many = len(column.distinct) >= min(FEWEST_ENTITIES, len(column.cells) / 2)
    return has_many and 2 * len(column.filled) > len(column.cells)


def id_like(columns: Sequence[Profile]) -> list[Profile]:
    """By their names, or as short words with few rows each, unlike a city or a comment."""

    def is_a_handle(column: Profile) -> bool:
        if is_named(column, names.A_THING_ID, names.A_PLACE_OR_PRODUCT):
            return False
        is_a_word = not column.is_numeric and bool(column.filled.str.contains(_ONE_WORD).all())
        return (is_a_word or is_named(column, _A_HANDLE)) and _has_few_rows_each(column)

    possible = filter(could_tell_rows_apart, columns)
    return [each for each in possible if _is_called_an_id(each) or is_a_handle(each)]


def _is_called_an_id(column: Profile) -> bool:
    return id_rank(column) > 0 or is_named(column, names.A_BARE_ID)


def _has_few_rows_each(column: Profile) -> bool:
    return len(column.filled) <= _MOST_ROWS_EACH * len(column.distinct)


def _groups(column: Profile, score: Profile) -> bool:
    """Whether rows with one value are scored far more alike than rows with neighbouring values.

    An income tells about a score too, but then the next income tells nearly the same.
    """
    count = min(len(column.cells), len(score.cells))
    values = column.numbers if column.is_numeric else column.cells
    rows = pl.DataFrame({"value": values.head(count), "score": score.numbers.head(count)})
    rank = pl.col("score").rank()
    by_value = rows.drop_nulls().with_columns(rank).group_by("value", maintain_order=True)
    pairs = by_value.agg(pl.len(), first=pl.first("score"), last=pl.last("score")).sort("value")
    gaps = pairs.select(
        within=(pl.col("first") - pl.col("last")).abs(),
        between=(pl.col("first").shift() - pl.col("last")).abs(),
    ).filter(pairs["len"] > 1)
    if gaps.height < _FEWEST_PAIRS:
        return False
    within, between = gaps.mean().row(0)
    is_the_score_rounded = between < count / 30  # Two rows at random are a third apart.
    return not is_the_score_rounded and within < between * (1 - max(0.25, 4 / gaps.height**0.5))
