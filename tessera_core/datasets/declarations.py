"""The requests that make sources, labels and builds."""

import math
from typing import Annotated, Any, Literal, NotRequired, Required, TypedDict, get_args

from metrics_core.registry import Task
from tessera_core.declarations import (
    CellValue,
    Days,
    EntityType,
    Field,
    Instant,
    ReadingOptions,
    Seed,
    validates,
)

LARGEST_VALUE = 1e15  # of an event
MOST_LABELS = 50
MOST_SLICE_COLUMNS = 20

Ordering = Literal["<", "<=", ">", ">=", "!<"]
ComparisonSign = Literal["=", "!=", Ordering, "in", "not_in", "is_empty", "not_empty"]
Aggregate = Literal["any", "none", "count", "sum"]
OF_NUMBERS, COMPARISONS = get_args(Ordering), get_args(ComparisonSign)

LabelNames = Annotated[list[str], Field(least=1, most=MOST_LABELS)]
FeatureColumns = Annotated[list[str], Field("What was known at that moment.", most=500)]
PositiveValue = Annotated[CellValue, Field("Any other value is then negative.")]
MaturationDays = Annotated[Days, Field("How long until an outcome is known.")]
WeightColumn = Annotated[
    str,
    Field("How many entities each row stands for. Blank says that no column does.", least=0),
]
_SomeDays = Annotated[Days, Field(least=1)]
_Share = Annotated[float, Field(least=0, most=1)]


class NewUpload(TypedDict, total=False):
    file_name: Required[Annotated[str, Field(most=255)]]
    format: Required[Literal["csv", "parquet", "jsonl"]]
    source_id: Annotated[str, Field("Leave it out for scores and for test ids.")]
    is_for_source: Annotated[
        bool,
        Field(
            "Gives outcomes or events a source's size limit before there is a source.",
            sent_as="for_source",
        ),
    ]
    exported_at: Annotated[Instant, Field("For events: a later export corrects this one.")]


class UploadCompletion(TypedDict, total=False):
    source_id: Annotated[str, Field("For an upload that was created without one.")]
    exported_at: Annotated[Instant, Field("Complete it again to change this.")]


class Condition(TypedDict):
    column: str
    comparison: ComparisonSign
    value: NotRequired[
        Annotated[
            CellValue | Annotated[list[CellValue], Field(least=1, most=200)],
            Field("A list for `in` and `not_in`, and a number for `<` and the like."),
        ]
    ]


def values_in(value: Any) -> list[Any]:
    """A condition's `value` is one, or a list of them."""
    return value if isinstance(value, list) else [value]


@validates(Condition)
def _value_suits_comparison(condition: Condition) -> None:
    comparison, value = condition["comparison"], condition.get("value")
    if (value is None) != comparison.endswith("empty"):
        raise ValueError("All but `is_empty` and `not_empty` take a `value`.")
    if any(str(each).lower() in ("null", "nan") for each in values_in(value)):
        raise ValueError("No cell equals that. Use `is_empty` or `not_empty`.")
    if isinstance(value, list) != comparison.endswith("in"):
        raise ValueError("`in` and `not_in` take a list, and no other does.")
    if comparison in OF_NUMBERS and isinstance(value, str | bool):
        raise ValueError(f"`{comparison}` takes a number.")


Conditions = Annotated[list[Condition], Field(may_be_single=True)]


class EventColumns(TypedDict, total=False):
    occurred_at: Annotated[str, Field("For events, which need it.")]
    event_type: str
    values: Annotated[list[str], Field("Numeric columns, or `Quantity*Price`.", most=8)]


class SourceMapping(EventColumns):
    entity_id: str
    event_id: NotRequired[Annotated[str, Field("Rows that share one are one event.")]]


class SourceOptions(ReadingOptions, total=False):
    where: Annotated[Conditions, Field("What an event must satisfy.", most=50)]
    all_events: Annotated[bool, Field("Every row that `where` keeps counts, even a failed one.")]


class NewSource(TypedDict):
    name: str
    entity_type: EntityType
    kind: Literal["events", "table"]
    column_mapping: SourceMapping
    options: NotRequired[SourceOptions]


@validates(NewSource)
def _mapping_suits_kind(source: NewSource) -> None:
    mapping, options = source["column_mapping"], source.get("options", {})
    if source["kind"] == "events":
        if "occurred_at" not in mapping:
            raise ValueError("A source of events must map `occurred_at`.")
    elif len(mapping) > 1 or "where" in options or options.get("all_events"):
        raise ValueError(
            "A table maps only `entity_id`, and has no `where` or `all_events`. Its labels "
            "name their columns."
        )


