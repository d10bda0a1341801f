"""A bake-off's request, with its files and its terms, and what a preflight finds in it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Annotated, Any, Literal, NotRequired, Required, TypedDict

from comparators.declarations import AsOfColumn, ScoreColumn, ScoreOptions
from evaluations.declarations import MOST_CANDIDATES, ScoreColumns
from metrics_core.registry import Task
from protocols.terms import MOST_COMPARATORS, MetricNames, SharedTerms
from tessera_core.datasets import declarations as datasets
from tessera_core.declarations import (
    UNKNOWN_TYPE,
    Declared,
    EntityType,
    Field,
    Instant,
    ReadingOptions,
    Seed,
    Switch,
    fields_of,
    validates,
)
from tessera_core.remedies import Remedy


class Stage(float, Enum):
    """What a bake-off's job is doing, once its progress has come so far."""

    CHOOSING_THE_COLUMNS = 0.0
    READING_THE_OUTCOMES = 0.1
    READING_THE_SCORES = 0.25
    BUILDING_THE_TEST_SET = 0.45
    GRADING = 0.65
    CHECKING = 0.7

    @classmethod
    def at(cls, progress: float) -> str:
        return max(each for each in cls if each <= progress).name.replace("_", " ").capitalize()


class IdMapping(TypedDict, total=False):
    entity_id: str


class IdFile(TypedDict):
    upload_id: str
    column_mapping: NotRequired[IdMapping]


class OutcomeMapping(TypedDict, total=False):
    entity_id: Annotated[
        str, Field("Blank, for a table that holds the scores: each row is an entity.", least=0)
    ]
    observed_at: str
    scored_at: Annotated[
        list[str], Field("Of a table that holds the scores: times that must not be later.", most=60)
    ]
    labels: datasets.LabelNames
    features: datasets.FeatureColumns
    weight: datasets.WeightColumn


class OutcomeOptions(ReadingOptions, total=False):
    observed_at_value: Annotated[Instant, Field("One time, for a file with no column.")]
    task: Task
    positive_value: datasets.PositiveValue
    maturation_days: datasets.MaturationDays


class OutcomeFile(TypedDict, total=False):
    upload_id: Required[str]
    column_mapping: OutcomeMapping
    options: OutcomeOptions


class ScoreMapping(IdMapping, total=False):
    as_of: AsOfColumn
    score: ScoreColumn


class BakeoffModelMapping(ScoreMapping, total=False):
    scores: Annotated[ScoreColumns, Field("By label name.")]


class _ScoreFile(TypedDict, total=False):
    name: Annotated[str, Field("Default: its column's, or the file's less its ending.")]
    upload_id: Annotated[str, Field("Without one, the scores are a column of `labels`.")]
    options: ScoreOptions


class BakeoffComparator(_ScoreFile, total=False):
    column_mapping: ScoreMapping


class BakeoffModel(_ScoreFile, total=False):
    column_mapping: BakeoffModelMapping


class EventMapping(IdMapping, datasets.EventColumns, total=False):
    event_id: Annotated[
        str, Field("Rows that share one are one event. Blank keeps one from being chosen.", least=0)
    ]


class EventOptions(datasets.SourceOptions, datasets.FileOverlap):
    pass


class EventFiles(TypedDict, total=False):
    upload_ids: Required[Annotated[list[str], Field(least=1, most=1000)]]
    column_mapping: EventMapping
    options: EventOptions


class OutcomeWindow(datasets.WindowRule, total=False):
    aggregate: Annotated[datasets.Aggregate, Field("`none` is churn.", default="none")]


@validates(OutcomeWindow)
def _churn_is_for_those_still_here(window: OutcomeWindow) -> None:
    if window["aggregate"] == "none":
        window.setdefault("active_days", window["horizon_days"])


class BakeoffTerms(SharedTerms, total=False):
    """What a `--protocol` file may say."""

    name: Annotated[str, Field(default="Bake-off")]
    metrics: Annotated[
        MetricNames,
        Field("Rules add theirs. Default, for a label with no rule: its primary metric."),
    ]


class BakeoffSettings(BakeoffTerms, total=False):
    """What the client sends as it is given."""

    entity_type: Annotated[EntityType, Field(default=UNKNOWN_TYPE)]
    window: Annotated[OutcomeWindow, Field("In place of `labels`: derived from `events`.")]
    event_source_ids: Annotated[list[str], Field(most=19)]
    ignore_times: Annotated[Switch, Field("Grade all as one moment.")]
    seed: Seed


class NewBakeoff(BakeoffSettings, total=False):
    """Columns that are left out are chosen where only one is possible."""

    labels: OutcomeFile
    events: EventFiles
    model: BakeoffModel
    models: Annotated[
        list[BakeoffModel],
        Field("In place of `model`: candidates, judged together.", least=1, most=MOST_CANDIDATES),
    ]
    comparators: Annotated[list[BakeoffComparator], Field(most=MOST_COMPARATORS)]
    test_ids: IdFile
    test_from: Instant


@validates(NewBakeoff)
def _parts_go_together(request: NewBakeoff) -> None:
    if ("labels" in request) == ("window" in request):
        raise ValueError("Give either `labels`, or `events` with a `window`.")
    if "window" in request and "events" not in request:
        raise ValueError("A `window` needs `events`.")
    if "window" in request and request.get("slices"):
        raise ValueError("`slices` are columns of `labels`, so they need one.")
    if "window" in request and worth_column_of(request):
        raise ValueError("`value_per_positive` names a column of `labels`, so it needs one.")
    if "test_ids" in request and "test_from" in request:
        raise ValueError("Give `test_ids` or `test_from`, not both.")
    if "model" in request and "models" in request:
        raise ValueError("Give `model` or `models`, not both.")
    columns = [each for each in score_files_of(request) if "upload_id" not in each]
    for each in columns:
        if "labels" not in request or not {"score", "scores"} & set(each.get("column_mapping", {})):
            raise ValueError("Scores need an `upload_id`, or a `score` column of `labels`.")
    is_unjoined = len(columns) == len(score_files_of(request)) > 0 and not (
        {"events", "event_source_ids", "test_ids"} & set(request)
    )
    outcomes = request.get("labels", OutcomeFile(upload_id=""))
    if outcomes.get("column_mapping", {}).get("entity_id") == "" and not is_unjoined:
        raise ValueError("Files are joined by their ids, so `labels` needs an `entity_id`.")


def worth_column_of(request: Mapping[str, Any]) -> str:
    value = request.get("value_model", {}).get("value_per_positive")
    return value if isinstance(value, str) else ""


def models_of(request: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [request["model"]] if "model" in request else list(request.get("models", ()))


def score_files_of(request: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [*models_of(request), *request.get("comparators", ())]


def _keys_of(*declarations: type) -> dict[str, Declared]:
    return {name: kind for each in declarations for name, kind in fields_of(each).items()}


# What any file can be told: by `--set`, by a `File` or by a remedy.
COLUMN_ROLES = _keys_of(OutcomeMapping, BakeoffModelMapping, EventMapping)
FILE_OPTIONS = _keys_of(OutcomeOptions, ScoreOptions, EventOptions)


Severity = Literal["ok", "warning", "error"]


@dataclass(frozen=True)
class Finding:
    """One thing that a preflight has looked at."""

    check: str
    severity: Severity
    message: str
    file: str | None = None
    label: str | None = None
    facts: dict[str, Any] = field(default_factory=dict)
    remedies: list[Remedy] = field(default_factory=list)
