"""Whether a label's definition makes sense, for its task and for its source."""

from typing import Any

from tessera_core.datasets.models import Label, Source
from tessera_core.errors import InvalidArgument
from tessera_core.tables.columns import column_key


def check_definition(label: Label) -> None:
    wanted = Source.Kind.EVENTS if label.is_derived else Source.Kind.TABLE
    if label.source.kind != wanted:
        raise InvalidArgument(
            "source_kind_mismatch",
            f"A label of the kind {label.definition['kind']} needs a source of the kind {wanted}.",
        )
    if label.positive_value is not None and (label.is_derived or label.task != Label.Task.BINARY):
        raise InvalidArgument("invalid_value", "Only a binary label table has a `positive_value`.")
    if label.is_derived:
        _check_window(label, label.definition)
    else:
        _check_table(label, label.definition)


def require_distinct_columns(columns: list[str], *, which: str) -> None:
    if len(set(map(column_key, columns))) < len(columns):
        raise InvalidArgument("column_mapped_twice", f"{which} must be different columns.")


def require_no_outcome_as_feature(labels: list[Label]) -> None:
    """One label's outcome is not known at another's target time, and must stay out of exports."""
    tables = [label for label in labels if not label.is_derived]
    outcomes = {(each.source_id, column_key(each.definition["value_column"])) for each in tables}
    for label in tables:
        for column in label.definition.get("feature_columns", ()):
            if (label.source_id, column_key(column)) in outcomes:
                raise InvalidArgument(
                    "feature_is_an_outcome",
                    f"The label {label.name!r} has {column!r} as a feature, and that is another "
                    "label's outcome. Define it without that feature.",
                    label=label.id,
                )


def _check_table(label: Label, table: dict[str, Any]) -> None:
    id_column = label.source.column_mapping["entity_id"]
    if column_key(table["entity_id_column"]) != column_key(id_column):
        raise InvalidArgument(
            "entity_id_column_mismatch",
            f"The source identifies its entities by {id_column!r}, so `entity_id_column` must too.",
        )
    if ("observed_at_column" in table) == ("observed_at_value" in table):
        raise InvalidArgument(
            "observed_at_required", "Give either `observed_at_column` or `observed_at_value`."
        )
    keys = [table[role] for role in ("entity_id_column", "observed_at_column") if role in table]
    require_distinct_columns(
        [*keys, table["value_column"], *table.get("feature_columns", ())],
        which="The id, the time, the value and each feature",
    )
    require_distinct_columns(
        [*keys, table["value_column"], *label.slice_columns],
        which="The id, the time, the value and each slice column",
    )
    numbers = [*keys, table["value_column"], *filter(None, [label.weight_column])]
    # Where rows were sampled by their outcome, a weight gives the outcome away.
    require_distinct_columns(
        [*numbers, *table.get("feature_columns", ())],
        which="The id, the time, the outcome, the weight and each feature",
    )
    if label.worth_column:
        if label.task != Label.Task.BINARY:
            raise InvalidArgument("invalid_value", "Only a binary label has a `worth_column`.")
        require_distinct_columns(
            [*numbers, label.worth_column],
            which="The id, the time, the outcome, the weight and the value of a positive",
        )


def window_task(window: dict[str, Any]) -> str:
    if window["aggregate"] in ("any", "none"):
        return Label.Task.BINARY.value
    return (Label.Task.MULTICLASS if "classes" in window else Label.Task.REGRESSION).value


def _check_window(label: Label, window: dict[str, Any]) -> None:
    aggregate, source = window["aggregate"], label.source
    task = window_task(window)
    if label.task != task or ("classes" in window) != (task == Label.Task.MULTICLASS):
        raise InvalidArgument(
            "aggregate_task_mismatch",
            "`any` and `none` give a binary label. `count` and `sum` give a regression label or, "
            "with `classes`, a multiclass one.",
        )
    if ("value_column" in window) != (aggregate == "sum"):
        raise InvalidArgument("invalid_value", "`sum` needs a `value_column`; no other takes one.")
    if aggregate == "sum" and column_key(window["value_column"]) not in source.value_names:
        raise InvalidArgument(
            "value_column_not_mapped", "`value_column` must be one of the source's `values`."
        )
    if "event_types" in window and "event_type" not in source.column_mapping:
        raise InvalidArgument(
            "event_type_not_mapped",
            "The source maps no `event_type`. Leave out `event_types` to count all its events.",
        )
