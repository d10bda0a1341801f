import math
from typing import Any

from rest_framework import serializers

from tessera_core.datasets.doubts import Kind
from tessera_core.datasets.models import SPLITS, Dataset
from tessera_core.web.fields import (
    Distinct,
    EntityType,
    Instant,
    Keyed,
    Number,
    Only,
    Seed,
    Text,
    Whole,
)
from tessera_core.web.serializers import (
    BackgroundResource,
    DownloadQuery,
    Shape,
    one_of,
)

MOST_LABELS = 50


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
    n_deleted_targets = serializers.IntegerField(required=False, help_text="Removed by deletions.")
    n_deleted_entities = serializers.IntegerField(
        required=False, help_text="Whose events or outcomes deletions removed."
    )
    n_rows_corrected_since = serializers.IntegerField(
        required=False, help_text="Rows from before a target that a later export has changed."
    )


class RowsInDoubt(Shape):
    column = Text()
    kind = serializers.ChoiceField(list(Kind))
    n_rows = serializers.IntegerField()
    words = serializers.DictField(child=serializers.IntegerField(), help_text="Rows by status.")
    is_answered = serializers.BooleanField(help_text="The source or the label says they count.")


class SourceFindings(Shape):
    source_id = Text()
    name = Text()
    rows_in_doubt = RowsInDoubt(many=True, help_text="Counted, though they may be no purchases.")
    n_rows_corrected = serializers.IntegerField()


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
    event_sources = SourceFindings(many=True, required=False)


class FileOverlap(Shape):
    repeated_events = serializers.ChoiceField(
        ["once", "each"], required=False, help_text="How to count a row that is in several files."
    )
    exported_at = Keyed(
        child=Instant(), required=False, help_text="By a file's name, or by its upload's id."
    )


class NewDataset(FileOverlap):
    entity_type = EntityType()
    labels = Distinct(child=Text(), source="label_ids", min_length=1, max_length=MOST_LABELS)
    window = Window(required=False)
    event_source_ids = Distinct(
        child=Text(), required=False, max_length=20, help_text="Default: all of the entity type's."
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
    split = serializers.ChoiceField(SPLITS, default="train")