class LabelTable(TypedDict):
    kind: Literal["label_table"]
    source_id: str
    entity_id_column: str
    value_column: str
    observed_at_column: NotRequired[Annotated[str, Field("The moment that the prediction is for.")]]
    observed_at_value: NotRequired[Annotated[Instant, Field("That moment, if no column has it.")]]
    feature_columns: NotRequired[FeatureColumns]
    weight_column: NotRequired[WeightColumn]
    worth_column: NotRequired[
        Annotated[str, Field("What each positive is worth, for a `value_per_positive` to name.")]
    ]
    slice_columns: NotRequired[
        Annotated[
            list[str],
            Field(
                "Groups, such as a region, that a protocol can break its results down by.",
                most=MOST_SLICE_COLUMNS,
            ),
        ]
    ]


Anchors = TypedDict(
    "Anchors",
    {
        "at": Annotated[list[Instant], Field(least=1, most=1000)],
        "every_days": _SomeDays,
        "from": Instant,
        "on_event": Literal[True],
    },
    total=False,
)
_Lowest = Annotated[float, Field("Inclusive. The lowest class may leave it out.")]
OutcomeClass = TypedDict("OutcomeClass", {"class": str, "min": NotRequired[_Lowest]})


@validates(Anchors)
def _one_kind_of_anchor(anchors: Anchors) -> None:
    if set(anchors) not in ({"at"}, {"every_days", "from"}, {"on_event"}):
        raise ValueError("Give `at`, `every_days` with `from`, or `on_event`.")


def _check_classes(classes: list[OutcomeClass]) -> None:
    mins = {each.get("min", -math.inf) for each in classes}
    if not len(mins) == len({each["class"] for each in classes}) == len(classes):
        raise ValueError("Each class needs its own name and its own `min`.")
    if min(mins) > 0:
        raise ValueError("Add a class for doing nothing, with a `min` of 0.")


class WindowRule(TypedDict, total=False):
    event_types: Annotated[list[str], Field(least=1, most=200)]
    horizon_days: Required[_SomeDays]
    value_column: Annotated[str, Field("For `sum`.")]
    classes: Annotated[list[OutcomeClass], Field(least=2, most=50, validator=_check_classes)]
    anchors: Required[Anchors]
    active_days: Annotated[
        Annotated[_SomeDays, Field(invalid='Give a whole number of days, or "all".')]
        | Literal["all"],
        Field("A target needs an event in this many days before it. The rest are masked."),
    ]


class EventWindow(WindowRule):
    kind: Literal["event_window"]
    source_id: str
    aggregate: Aggregate


class NewLabel(TypedDict):
    name: str
    entity_type: EntityType
    task: Task
    definition: Annotated[LabelTable | EventWindow, Field(sent_as="source")]
    positive_value: NotRequired[PositiveValue]
    maturation_days: NotRequired[Annotated[MaturationDays, Field(default=0)]]


class TimeRange(TypedDict, total=False):
    start: Instant
    end: Instant


@validates(TimeRange)
def _starts_first(times: TimeRange) -> None:
    if "start" in times and "end" in times and times["start"] > times["end"]:
        raise ValueError("`start` is after `end`.")


class Window(TypedDict, total=False):
    max_events_per_entity: Annotated[int, Field(least=1, most=1_000_000)]
    time_range: Annotated[TimeRange, Field("Both ends are included.")]


class HashSplit(TypedDict):
    method: Literal["entity_hash"]
    train: Annotated[_Share, Field(default=0.0)]
    val: Annotated[_Share, Field(default=0.0)]
    test: _Share
    seed: Seed


@validates(HashSplit)
def _shares_add_up(split: HashSplit) -> None:
    if not (split["test"] and math.isclose(split["train"] + split["val"] + split["test"], 1)):
        raise ValueError("`train`, `val` and `test` must add up to 1, with `test` above 0.")


class TemporalSplit(TypedDict):
    method: Literal["temporal"]
    test_from: Instant


class ListedSplit(TypedDict):
    method: Literal["listed"]
    upload_id: str
    entity_id_column: str


Split = HashSplit | TemporalSplit | ListedSplit


class FileOverlap(TypedDict, total=False):
    repeated_events: Annotated[
        Literal["once", "each"], Field("How to count a row that is in several files.")
    ]
    exported_at: Annotated[dict[str, Instant], Field("By a file's name, or by its upload's id.")]


class NewDataset(FileOverlap):
    entity_type: EntityType
    label_ids: Annotated[LabelNames, Field(sent_as="labels")]
    window: NotRequired[Window]
    event_source_ids: NotRequired[
        Annotated[list[str], Field("Default: all of the entity type's.", most=20)]
    ]
    split: Split
