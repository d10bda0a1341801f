"""The requests that promote a model, and that make its list."""

from typing import Annotated, NotRequired, TypedDict

from tessera_core.declarations import Field, Instant, ReadingOptions


class Promotion(TypedDict, total=False):
    report_id: Annotated[str, Field("Default: the model's latest report.")]


class DeliveryTerms(TypedDict):
    model_id: str
    protocol_id: Annotated[str, Field("One that has graded the model.")]
    as_of: Annotated[
        Instant, Field("Each entity is ranked by its latest score from then or before.")
    ]
    label_id: NotRequired[Annotated[str, Field("If the protocol has several.", sent_as="label")]]
    of_class: NotRequired[Annotated[str, Field("For a multiclass label.", sent_as="class")]]


class NewDelivery(DeliveryTerms, total=False):
    upload_id: Annotated[str, Field("Fresh scores, with the model's columns.")]
    options: Annotated[ReadingOptions, Field("Where fresh scores differ from the model's.")]
