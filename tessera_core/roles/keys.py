"""Which column of each file holds the entity's id: the one by which the files can be joined."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import polars as pl

from tessera_core.roles import Candidates
from tessera_core.tables import column_names as names
from tessera_core.tables.column_names import is_named
from tessera_core.tables.outcomes import comparable
from tessera_core.tables.preview import Profile
from tessera_core.tables.violations import quoted

_MOST_KEYS = 8
FEWEST_ENTITIES = 21  # in a column that repeats them: fewer are folds, regions or classes
_NEARLY_ALL = 0.98  # A few rows may be repeated by mistake, which reading the file reports.


@dataclass(eq=False)
class KeyedFile:
    columns: Sequence[Profile]  # those with no role, or only the id if that was given
    times: Sequence[Profile] = ()
    outcomes: Sequence[Profile] = ()  # the outcome, or a score file's copy of it
    is_given: bool = False
    has_events: bool = False
    is_a_list: bool = False  # of ids, in which they may repeat

    @cached_property
    def keys(self) -> list[Profile]:
        """All that could be ids, the likeliest first."""
        if self.is_given or len(self.columns) == 1:
            return list(self.columns)
        possible = filter(self._could_be_id, self.columns)
        return sorted(
            possible,
            key=lambda each: (self.never_returns(each), -id_rank(each), -len(each.distinct)),
        )[:_MOST_KEYS]

    def never_returns(self, key: Profile) -> bool:
        """Whether all the events of each id are at one time, as an order's are."""
        if not (self.has_events and self.times) or len(self.times[0].cells) != len(key.cells):
            return False
        rows = pl.DataFrame({"id": key.cells, "time": self.times[0].cells}).drop_nulls("id")
        return rows.n_unique() == len(key.distinct)

    def is_told_apart_by(self, key: Profile) -> bool:
        """Whether it is unique, alone or with the time, where the file needs it to be."""
        return self.has_events or self.is_a_list or self.is_given or is_unique(key, self.times)

    def _could_be_id(self, column: Profile) -> bool:
        if column.kind == "time" or column.is_empty or not column.is_readable:
            return False
        if is_named(column, names.AN_ENTITY):
            return True
        if is_named(column, names.A_PLACE_OR_PRODUCT) and self.has_events:
            return False
        shows_all_events = column.is_whole and self.has_events
        if shows_all_events and (is_unique(column) or self.never_returns(column)):
            return id_rank(column) > 0
        if not is_named(column, names.AN_ID) and (
            column.has_fractions or is_named(column, names.A_SCORE, names.AN_AMOUNT, names.A_RANK)
        ):
            return False
        return len(column.distinct) >= min(FEWEST_ENTITIES, len(column.cells) / 2) or (
            id_rank(column) > 0 and (self.has_events or not is_named(column, names.A_BARE_ID))
        )


@dataclass(frozen=True)
class _Join:
    """A key of the first file, and the columns of each other file that could hold the same ids."""

    key: Profile
    links: dict[KeyedFile, Candidates]

    @property
    def is_sure(self) -> bool:
        return not any(each.doubt for each in self.links.values())


def find_keys(files: Sequence[KeyedFile]) -> dict[KeyedFile, Candidates]:
    """The first file names the entities. One whose key follows from that file's is left out."""
    first, *others = files
    joins = []
    for key in first.keys:
        links = {other: _link(first, key, other) for other in others}
        joins.append(_Join(key, {file: each for file, each in links.items() if each.columns}))
    joins, doubt = _best(first, joins)
    found = {first: Candidates([each.key for each in joins], "" if first.is_given else doubt)}
    for other in others:
        linked = [each.links[other] for each in joins if other in each.links]
        if not linked:
            found[other] = _unlinked(first, joins, other)
        elif found[first].chosen:
            found[other] = linked[0]
        elif not all(_follows(each, other) for each in joins):
            columns = dict.fromkeys(column for each in linked for column in each.columns)
            found[other] = Candidates(list(columns), linked[0].doubt)
    return found


