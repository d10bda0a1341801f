"""The requests that make a monitor and add to it, and what it finds in a period."""

from typing import Annotated, Literal, NotRequired, Required, TypedDict

from msgspec import Meta

from evaluations.report.schema import Criterion
from evaluations.report.wording import with_class, with_slice
from metrics_core.blocks import Block, Count, Measurement
from protocols.terms import MOST_COMPARATORS
from tessera_core.declarations import Field, Instant, ReadingOptions
from tessera_core.wording import with_interval
from tessera_flows.deliveries.declarations import FreshFile

LOOKS, GRACE_HOURS = 24, 24

Every = Literal["day", "week", "month", "quarter"]
Contact = Literal["none", "controlled", "contacted"]


class NewMonitor(TypedDict, total=False):
    report_id: Required[Annotated[str, Field("Of a model, under a protocol.")]]
    name: Annotated[str, Field("Default: the model's and the label's.")]
    label_id: Annotated[str, Field("If the report has several.", sent_as="label")]
    of_class: Annotated[str, Field("For a multiclass label: that of its lists.", sent_as="class")]
    every: Annotated[Every, Field("The length of a period. Default: as the report's times are.")]
    looks: Annotated[
        int,
        Field("The periods that share 5% of false alarms.", "Looks", LOOKS, least=1, most=1000),
    ]
    grace_hours: Annotated[
        int,
        Field(
            "Scores that come this long after their targets' time can still seal a period.",
            "Grace, in hours",
            default=GRACE_HOURS,
            least=0,
            most=240,
        ),
    ]


class NamedScores(FreshFile):
    name: NotRequired[Annotated[str, Field("A comparator's, as the report has it.")]]


class NewerOutcomeMapping(TypedDict, total=False):
    entity_id: str
    observed_at: str
    labels: Annotated[list[str], Field("Its column of outcomes.", least=1, most=1)]


class NewerOutcomes(TypedDict):
    """Read as the label's files were, except where this says otherwise."""

    upload_id: str
    column_mapping: NotRequired[NewerOutcomeMapping]
    options: NotRequired[ReadingOptions]


class NewerEvents(TypedDict):
    upload_id: str
    exported_at: NotRequired[Annotated[Instant, Field("A later export corrects an earlier one.")]]


class NewBatches(TypedDict, total=False):
    model: FreshFile
    comparators: Annotated[list[NamedScores], Field(most=MOST_COMPARATORS)]
    challengers: Annotated[list[NamedScores], Field("Graded beside the model.", most=4)]
    labels: NewerOutcomes
    events: Annotated[list[NewerEvents], Field(most=100)]
    as_of: Annotated[Instant, Field("The time of any file that has no column of times.")]


class Compared(Block, kw_only=True):
    """The model less a reference or, for a challenger, that less the model."""

    name: Annotated[str, Meta(description="Of the reference, or of the challenger.")]
    criterion: Criterion
    is_proven: Annotated[
        bool, Meta(description="That the model is behind, allowing for all of the looks.")
    ]

    @property
    def title(self) -> str:
        criterion = self.criterion
        return with_slice(with_class(criterion.metric, criterion.of_class), criterion.slice)

    @property
    def in_words(self) -> str:
        """Such as `auc, -0.031 [-0.042, -0.020]`."""
        delta, interval = self.criterion.delta, self.criterion.delta_ci95
        assert delta is not None
        assert interval
        return f"{self.title}, {with_interval(delta, interval, signed=True)}"


class Effect(Block, kw_only=True):
    """The mean outcome of those whom a list contacted, less that of its control group."""

    delivery_id: str
    n_contacted: Count
    n_control: Count
    difference: Measurement


class PeriodResult(Block, kw_only=True):
    n_targets: Count
    n_scored: Count
    metric: str
    level: Measurement | None = None
    references: list[Compared]
    challengers: list[Compared]
    missing: Annotated[
        dict[str, float | None],
        Meta(description="Comparators left out, each with the share that it scored, or null."),
    ]
    contact: Contact
    effects: list[Effect]

    @property
    def losses(self) -> list[Compared]:
        """Those that raise the alarm."""
        return [each for each in self.references if each.is_proven and self.contact != "contacted"]
