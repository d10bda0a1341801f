"""The terms of a test. This is the one place that lists them."""

from typing import Annotated, Any, Literal, NotRequired, Required, TypedDict

from metrics_core.banding import Band, BandingPolicy
from metrics_core.decisions import Kind
from metrics_core.registry import UnknownMetric, declared_metric
from protocols.rules import Safeguard
from tessera_core.datasets.declarations import MOST_SLICE_COLUMNS, LabelNames
from tessera_core.declarations import LARGEST_NUMBER, Field, defaults_of
from tessera_core.errors import InvalidArgument
from tessera_core.learners import Check

MOST_COMPARATORS = 4
MOST_METRICS = 50
ABOUT_THE_VALUE = (
    "What reaching one positive is worth: a number, or a column of the outcomes. With the cost, it "
    "gives the list's net value."
)


def _check_metric(name: str) -> None:
    try:
        declared_metric(name)
    except UnknownMetric as error:
        raise InvalidArgument("unknown_metric", str(error)) from None


def _check_above_zero(value: float) -> None:
    if not value:
        raise ValueError("Give a value above 0.")


Provenance = Literal["production", "exploratory"]
MetricName = Annotated[str, Field(validator=_check_metric)]
MetricNames = Annotated[list[MetricName], Field(least=1, most=MOST_METRICS)]
_Amount = Annotated[float, Field(least=0)]
_Count = Annotated[int, Field(least=1, most=1_000_000_000)]
_Name = Annotated[str, Field(most=64)]


class BandTerms(TypedDict, total=False):
    band: Required[_Name]
    min_score: Annotated[float, Field("Inclusive, and descending from band to band.")]
    top_fraction: Annotated[float, Field("This band and those above it, as a share.")]


class BandingTerms(TypedDict, total=False):
    bands: Annotated[list[BandTerms], Field(least=1, most=20)]
    list_size: Annotated[
        _Count, Field("How many entities you contact. By default, 10% of them.", "List size")
    ]
    alert_budget: Annotated[
        _Count, Field("How many get urgent attention. By default, 1%.", "Alert budget")
    ]


SliceValue = Annotated[
    str | Annotated[int, Field(least=-LARGEST_NUMBER, most=LARGEST_NUMBER)] | float,
    Field("A cell, or in a column of numbers a range such as `30 to under 40`."),
]


def as_cell(value: SliceValue) -> str:
    """A number as a slice column's cells are spelled."""
    return value if isinstance(value, str) else str(value).removesuffix(".0")


def number_or_column(typed: str) -> float | str:
    """A `value_per_positive` from a flag or a form."""
    try:
        return float(typed)
    except ValueError:
        return typed


class RuleSlice(TypedDict):
    column: Annotated[str, Field("One of `slices`.")]
    value: SliceValue


class ProtocolRule(TypedDict, total=False):
    id: Required[_Name]
    kind: Required[Kind]
    metric: Required[MetricName]
    margin: Annotated[_Amount, Field("In the metric's units.")]
    label: Annotated[str, Field("Default: every label.")]
    arm: Annotated[str, Field("A comparator, a slot or a check. Default: all.")]
    slice: Annotated[RuleSlice, Field("Adds criteria on these targets alone.")]


class ValueTerms(TypedDict):
    value_per_positive: Annotated[
        Annotated[_Amount, Field(validator=_check_above_zero)] | str, Field(ABOUT_THE_VALUE)
    ]
    cost_per_contact: Annotated[
        _Amount, Field("What each entity on the list costs.", "Cost of a contact")
    ]


class SharedTerms(TypedDict, total=False):
    """What a protocol and a bake-off both declare."""

    reference_checks: list[Check]
    margins: Annotated[
        dict[MetricName, _Amount], Field("By metric, in its units. Default 0.", most=MOST_METRICS)
    ]
    banding_policy: BandingTerms
    value_model: ValueTerms
    min_coverage: Annotated[
        float,
        Field(
            "A comparator that covers a smaller share is not judged. By default, 0.5.",
            "Least coverage",
            default=0.5,
            least=0,
            most=1,
        ),
    ]
    rules: Annotated[
        list[ProtocolRule],
        Field("Each replaces the default rule for the criteria that it matches.", most=100),
    ]
    slices: Annotated[
        list[str], Field("Some of the labels' `slice_columns`.", most=MOST_SLICE_COLUMNS)
    ]
    reference_groups: Annotated[
        dict[str, SliceValue],
        Field(
            "By slice column, the group that the others are compared with. Default: the largest.",
            most=MOST_SLICE_COLUMNS,
        ),
    ]
    safeguards: Annotated[
        list[Safeguard],
        Field(
            "`their_list` also asks for a win at a yes/no comparator's own size. "
            "`no_loss` fails a model that is proven worse on its list or in money."
        ),
    ]
    comparator_slots: Annotated[
        list[str], Field("Names, which each evaluation binds to comparators.")
    ]


class ProtocolTerms(SharedTerms, total=False):
    metrics: Required[MetricNames]
    gating_labels: Annotated[list[str], Field("Those that G1 reads. Default: all.", least=1)]


class NewProtocol(ProtocolTerms):
    name: str
    provenance: Provenance
    label_ids: Annotated[LabelNames, Field(sent_as="labels")]
    comparator_ids: NotRequired[Annotated[list[str], Field(f"At most {MOST_COMPARATORS}.")]]


# By share rather than by score, since nothing is known of the scores' scale.
DEFAULT_BANDS: list[BandTerms] = [
    {"band": "high", "top_fraction": 0.1},
    {"band": "medium", "top_fraction": 0.3},
    {"band": "low", "top_fraction": 1.0},
]


def banding_policy(terms: BandingTerms) -> BandingPolicy:
    """Raises ValueError for a policy that contradicts itself."""
    bands = (Band(e["band"], e.get("min_score"), e.get("top_fraction")) for e in terms["bands"])
    return BandingPolicy(
        bands=tuple(bands), list_size=terms.get("list_size"), alert_budget=terms.get("alert_budget")
    )


_IN_ANY_ORDER = {
    *("metrics", "rules", "slices", "safeguards"),
    *("reference_checks", "comparator_slots", "gating_labels"),
}


def canonical_terms(terms: ProtocolTerms) -> dict[str, Any]:
    """What the terms ask, whatever their order or spelling.

    One that is at its default is left out, so that a new term changes no stored fingerprint.
    """
    defaults, always_there = defaults_of(ProtocolTerms), ("reference_checks", "min_coverage")
    said = {
        name: sorted(value, key=_id_of) if name in _IN_ANY_ORDER else value
        for name, value in dict[str, Any](terms).items()
        if name in always_there or value != defaults.get(name)
    }
    return said | {"margins": {metric: each for metric, each in terms["margins"].items() if each}}


def _id_of(item: str | ProtocolRule) -> str:
    return item if isinstance(item, str) else item["id"]
