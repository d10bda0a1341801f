from typing import Any

from rest_framework import serializers

from foundation.datasets.serializers.builds import MOST_LABELS
from foundation.web.fields import Distinct, Keyed, Number, Text, Whole, checked
from foundation.web.serializers import Resource, Shape
from metrics_core.registry import find_metric
from protocols.criteria import CHECKS
from protocols.models import Protocol
from protocols.services import DEFAULT_MIN_COVERAGE, MOST_COMPARATORS

MOST_METRICS = 50
MOST_BANDS = 20
LONGEST_LIST = 1_000_000_000


class MetricName(Text):
    def to_internal_value(self, data: Any) -> str:
        name = super().to_internal_value(data)
        checked(find_metric, name, code="unknown_metric")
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


class ProtocolTerms(Shape):
    """What a protocol and a bake-off both declare."""

    unsupported = (
        "rules",
        "slices",
        "value_model",
        "comparator_slots",
    )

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


class ProtocolSerializer(Resource, NewProtocol):
    protocol_id = Text(source="id")
    fingerprint = Text()
    banding_policy_fingerprint = Text()
