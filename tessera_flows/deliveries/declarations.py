"""The requests that promote a model, and that make its list."""

from typing import Annotated, Literal, NotRequired, Required, TypedDict

from comparators.declarations import ScoreOptions
from tessera_core.declarations import Field, Instant
from tessera_flows.bakeoffs.declarations import IdFile, ScoreMapping

FindingName = Literal[
    "another_scale",
    "constant",
    "reversed",
    "far_fewer_entities",
    "far_older_scores",
    "excludes_nobody",
]


class NewPromotion(TypedDict, total=False):
    report_id: Annotated[str, Field("Default: the model's latest report.")]
    reason: Annotated[str, Field("Why, which a failed verdict needs. It is audited.", most=500)]


class DeliveryTerms(TypedDict, total=False):
    model_id: Required[str]
    protocol_id: Annotated[
        str, Field("One that has graded the model. Default: the one that it was promoted under.")
    ]
    as_of: Required[
        Annotated[Instant, Field("Each entity is ranked by its latest score from then or before.")]
    ]
    label_id: Annotated[str, Field("If it is the champion of several.", sent_as="label")]
    of_class: Annotated[str, Field("For a multiclass label.", sent_as="class")]
    control: Annotated[
        float, Field("The share of the list to hold back at random.", least=0, most=0.9)
    ]
    accepted: Annotated[
        list[FindingName], Field("Findings that need not stop it.", sent_as="accept")
    ]


class FreshFile(TypedDict):
    """Newer scores, read as the graded ones were except where this says otherwise."""

    upload_id: str
    column_mapping: NotRequired[ScoreMapping]
    options: NotRequired[ScoreOptions]


class NewDelivery(DeliveryTerms, total=False):
    upload_id: Annotated[str, Field("Fresh scores.")]
    column_mapping: Annotated[ScoreMapping, Field("Where their columns are not the model's.")]
    options: Annotated[ScoreOptions, Field("Where they are not read as the model's were.")]
    exclude: Annotated[IdFile, Field("Entities that must not be contacted.")]
