"""The request that registers a score file."""

from typing import Annotated, Final, Literal, NotRequired, TypedDict

from tessera_core.declarations import (
    CellValue,
    EntityType,
    Field,
    Instant,
    ReadingOptions,
    validates,
)

# As `as_of_until`, it stands for the time of each entity's own last test target.
LAST_TARGET: Final = "last_target"
MOST_GRACE_HOURS = 240

AsOfColumn = Annotated[str, Field("When the score was computed.")]
ScoreColumn = Annotated[str, Field("Higher means more likely positive.")]


def _check_words(words: dict[str, float]) -> None:
    if len({word.casefold() for word in words}) < len(words):
        raise ValueError("Two of these words differ only in case.")


class ScoreOptions(ReadingOptions, total=False):
    as_of_value: Annotated[Instant, Field("When a file with no time column was scored.")]
    as_of_until: Annotated[
        Instant | Literal["last_target"],
        Field("Sets aside rows after this time, or with `last_target` after each entity's own."),
    ]
    as_of_grace_hours: Annotated[
        int,
        Field(
            "A row dated this long after a target still serves it. 0 says that none should.",
            least=0,
            most=MOST_GRACE_HOURS,
        ),
    ]
    confidence_in: Annotated[
        str, Field("The column of the predicted class that the score is sure of.")
    ]
    positive_value: Annotated[CellValue, Field("The positive class in `confidence_in`.")]
    score_map: Annotated[
        dict[str, float], Field("The score for each word.", least=1, validator=_check_words)
    ]
    score_transform: Literal["complement", "negate", "none"]
    missing_scores: Literal["uncovered"]


@validates(ScoreOptions)
def _class_has_its_column(options: ScoreOptions) -> None:
    if "positive_value" in options and "confidence_in" not in options:
        raise ValueError("`positive_value` is a class of `confidence_in`.")


class ComparatorMapping(TypedDict):
    entity_id: str
    as_of: NotRequired[AsOfColumn]
    score: ScoreColumn


class NewScoreFile(TypedDict):
    name: str
    upload_id: str
    options: NotRequired[ScoreOptions]
    entity_type: NotRequired[EntityType]


class NewComparator(NewScoreFile):
    column_mapping: ComparatorMapping
