"""The requests that register a model, and that grade one."""

from typing import Annotated, NotRequired, TypedDict

from comparators.declarations import AsOfColumn, NewScoreFile
from tessera_core.declarations import Field, Instant, Seed, validates

MOST_PERIODS = 60
MOST_CANDIDATES = 50

# For each label, a column's name or, for a multiclass one, a name for each class.
ScoreColumns = Annotated[dict[str, str | Annotated[dict[str, str], Field(least=1)]], Field(least=1)]
_ModelsDataset = Annotated[str, Field("Default: the model's.")]


class ModelMapping(TypedDict):
    entity_id: str
    as_of: NotRequired[AsOfColumn]
    score: NotRequired[
        Annotated[str, Field("Serves every label. Higher means more likely positive.")]
    ]
    scores: NotRequired[Annotated[ScoreColumns, Field("By label id.")]]


@validates(ModelMapping)
def _one_way_to_score(mapping: ModelMapping) -> None:
    if ("score" in mapping) == ("scores" in mapping):
        raise ValueError("Give either `score` or `scores`.")


class NewModel(NewScoreFile):
    column_mapping: ModelMapping
    dataset_id: NotRequired[Annotated[str, Field("The default for this model's evaluations.")]]


class NewAutomaticEvaluation(TypedDict, total=False):
    dataset_id: _ModelsDataset


class _UnderProtocol(TypedDict):
    protocol_id: str
    comparator_ids: NotRequired[Annotated[list[str], Field("Default: the protocol's.")]]
    slots: NotRequired[
        Annotated[dict[str, str], Field("A comparator's id for each of the protocol's slots.")]
    ]
    seed: NotRequired[Seed]


class NewBaselineEvaluation(_UnderProtocol):
    dataset_id: str


class _AmongCandidates(_UnderProtocol, NewAutomaticEvaluation, total=False):
    candidate_ids: Annotated[
        list[str], Field("The models that it is judged together with.", most=MOST_CANDIDATES)
    ]


class NewEvaluation(_AmongCandidates):
    model_id: str
    in_full: NotRequired[Annotated[bool, Field("Draw its figures, even if it is a runner-up.")]]


class AnyEvaluation(_AmongCandidates, total=False):
    model_id: Annotated[str, Field("Without one, only the bar is measured.")]


class NewBacktest(AnyEvaluation, total=False):
    origins: Annotated[
        list[Instant],
        Field(
            "Where each period begins. Default: every prediction time of the test targets.",
            least=1,
            most=MOST_PERIODS,
        ),
    ]
