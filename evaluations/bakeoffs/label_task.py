"""Tells a label's task from its cells, where they leave no doubt."""

from foundation.datasets.models import Label
from foundation.jobs.failures import JobFailure
from foundation.tables.cells import spells_null
from foundation.tables.decimal_marks import is_number
from foundation.tables.outcomes import read_binary_outcomes
from foundation.tables.reader import Table
from foundation.tables.violations import quoted

# A few distinct numbers could be counts, codes for classes, or a binary outcome with a slip in it.
_FEWEST_AMOUNTS = 11


def infer_task(table: Table, column: str) -> str:
    cells = table.classes(column).alias("cell").drop_nulls()
    names, counts = cells.value_counts().get_columns()
    known, numeric = ~spells_null(names), is_number(names)
    yes_or_no = read_binary_outcomes(names, positive=None).values.is_not_null()
    if (
        numeric.sum() >= _FEWEST_AMOUNTS
        and 2 * counts.filter(numeric).sum() > counts.filter(known).sum()
    ):
        return Label.Task.REGRESSION
    # Stray words among yes and no are slips, which the build then lists by row.
    if (
        not (numeric & ~yes_or_no).any()
        and 2 * counts.filter(yes_or_no).sum() >= counts.filter(known).sum()
    ):
        return Label.Task.BINARY
    raise JobFailure(
        "task_required",
        f"The column {quoted(column)} has {len(names):,} different values that are neither "
        "yes and no, nor plainly amounts. Give the option `positive_value` to make one of them the "
        "positive, or `task` as `regression` or `multiclass`.",
        details={"role": "task"},
    )
