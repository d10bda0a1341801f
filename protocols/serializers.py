from typing import Any

from rest_framework import serializers

from metrics_core.decisions import KINDS
from metrics_core.registry import declared_metric
from protocols.consistency import MOST_COMPARATORS
from protocols.models import Protocol
from protocols.rules import SAFEGUARDS
from protocols.services import DEFAULT_MIN_COVERAGE
from tessera_core.datasets.serializers.builds import MOST_LABELS
from tessera_core.datasets.serializers.labels import MOST_SLICE_COLUMNS
from tessera_core.learners import CHECKS
from tessera_core.web.fields import Distinct, Keyed, Number, Text, Whole, checked
from tessera_core.web.serializers import Resource, Shape

MOST_METRICS = 50
MOST_BANDS = 20
MOST_RULES = 100
LONGEST_LIST = 1_000_000_000


class MetricName(Text):
    def to_internal_value(self, data: Any) -> str:
        name = super().to_internal_value(data)
        checked(declared_metric, name, code="unknown_metric")
        return name


class Band(Shape):
    band = Text(max_length=64)
    min_score = Number(required=False, help_text="Inclusive, and descending from band to band.")
    top_fraction = Number(required=False, help_text="This band and those above it, as a share.")


class BandingPolicy(Shape):
    bands = serializers.ListField(child=Band(), min_length=1, max_length=MOST_BANDS, required=False)
    list_size = Whole(
        min_value=1, max_value=LONGEST_LIST, required=False, help_text="Default: 10% of entities."
    )
    alert_budget = Whole(
        min_value=1, max_value=LONGEST_LIST, required=False, help_text="Default: 1% of entities."
    )


class RuleSlice(Shape):
    column = Text(help_text="One of `slices`.")
    value = Text()


class ProtocolRule(Shape):
    id = Text(max_length=64)
    kind = serializers.ChoiceField(KINDS)
    metric = MetricName()
    margin = Number(min_value=0, required=False, help_text="In the metric's units.")
    label = Text(required=False, help_text="Default: every label.")  # type: ignore[assignment]
    arm = Text(required=False, help_text="A comparator, a slot or a check. Default: all.")
    slice = RuleSlice(required=False, help_text="Adds criteria on these targets alone.")


class ValueModel(Shape):
    value_per_positive = Number(min_value=0, help_text="What reaching one positive is worth.")
    cost_per_contact = Number(min_value=0, help_text="What each entity on the list costs.")

    def validate_value_per_positive(self, value: float) -> float:
        if not value:
            raise serializers.ValidationError("Give a value above 0.")
        return value


class ProtocolTerms(Shape):
    """What a protocol and a bake-off both declare."""

    reference_checks = Distinct(child=serializers.ChoiceField(CHECKS), required=False)
    margins = Keyed(
        child=Number(min_value=0), required=False, help_text="By metric, in its units. Default 0."
    )
    banding_policy = BandingPolicy(required=False)
    min_coverage = Number(
        min_value=0,
        max_value=1,
        default=DEFAULT_MIN_COVERAGE,
        help_text="A comparator that covers a smaller share of the targets is not judged.",
    )
    rules = serializers.ListField(
        child=ProtocolRule(),
        required=False,
        max_length=MOST_RULES,
        help_text="Each replaces the default rule for the criteria that it matches.",
    )
    slices = Distinct(
        child=Text(),
        required=False,
        max_length=MOST_SLICE_COLUMNS,
        help_text="Some of the labels' `slice_columns`.",
    )
    value_model = ValueModel(required=False)
    comparator_slots = Distinct(
        child=Text(), required=False, help_text="Names, which each evaluation binds to comparators."
    )

    def validate_margins(self, margins: dict[str, float]) -> dict[str, float]:
        if len(margins) > MOST_METRICS:
            raise serializers.ValidationError(f"Give at most {MOST_METRICS} margins.")
        for metric in margins:
            MetricName().run_validation(metric)
        return margins


class NewProtocol(ProtocolTerms):
    name = Text()
    provenance = serializers.ChoiceField(Protocol.Provenance.values)
    labels = Distinct(child=Text(), source="label_ids", min_length=1, max_length=MOST_LABELS)
    metrics = Distinct(child=MetricName(), min_length=1, max_length=MOST_METRICS)
    comparator_ids = Distinct(
        child=Text(), required=False, help_text=f"At most {MOST_COMPARATORS}."
    )
    gating_labels = Distinct(
        child=Text(), required=False, min_length=1, help_text="Those that G1 reads. Default: all."
    )
    safeguards = Distinct(
        child=serializers.ChoiceField(SAFEGUARDS),
        required=False,
        help_text="`their_list` also asks for a win at a yes/no comparator's own size. "
        "`no_loss` fails a model that is proven worse on its list or in money.",
    )


class ProtocolSerializer(Resource, NewProtocol):
    protocol_id = Text(source="id")
    fingerprint = Text()
    banding_policy_fingerprint = Text()
