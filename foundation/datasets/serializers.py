import math
from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from foundation.datasets.models import Dataset, Label
from foundation.uploads.api import upload_url
from foundation.uploads.models import Upload
from foundation.web.fields import Distinct, EntityType, Instant, Number, Only, Seed, Text, Whole
from foundation.web.serializers import BackgroundResource, Resource, Shape, TimeOptions, one_of

MOST_LABELS = 50


class NewUpload(Shape):
    file_name = Text(max_length=255)
    format = serializers.ChoiceField(Upload.Format.values)
    source_id = Text(required=False, help_text="Leave it out for scores and for test ids.")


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
    upload_url = serializers.URLField(required=False, help_text="Only in the answer to creating.")

    def to_representation(self, instance: Upload) -> dict[str, Any]:
        fields = super().to_representation(instance)
        # The address lets anyone write, so a viewer must not be able to look it up.
        request = self.context.get("request")
        if request and request.method == "POST" and instance.is_open:
            fields["upload_url"] = upload_url(request, instance)
        return fields


class SourceMapping(Shape):
    unsupported = ("occurred_at", "event_type", "event_id", "values")

    entity_id = Text()


class SourceOptions(TimeOptions):
    unsupported = ("where",)


class NewSource(Shape):
    name = Text()
    entity_type = EntityType()
    kind = Only("table", unsupported="events")
    column_mapping = SourceMapping()
    options = SourceOptions(required=False)


class SourceSerializer(Resource, NewSource):
    source_id = Text(source="id")


class LabelTable(Shape):
    unsupported = (
        "feature_columns",
        "slice_columns",
        "event_types",
        "horizon_days",
        "aggregate",
        "anchors",
        "classes",
    )

    kind = Only("label_table", unsupported="event_window")
    source_id = Text()
    entity_id_column = Text()
    value_column = Text()
    observed_at_column = Text(help_text="The moment that the prediction is for.")


@extend_schema_field({"type": ["string", "number", "boolean"]})
class CellValue(serializers.Field[Any, Any, Any, Any]):
    def to_internal_value(self, data: Any) -> Any:
        return data if isinstance(data, int | float) else Text().run_validation(data)

    def to_representation(self, value: Any) -> Any:
        return value


class NewLabel(Shape):
    name = Text()
    entity_type = EntityType()
    task = serializers.ChoiceField(Label.Task.values)
    source = LabelTable(source="definition")  # type: ignore[assignment]
    positive_value = CellValue(required=False, help_text="Any other value is then negative.")
    maturation_days = Whole(
        min_value=0, max_value=36_500, default=0, help_text="How long until an outcome is known."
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


class NewDataset(Shape):
    unsupported = ("event_source_ids",)

    entity_type = EntityType()
    labels = Distinct(child=Text(), source="label_ids", min_length=1, max_length=MOST_LABELS)
    window = Window(required=False)
    split = one_of(
        "Split", "method", entity_hash=HashSplit, temporal=TemporalSplit, listed=ListedSplit
    )


class DatasetSerializer(BackgroundResource, NewDataset):
    dataset_id = Text(source="id")
    status = serializers.ChoiceField(Dataset.Status.values)
    fingerprint = Text(required=False)
    manifest = Manifest(required=False)
