from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from tessera_core.datasets.models import Source
from tessera_core.web.fields import Distinct, EntityType, Number, Text
from tessera_core.web.serializers import (
    Resource,
    Shape,
    TimeOptions,
)

OF_NUMBERS = ("<", "<=", ">", ">=", "!<")
MOST_CONDITIONS = 50


@extend_schema_field({"type": ["string", "number", "boolean"]})
class CellValue(serializers.Field[Any, Any, Any, Any]):
    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, int | float) and not isinstance(data, bool):
            Number().run_validation(data)
        return data if isinstance(data, int | float) else Text().run_validation(data)

    def to_representation(self, value: Any) -> Any:
        return value


@extend_schema_field({"type": ["string", "number", "boolean", "array"]})
class CellValues(CellValue):
    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, list):
            return Distinct(child=CellValue(), min_length=1, max_length=200).run_validation(data)
        return super().to_internal_value(data)


class Condition(Shape):
    column = Text()
    comparison = serializers.ChoiceField(
        ["=", "!=", *OF_NUMBERS, "in", "not_in", "is_empty", "not_empty"]
    )
    value = CellValues(
        required=False, help_text="A list for `in` and `not_in`, and a number for `<` and the like."
    )

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        comparison, value = attrs["comparison"], attrs.get("value")
        if (value is None) != comparison.endswith("empty"):
            raise serializers.ValidationError("All but `is_empty` and `not_empty` take a `value`.")
        if any(
            str(each).lower() in ("null", "nan")
            for each in (value if isinstance(value, list) else [value])
        ):
            raise serializers.ValidationError("No cell equals that. Use `is_empty` or `not_empty`.")
        if isinstance(value, list) != comparison.endswith("in"):
            raise serializers.ValidationError("`in` and `not_in` take a list, and no other does.")
        if comparison in OF_NUMBERS and isinstance(value, str | bool):
            raise serializers.ValidationError(f"`{comparison}` takes a number.")
        return attrs


class Conditions(serializers.ListField):
    """One condition, or a list of them."""

    def to_internal_value(self, data: Any) -> list[Any]:
        return super().to_internal_value([data] if isinstance(data, dict) else data)


class SourceMapping(Shape):
    entity_id = Text()
    occurred_at = Text(required=False, help_text="For events, which need it.")
    event_type = Text(required=False)
    event_id = Text(required=False, help_text="Rows that share one are one event.")
    values = Distinct(
        child=Text(),
        required=False,
        max_length=8,
        help_text="Numeric columns, or `Quantity*Price`.",
    )


class SourceOptions(TimeOptions):
    where = Conditions(
        child=Condition(),
        required=False,
        max_length=MOST_CONDITIONS,
        help_text="What an event must satisfy.",
    )
    all_events = serializers.BooleanField(
        required=False, help_text="Every row that `where` keeps counts, even a failed one."
    )


class NewSource(Shape):
    name = Text()
    entity_type = EntityType()
    kind = serializers.ChoiceField(Source.Kind.values)
    column_mapping = SourceMapping()
    options = SourceOptions(required=False)

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        mapping, options = attrs["column_mapping"], attrs.get("options", {})
        if attrs["kind"] == Source.Kind.EVENTS and "occurred_at" not in mapping:
            raise serializers.ValidationError("A source of events must map `occurred_at`.")
        if attrs["kind"] == Source.Kind.TABLE and (
            len(mapping) > 1 or "where" in options or options.get("all_events")
        ):
            raise serializers.ValidationError(
                "A table maps only `entity_id`, and has no `where` or `all_events`. Its labels "
                "name their columns."
            )
        return attrs


class SourceSerializer(Resource, NewSource):
    source_id = Text(source="id")
