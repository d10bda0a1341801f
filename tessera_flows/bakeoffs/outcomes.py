"""What the cells of an outcome tell: its task, its classes, and which columns copy it."""

import polars as pl

from tessera_core.datasets.models import Label
from tessera_core.jobs.failures import JobFailure
from tessera_core.remedies import Remedy
from tessera_core.roles.keys import outcomes_agree
from tessera_core.roles.scores import NO, YES
from tessera_core.tables.cells import spells_null, without_lone_points
from tessera_core.tables.column_names import AN_OUTCOME, is_named, words
from tessera_core.tables.columns import column_key
from tessera_core.tables.number_formats import is_number
from tessera_core.tables.outcomes import read_binary_outcomes
from tessera_core.tables.preview import Profile
from tessera_core.tables.table import Table
from tessera_core.tables.violations import quoted
from tessera_core.uploads.models import Upload
from tessera_core.uploads.reading import read_upload_in_parts
from tessera_flows.bakeoffs.files import InputFile, InputFiles

# A few distinct numbers could be counts, codes for classes, or a binary outcome with a slip in it.
_FEWEST_AMOUNTS = 11
_ENOUGH_VALUES = 100_000
_MOST_CLASSES = 100
_MOST_NAMED_CLASSES = 10
_FEWEST_IN_A_CLASS = 5
_LONGEST_CLASS = 80


def outcome_keys(labels: InputFile | None) -> set[str]:
    return set(map(column_key, labels.mapping.get("labels", ()) if labels else ()))


def outcome_classes(labels: InputFile | None) -> frozenset[str]:
    outcomes = labels.columns_as("labels") if labels else []
    return frozenset(
        _class_in_words(cell) for each in outcomes if each.has_classes for cell in each.distinct
    )


def class_words(files: InputFiles) -> tuple[frozenset[str], frozenset[str]]:
    """The words for the positive class and for the others, as far as they are known."""
    labels = files.labels
    if labels is None:
        is_binary = files.window.get("aggregate", "none") in ("none", "any")
        return (YES, NO) if is_binary else (frozenset(), frozenset())
    classes = outcome_classes(labels)
    if "positive_value" in labels.options:
        positive = _class_in_words(str(labels.options["positive_value"]))
        if positive in YES | NO:
            return (YES, NO | classes - YES) if positive in YES else (NO, YES | classes - NO)
        return frozenset([positive]), NO | classes - {positive}
    is_binary = labels.options.get("task", Label.Task.BINARY) == Label.Task.BINARY
    is_plain = all(each.has_classes for each in labels.columns_as("labels"))
    return (YES, NO) if is_binary and is_plain and classes <= YES | NO else (frozenset(), NO)


def copies_outcome(labels: InputFile | None, file: InputFile, column: Profile) -> bool:
    if not labels or not (column.key in outcome_keys(labels) or is_named(column, AN_OUTCOME)):
        return False
    return any(
        outcomes_agree(key, outcome, own_key, column)
        for key in labels.columns_as("entity_id")
        for own_key in file.columns_as("entity_id")
        for outcome in labels.columns_as("labels")
    )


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
        asked = "Name the value that counts as the positive"
        remedies.append(Remedy("task", asked, {"positive_value": "churned"}, is_example=True))
    if len(names) > 2 and is_number(names).all():
        remedies.append(Remedy("task", "Read the values as amounts", {"task": "regression"}))
    if 2 < len(names) <= _MOST_CLASSES:
        remedies.append(Remedy("task", "Read each value as a class", {"task": "multiclass"}))
    return remedies


def _class_in_words(cell: str) -> str:
    return words(cell.lower().removesuffix(".0"))
