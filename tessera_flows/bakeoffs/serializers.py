from typing import Any

from rest_framework import serializers

from comparators.serializers import ScoreOptions
from evaluations.serializers import LabelColumns
from protocols.consistency import MOST_COMPARATORS
from protocols.serializers import MOST_METRICS, MetricName, ProtocolTerms
from tessera_core.datasets.models import Label
from tessera_core.datasets.serializers.builds import MOST_LABELS, FileOverlap
from tessera_core.datasets.serializers.labels import (
    AGGREGATES,
    MOST_DAYS,
    MOST_FEATURES,
    WindowRule,
)
from tessera_core.datasets.serializers.sources import CellValue, SourceMapping, SourceOptions
from tessera_core.entities.models import UNKNOWN_TYPE
from tessera_core.web.fields import Distinct, EntityType, Instant, Keyed, Seed, Text, Whole
from tessera_core.web.serializers import BackgroundResource, Remedy, Shape, TimeOptions
from tessera_flows.bakeoffs.models import Bakeoff


class IdMapping(Shape):
    entity_id = Text(required=False)


class OutcomeMapping(IdMapping):
    observed_at = Text(required=False)
    labels = Distinct(child=Text(), required=False, min_length=1, max_length=MOST_LABELS)
    features = Distinct(child=Text(), required=False, max_length=MOST_FEATURES)


class OutcomeOptions(TimeOptions):
    observed_at_value = Instant(required=False, help_text="One time, for a file with no column.")
    task = serializers.ChoiceField(Label.Task.values, required=False)
    positive_value = CellValue(required=False)
    maturation_days = Whole(min_value=0, max_value=MOST_DAYS, required=False)


class OutcomeFile(Shape):
    upload_id = Text()
    column_mapping = OutcomeMapping(required=False)
    options = OutcomeOptions(required=False)


class ScoreMapping(IdMapping):
    as_of = Text(required=False)
    score = Text(required=False)


class BakeoffComparator(Shape):
    name = Text(required=False, help_text="Default: the file's name, less its ending.")
    upload_id = Text()
    column_mapping = ScoreMapping(required=False)
    options = ScoreOptions(required=False)


class BakeoffModelMapping(ScoreMapping):
    scores = Keyed(
        child=LabelColumns(), required=False, allow_empty=False, help_text="By label name."
    )


class BakeoffModel(BakeoffComparator):
    column_mapping = BakeoffModelMapping(required=False)


class EventMapping(SourceMapping):
    entity_id = Text(required=False)
    event_id = Text(
        required=False,
        allow_blank=True,
        help_text="Rows that share one are one event. Blank keeps one from being chosen.",
    )


class EventOptions(SourceOptions, FileOverlap):
    pass


class EventFiles(Shape):
    upload_ids = Distinct(child=Text(), min_length=1, max_length=1000)
    column_mapping = EventMapping(required=False)
    options = EventOptions(required=False)


class OutcomeWindow(WindowRule):
    aggregate = serializers.ChoiceField(AGGREGATES, default="none", help_text="`none` is churn.")

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        """Churn is for those still here, unless the request says who is."""
        is_churn = attrs["aggregate"] == "none"
        return ({"active_days": attrs["horizon_days"]} if is_churn else {}) | attrs


class IdFile(Shape):
    upload_id = Text()
    column_mapping = IdMapping(required=False)


class NewBakeoff(ProtocolTerms):
    """Columns that are left out are chosen where only one is possible."""

    name = Text(default="Bake-off")
    entity_type = EntityType(default=UNKNOWN_TYPE)
    labels = OutcomeFile(required=False)
    window = OutcomeWindow(required=False, help_text="In place of `labels`: derived from `events`.")
    events = EventFiles(required=False)
    event_source_ids = Distinct(child=Text(), required=False, max_length=19)
    model = BakeoffModel(required=False)
    comparators = serializers.ListField(
        child=BakeoffComparator(), required=False, max_length=MOST_COMPARATORS
    )
    test_ids = IdFile(required=False)
    test_from = Instant(required=False)
    ignore_times = serializers.BooleanField(default=False, help_text="Grade all as one moment.")
    metrics = Distinct(
        child=MetricName(),
        required=False,
        min_length=1,
        max_length=MOST_METRICS,
        help_text="Rules add theirs. Default, for a label with no rule: its primary metric.",
    )
    seed = Seed()

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if ("labels" in attrs) == ("window" in attrs):
            raise serializers.ValidationError("Give either `labels`, or `events` with a `window`.")
        if "window" in attrs and "events" not in attrs:
            raise serializers.ValidationError("A `window` needs `events`.")
        if "window" in attrs and attrs.get("slices"):
            raise serializers.ValidationError("`slices` are columns of `labels`, so they need one.")
        if "test_ids" in attrs and "test_from" in attrs:
            raise serializers.ValidationError("Give `test_ids` or `test_from`, not both.")
        return attrs


class Choice(Shape):
    file = Text(required=False)
    role = Text(help_text="Such as `entity_id`, `score`, `task` or `split`.")
    message = serializers.CharField()


class Finding(Shape):
    check = Text()
    severity = serializers.ChoiceField(["ok", "warning", "error"])
    file = Text(required=False)
    label = Text(required=False)  # type: ignore[assignment]
    message = serializers.CharField()
    facts = serializers.DictField()
    remedies = Remedy(many=True, required=False)


class BakeoffSerializer(BackgroundResource):
    bakeoff_id = Text(source="id")
    is_check = serializers.BooleanField()
    status = serializers.ChoiceField(Bakeoff.Status.values)
    choices = Choice(many=True, help_text="What was chosen where the request was silent.")
    findings = Finding(many=True, required=False)
    report_id = Text(source="evaluation_id", required=False)