def is_unique(key: Profile, times: Sequence[Profile] = ()) -> bool:
    alongside = [each.cells for each in times if len(each.cells) == len(key.cells)]
    rows = pl.DataFrame({str(n): each for n, each in enumerate([key.cells, *alongside])})
    return rows.drop_nulls("0").n_unique() >= _NEARLY_ALL * len(key.filled)


def outcomes_agree(key: Profile, outcome: Profile, other_key: Profile, copy: Profile) -> bool:
    """Whether each id that both files have comes with the same outcome in both."""

    def rows(ids: Profile, cells: Profile) -> pl.DataFrame:
        return pl.DataFrame({"id": ids.ids, "outcome": comparable(cells.cells)}).drop_nulls()

    if len(key.cells) != len(outcome.cells) or len(other_key.cells) != len(copy.cells):
        return False
    ours = rows(key, outcome)
    theirs = rows(other_key, copy).join(ours, on="id", how="semi")
    return 0 < theirs.height == theirs.join(ours, on=["id", "outcome"], how="semi").height


def _best(first: KeyedFile, joins: list[_Join]) -> tuple[list[_Join], str]:
    """The joins that nothing tells apart, and any doubt even about a single one."""

    def keep(merit: Callable[[_Join], int]) -> list[_Join]:
        most = max(map(merit, joins), default=0)
        return [each for each in joins if merit(each) == most]

    def is_key(join: _Join) -> bool:
        return first.is_told_apart_by(join.key) and all(
            file.is_told_apart_by(each.columns[0]) for file, each in join.links.items()
        )

    joins = keep(lambda join: len(join.links))
    repeated = [each.key for each in joins if id_rank(each.key) == 2 and not is_key(each)]
    joins = keep(is_key)
    joins = keep(lambda join: join.is_sure)
    returning = [e for e in joins if id_rank(e.key) and not first.never_returns(e.key)]
    joins = keep(lambda join: id_rank(join.key))
    if returning and all(first.never_returns(each.key) for each in joins):
        # Some marketplaces make a new customer id for each order, and keep the person's elsewhere.
        return returning + joins, f"No {quoted(joins[0].key.name)} has events at two times."
    if len(joins) != 1 or len(first.columns) == 1:
        return joins, ""
    [join] = joins
    name = quoted(join.key.name)
    if repeated and is_key(join):
        # Rows of one customer are not independent, so calling each an entity overstates certainty.
        return joins, (
            f"{quoted(repeated[0].name)} has several rows at one time. Keep one for each, unless "
            f"each {name} is an entity of its own."
        )
    is_vouched_for = join.links and is_key(join) if first.has_events else is_key(join)
    if not (is_vouched_for or id_rank(join.key)):
        return joins, "No column is named like an id."
    shared = (each.doubt for file, each in join.links.items() if _follows(join, file))
    return joins, next(filter(None, shared), "")


def _follows(join: _Join, file: KeyedFile) -> bool:
    """Whether naming the first file's key would settle this file's."""
    linked = join.links.get(file, Candidates()).columns
    return [each.key for each in linked] == [join.key.key]


def _link(first: KeyedFile, key: Profile, other: KeyedFile) -> Candidates:
    doubts = {each: _doubt(first, key, other, each) for each in other.keys if _may_hold(key, each)}
    best = list(doubts)
    for is_better in (
        other.is_told_apart_by,
        lambda each: not doubts[each],
        lambda each: each.key == key.key,
    ):
        best = list(filter(is_better, best)) or best
    return Candidates(best, doubts[best[0]] if best and not other.is_given else "")


def _may_hold(key: Profile, column: Profile) -> bool:
    """Whether the column could hold the key's ids. Parts of two sorted files may share none."""
    is_alike = column.key == key.key
    if _overlap(key, column):
        # Any small whole numbers overlap with ids that are small whole numbers.
        return is_alike or _is_telling(column) or _is_called_a_key(column) or is_unique(column)
    is_unseen = not (key.is_whole and column.is_whole)
    return is_unseen and (is_alike or (id_rank(key) > 0 and id_rank(column) > 0))


