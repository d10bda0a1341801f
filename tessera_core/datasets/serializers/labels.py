import math
from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers
from rest_framework.fields import empty

from tessera_core.datasets.models import Label
from tessera_core.datasets.serializers.sources import CellValue
from tessera_core.web.fields import Distinct, EntityType, Instant, Number, Only, Text, Whole
from tessera_core.web.serializers import (
    Resource,
    Shape,
    one_of,
)

MOST_DAYS = 36_500
MOST_FEATURES = 500
MOST_SLICE_COLUMNS = 20
AGGREGATES = ["any", "none", "count", "sum"]


class LabelTable(Shape):
    kind = Only("label_table")
    source_id = Text()
    entity_id_column = Text()
    value_column = Text()
    observed_at_column = Text(required=False, help_text="The moment that the prediction is for.")
    observed_at_value = Instant(required=False, help_text="That moment, if no column has it.")
    feature_columns = Distinct(
        child=Text(),
        required=False,
        max_length=MOST_FEATURES,
        help_text="What was known at that moment.",
    )
    slice_columns = Distinct(
        child=Text(),
        required=False,
        max_length=MOST_SLICE_COLUMNS,
        help_text="Groups, such as a region, that a protocol can break its results down by.",
    )


class Anchors(Shape):
    renamed = {"start": "from"}

    at = Distinct(child=Instant(), required=False, min_length=1, max_length=1000)
    every_days = Whole(required=False, min_value=1, max_value=MOST_DAYS)
    start = Instant(required=False)
    on_event = Only(True, required=False)

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if set(attrs) not in ({"at"}, {"every_days", "from"}, {"on_event"}):
            raise serializers.ValidationError("Give `at`, `every_days` with `from`, or `on_event`.")
        return attrs


class OutcomeClass(Shape):
    renamed = {"name": "class"}

    name = Text()
    min = Number(required=False, help_text="Inclusive. The lowest class may leave it out.")


@extend_schema_field({"oneOf": [{"type": "integer", "minimum": 1}, {"enum": ["all"]}]})
class DaysOrAll(Whole):
    default_error_messages = {"invalid": 'Give a whole number of days, or "all".'}

    def run_validation(self, data: Any = empty) -> Any:
        return data if data == "all" else super().run_validation(data)

    def to_representation(self, value: Any) -> Any:
        return value


class WindowRule(Shape):
    event_types = Distinct(child=Text(), required=False, min_length=1, max_length=200)
    horizon_days = Whole(min_value=1, max_value=MOST_DAYS)
    aggregate = serializers.ChoiceField(AGGREGATES)
    value_column = Text(required=False, help_text="For `sum`.")
    classes = serializers.ListField(
        child=OutcomeClass(), required=False, min_length=2, max_length=50
    )
    anchors = Anchors()
    active_days = DaysOrAll(
        min_value=1,
        max_value=MOST_DAYS,
        required=False,
        help_text="A target needs an event in this many days before it. The rest are masked.",
    )

    def validate_classes(self, classes: list[dict[str, Any]]) -> list[dict[str, Any]]:
        mins = {each.get("min", -math.inf) for each in classes}
        if not len(mins) == len({each["class"] for each in classes}) == len(classes):
            raise serializers.ValidationError("Each class needs its own name and its own `min`.")
        if min(mins) > 0:
            raise serializers.ValidationError("Add a class for doing nothing, with a `min` of 0.")
        return classes


class EventWindow(WindowRule):
    kind = Only("event_window")
    source_id = Text()


class NewLabel(Shape):
    name = Text()
    entity_type = EntityType()
    task = serializers.ChoiceField(Label.Task.values)
    source = one_of(  # type: ignore[assignment]
        "LabelSource",
        "kind",
        {"label_table": LabelTable, "event_window": EventWindow},
        source="definition",
    )
    positive_value = CellValue(required=False, help_text="Any other value is then negative.")
    maturation_days = Whole(
        min_value=0, max_value=MOST_DAYS, default=0, help_text="How long until an outcome is known."
    )


class LabelSerializer(Resource, NewLabel):
    label_id = Text(source="id")
