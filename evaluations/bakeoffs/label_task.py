"""Tells a label's task from its cells, where they leave no doubt."""

import polars as pl

from foundation.datasets.models import Label
from foundation.jobs.failures import JobFailure
from foundation.tables.cells import spells_null
from foundation.tables.decimal_marks import is_number
from foundation.tables.outcomes import read_binary_outcomes
from foundation.tables.reader import Table
from foundation.tables.violations import quoted
from foundation.uploads.models import Upload
from foundation.uploads.reading import read_upload_in_parts

# A few distinct numbers could be counts, codes for classes, or a binary outcome with a slip in it.
_FEWEST_AMOUNTS = 11
_ENOUGH_VALUES = 100_000


def infer_task(upload: Upload, column: str, *, beside: str) -> str:
    """`beside` is another of the file's columns, which helps to find its header."""
    tallies: list[pl.DataFrame] = []

    def tally(part: Table) -> None:
        if sum(map(len, tallies)) < _ENOUGH_VALUES:
            tallies.append(part.classes(column).alias("cell").drop_nulls().value_counts())

    read_upload_in_parts(upload, [beside, column], tally, layout=None)
    names, counts = pl.concat(tallies).group_by("cell").sum().get_columns()
    known, numeric = ~spells_null(names), is_number(names)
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
        f"The column {quoted(column)} has {len(names):,} different values that are neither "
        "yes and no, nor plainly amounts. Give the option `positive_value` to make one of them the "
        "positive, or `task` as `regression` or `multiclass`.",
        details={"role": "task"},
    )