def _doubt(first: KeyedFile, key: Profile, other: KeyedFile, column: Profile) -> str:
    is_alike = names.words(column.name) == names.words(key.name)
    name = quoted(column.name)
    if is_alike and (first.is_given or other.is_given or id_rank(key) > 0):
        return ""
    if any(each.counts_rows or is_named(each, names.AN_INDEX) for each in (key, column)):
        if id_rank(key) > 0 and id_rank(column) > 0 and _are_all_alike(key, column):
            return ""
        if _numbers_rows_alike(first, key, other, column):
            return ""
        return f"{name} may only number the rows, which joins files rightly only by luck."
    if is_alike and _overlap(key, column):
        return ""
    if _is_telling(column) and _overlap(key, column) >= 0.5:
        return ""
    if _is_called_a_key(key) and _is_called_a_key(column) and _are_all_alike(key, column):
        return ""
    return f"Nothing shows that {name} holds the same ids as {quoted(key.name)} in the other file."


def _numbers_rows_alike(first: KeyedFile, key: Profile, other: KeyedFile, column: Profile) -> bool:
    for outcome in first.outcomes:
        for copy in other.outcomes:
            # Two files that are sorted by the outcome agree on it whoever is in each row.
            is_mixed = len(outcome.filled.rle()) > len(outcome.distinct)
            if copy.key == outcome.key and is_mixed and not copy.could_be_chances:
                return outcomes_agree(key, outcome, column, copy)
    if is_named(key, names.A_COUNTER) or is_named(column, names.A_COUNTER):
        return False
    if not (key.counts_rows and column.counts_rows):
        return key.key == column.key
    is_alike = key.key == column.key or all(is_named(e, names.AN_ID) for e in (key, column))
    # Someone named it, and it is the only way in which these two files could be joined.
    is_the_only_way = not (_has_another_key(first, key) and _has_another_key(other, column))
    are_both_long = not (key.is_whole or column.is_whole)
    return is_alike and is_the_only_way and (are_both_long or _are_all_alike(key, column))


def _unlinked(first: KeyedFile, joins: list[_Join], other: KeyedFile) -> Candidates:
    """Where the id is plain anyway it is taken, and the preflight says how the ids differ."""
    wanted = {each.key.key for each in joins}
    if same := [each for each in other.keys if each.key in wanted]:
        return Candidates(same)
    keys = [each for each in other.keys if other.is_told_apart_by(each)]
    if other.is_given or not first.keys:
        return Candidates(keys)
    if all(each.is_whole for each in [*first.keys, *other.keys]):
        plain = [each for each in keys if id_rank(each) > 0 or len(other.columns) == 1]
        if len(plain) == 1 and not any(_overlap(each, plain[0]) for each in first.keys):
            return Candidates(plain)
        return Candidates([], "None of its columns holds the ids that the other files have.")
    return Candidates(keys, "Its first rows share no ids with those of the other files.")


def id_rank(column: Profile) -> int:
    """How surely its name says that it holds entities: 2 for `customer_id`, 1 for `email`."""
    if is_named(column, names.AN_ENTITY):
        return 2
    is_of_a_row_or_thing = is_named(column, names.A_BARE_ID, names.A_THING_ID)
    return int(is_named(column, names.AN_ID) and not is_of_a_row_or_thing)


def _is_called_a_key(column: Profile) -> bool:
    return is_named(column, names.AN_ID, names.AN_INDEX)


def _has_another_key(file: KeyedFile, key: Profile) -> bool:
    return any(
        each != key and is_unique(each, file.times) and (id_rank(each) or not each.is_numeric)
        for each in file.keys
    )


def _is_telling(column: Profile) -> bool:
    """Whether sharing its values is beyond chance, as it is not for most of 1 to 1000."""
    if not column.is_numeric:
        return True
    span = cast(float, column.numbers.max() or 0) - cast(float, column.numbers.min() or 0)
    return span > 20 * len(column.distinct)


def _are_all_alike(key: Profile, column: Profile) -> bool:
    is_seen = key.is_whole and column.is_whole
    return is_seen and len(key.distinct) == len(column.distinct) and _overlap(key, column) == 1


def _overlap(key: Profile, column: Profile) -> float:
    """The share of the fewer ids that are among the others."""
    fewer, more = sorted((key.distinct_ids, column.distinct_ids), key=len)
    return int(fewer.is_in(more.implode()).sum()) / max(len(fewer), 1)
