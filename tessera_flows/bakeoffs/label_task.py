"""Tells a label's task from its cells, where they leave no doubt."""

import polars as pl

from tessera_core.datasets.models import Label
from tessera_core.jobs.failures import JobFailure
from tessera_core.remedies import Remedy
from tessera_core.tables.cells import spells_null, without_lone_points
from tessera_core.tables.number_formats import is_number
from tessera_core.tables.outcomes import read_binary_outcomes
from tessera_core.tables.reader import Table
from tessera_core.tables.violations import quoted
from tessera_core.uploads.models import Upload
from tessera_core.uploads.reading import read_upload_in_parts

# A few distinct numbers could be counts, codes for classes, or a binary outcome with a slip in it.
_FEWEST_AMOUNTS = 11
_ENOUGH_VALUES = 100_000
_MOST_CLASSES = 100
_MOST_NAMED_CLASSES = 10
_FEWEST_IN_A_CLASS = 5
_LONGEST_CLASS = 80


def infer_task(upload: Upload, column: str, *, beside: str) -> str:
    """`beside` is another of the file's columns, which helps to find its header."""
    tallies: list[pl.DataFrame] = []

    def tally(part: Table) -> None:
        if sum(map(len, tallies)) < _ENOUGH_VALUES:
            tallies.append(part.classes(column).alias("cell").drop_nulls().value_counts())

    read_upload_in_parts(upload, [beside, column], tally, layout=None)
    names, counts = pl.concat(tallies).group_by("cell").sum().get_columns()
    known, numeric = ~spells_null(without_lone_points(names)), is_number(names)
    yes_or_no = read_binary_outcomes(names, positive=None).values.is_not_null()
    if (
        numeric.sum() >= _FEWEST_AMOUNTS
        and 2 * counts.filter(numeric).sum() > counts.filter(known).sum()
    ):
        return Label.Task.REGRESSION
    # Stray words, or one stray number such as a total, are slips that the build lists by row.
    strays = counts.filter(numeric & ~yes_or_no).sum()
    if strays <= 1 and 2 * counts.filter(yes_or_no).sum() >= counts.filter(known).sum():
        return Label.Task.BINARY
    raise JobFailure(
        "task_required",
        f"The column {quoted(column)} has {known.sum():,} different values that are neither "
        "yes and no, nor plainly amounts.",
        remedies=_remedies(names.filter(known), counts.filter(known)),
        details={"role": "task"},
    )


def _remedies(names: pl.Series, counts: pl.Series) -> list[Remedy]:
    """Only what is plainly a class is named: a rare cell could be anything, even an id."""
    classes = sorted(names.filter(counts >= _FEWEST_IN_A_CLASS).to_list())
    remedies = []
    if len(names) <= _MOST_NAMED_CLASSES:
        remedies += [
            Remedy("task", f"Count {quoted(each)} as the positive", {"positive_value": each})
            for each in classes
            if len(each) <= _LONGEST_CLASS
        ]
    if not remedies:
        words = "Name the value that counts as the positive"
        remedies.append(Remedy("task", words, {"positive_value": "churned"}, is_example=True))
    if len(names) > 2 and is_number(names).all():
        remedies.append(Remedy("task", "Read the values as amounts", {"task": "regression"}))
    if 2 < len(names) <= _MOST_CLASSES:
        remedies.append(Remedy("task", "Read each value as a class", {"task": "multiclass"}))
    return remedies
