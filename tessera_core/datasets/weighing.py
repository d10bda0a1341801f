"""A label table's two columns of numbers: sampling weights, and what each positive is worth."""

import re
from collections.abc import Iterable

import polars as pl

from metrics_core.copies import read_weights
from tessera_core.datasets.models import Label
from tessera_core.datasets.target_sets import WEIGHT, WORTH
from tessera_core.jobs.failures import JobFailure
from tessera_core.tables.column_names import words
from tessera_core.tables.columns import column_key
from tessera_core.tables.table import Table
from tessera_core.tables.violations import quoted

_A_SAMPLING_WEIGHT = re.compile(
    r"((sample|sampling|samp|survey|case|design|row|obs|pop|population|freq|final|p) ?)?"
    r"(weights?|wgt|wt)|ipw( weights?)?|fnlwgt"
)


def read_numbers_of(label: Label, table: Table, outcomes: pl.Series) -> dict[str, pl.Series]:
    """By their names among the targets. A cell may be empty where no metric would read it."""

    def read(column: str, needed: pl.Series, noun: str, advice: str) -> pl.Series:
        numbers = table.numbers(column, allow_empty=True)
        empty = needed & table.empty_cells(column)
        for fault, rows in (("empty", empty), ("negative", needed & (numbers < 0))):
            message = f"The {noun} is {fault}. {advice}"
            table.flag(rows, column=column, reason=f"{fault}_{noun}", message=message)
        return numbers

    found = {}
    if label.weight_column:
        advice = "Give the number of entities that the row stands for, or 0 to leave it out."
        found[WEIGHT] = read(label.weight_column, outcomes.is_not_null(), "weight", advice)
    if label.worth_column:
        advice = "Give what this positive is worth, from 0 up."
        found[WORTH] = read(label.worth_column, outcomes == 1, "value", advice)
    return found


def unused_weight_column(label: Label, columns: Iterable[str]) -> str | None:
    """One that is named like a sampling weight, if the label says nothing of weights or of it."""
    if "weight_column" in label.definition:
        return None
    features = label.definition.get("feature_columns", ())
    used = [label.definition["value_column"], label.worth_column, *features, *label.slice_columns]
    taken = set(map(column_key, used))
    free = (each for each in columns if column_key(each) not in taken)
    return next((each for each in free if _A_SAMPLING_WEIGHT.fullmatch(words(each))), None)


def require_countable(label: Label, weights: pl.Series) -> None:
    """Every report has lists and counts, which mean nothing unless weights count entities."""
    try:
        read_weights(weights.to_numpy(), must_count=True)
    except ValueError as error:
        message = f"The column {quoted(label.weight_column)} cannot weigh the test targets: {error}"
        raise JobFailure("invalid_weights", message, details={"label": label.id}) from None
