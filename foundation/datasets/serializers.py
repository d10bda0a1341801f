import math
from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from foundation.datasets.models import Dataset, Label, Source
from foundation.uploads.api import upload_url
from foundation.uploads.models import Upload
from foundation.web.fields import Distinct, EntityType, Instant, Number, Only, Seed, Text, Whole
from foundation.web.serializers import (
    BackgroundResource,
    DownloadQuery,
    Resource,
    Shape,
    TimeOptions,
    one_of,
)

MOST_LABELS = 50
MOST_DAYS = 36_500
MOST_FEATURES = 500
AGGREGATES = ["any", "none", "count", "sum"]


class NewUpload(Shape):
    file_name = Text(max_length=255)
    format = serializers.ChoiceField(Upload.Format.values)
    source_id = Text(required=False, help_text="Leave it out for scores and for test ids.")
    for_source = serializers.BooleanField(
        source="is_for_source",
        required=False,
        help_text="Gives outcomes or events a source's size limit before there is a source.",
    )


class UploadCompletion(Shape):
    source_id = Text(required=False, help_text="For an upload that was created without one.")


class UploadSerializer(BackgroundResource, NewUpload):
    upload_id = Text(source="id")
    status = serializers.ChoiceField(
        [*Upload.Status.values, Upload.EXPIRED], source="current_status"
    )
    expires_at = Instant()
    size_bytes = serializers.IntegerField(required=False)
    fingerprint = Text(required=False)
    row_count = serializers.IntegerField(source="synced.row_count", required=False)
    rows_without_entity = serializers.IntegerField(
        source="synced.rows_without_entity", required=False
    )
    rows_left_out = serializers.IntegerField(source="synced.rows_left_out", required=False)
    first_event_at = Instant(source="synced.first_event_at", required=False)
    last_event_at = Instant(source="synced.last_event_at", required=False)
    upload_url = serializers.URLField(required=False, help_text="Only in the answer to creating.")

    def to_representation(self, instance: Upload) -> dict[str, Any]:
        fields = super().to_representation(instance)
        # The address lets anyone write, so a viewer must not be able to look it up.
        request = self.context.get("request")
        if request and request.method == "POST" and instance.is_open:
            fields["upload_url"] = upload_url(request, instance)
        return fields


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
        ["=", "!=", "<", "<=", ">", ">=", "in", "not_in", "is_empty", "not_empty"]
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
        if comparison[0] in "<>" and isinstance(value, str | bool):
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
    values = Distinct(child=Text(), required=False, max_length=8, help_text="Numeric columns.")


class SourceOptions(TimeOptions):
    where = Conditions(
        child=Condition(), required=False, max_length=20, help_text="What an event must satisfy."
    )


class NewSource(Shape):
    name = Text()
    entity_type = EntityType()
    kind = serializers.ChoiceField(Source.Kind.values)
    column_mapping = SourceMapping()
    options = SourceOptions(required=False)

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        mapping = attrs["column_mapping"]
        if attrs["kind"] == Source.Kind.EVENTS and "occurred_at" not in mapping:
            raise serializers.ValidationError("A source of events must map `occurred_at`.")
        if attrs["kind"] == Source.Kind.TABLE and (
            len(mapping) > 1 or "where" in attrs.get("options", {})
        ):
            raise serializers.ValidationError(
                "A table maps only `entity_id`, and has no `where`. Its labels name their columns."
            )
        return attrs


class SourceSerializer(Resource, NewSource):
    source_id = Text(source="id")


class LabelTable(Shape):
    unsupported = ("slice_columns",)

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


class WindowRule(Shape):
    event_types = Distinct(child=Text(), required=False, min_length=1, max_length=200)
    horizon_days = Whole(min_value=1, max_value=MOST_DAYS)
    aggregate = serializers.ChoiceField(AGGREGATES)
    value_column = Text(required=False, help_text="For `sum`.")
    classes = serializers.ListField(
        child=OutcomeClass(), required=False, min_length=2, max_length=50
    )
    anchors = Anchors()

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


class TimeRange(Shape):
    start = Instant(required=False)
    end = Instant(required=False)

    def validate(self, attrs: dict[str, str]) -> dict[str, str]:
        if "start" in attrs and "end" in attrs and attrs["start"] > attrs["end"]:
            raise serializers.ValidationError("`start` is after `end`.")
        return attrs


class Window(Shape):
    max_events_per_entity = Whole(min_value=1, max_value=1_000_000, required=False)
    time_range = TimeRange(required=False, help_text="Both ends are included.")


class HashSplit(Shape):
    method = Only("entity_hash")
    train = Number(min_value=0, max_value=1, default=0.0)
    val = Number(min_value=0, max_value=1, default=0.0)
    test = Number(min_value=0, max_value=1)
    seed = Seed()

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if not (attrs["test"] and math.isclose(attrs["train"] + attrs["val"] + attrs["test"], 1)):
            raise serializers.ValidationError(
                "`train`, `val` and `test` must add up to 1, with `test` above 0."
            )
        return attrs


class TemporalSplit(Shape):
    method = Only("temporal")
    test_from = Instant()


class ListedSplit(Shape):
    method = Only("listed")
    upload_id = Text()
    entity_id_column = Text()


class LabelCounts(Shape):
    label = Text()  # type: ignore[assignment]
    n_targets = serializers.DictField(child=serializers.IntegerField(), help_text="By split.")
    n_masked = serializers.DictField(child=serializers.IntegerField(), help_text="By reason.")
    n_listed_without_target = serializers.IntegerField(required=False)


class PinnedUpload(Shape):
    upload_id = Text()
    fingerprint = Text()


class Manifest(Shape):
    created_at = Instant()
    uploads = PinnedUpload(many=True)
    labels = LabelCounts(many=True)
    entity_count = serializers.IntegerField(help_text="Those with a target.")
    row_count = serializers.IntegerField(help_text="Distinct entities and target times.")
    event_count = serializers.IntegerField()


class NewDataset(Shape):
    entity_type = EntityType()
    labels = Distinct(child=Text(), source="label_ids", min_length=1, max_length=MOST_LABELS)
    window = Window(required=False)
    event_source_ids = Distinct(
        child=Text(), required=False, max_length=20, help_text="Default: all of the entity type's."
    )
    repeated_events = serializers.ChoiceField(
        ["once", "each"], required=False, help_text="How to count a row that is in several files."
    )
    split = one_of(
        "Split",
        "method",
        {"entity_hash": HashSplit, "temporal": TemporalSplit, "listed": ListedSplit},
    )


class DatasetSerializer(BackgroundResource, NewDataset):
    dataset_id = Text(source="id")
    status = serializers.ChoiceField(Dataset.Status.values)
    fingerprint = Text(required=False)
    manifest = Manifest(required=False)


class ExportQuery(DownloadQuery):
    split = serializers.ChoiceField(["train", "val", "test"], default="train")
