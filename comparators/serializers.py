from typing import Any

from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from comparators.models import LAST_TARGET, ScoreFile
from tessera_core.datasets.serializers.sources import CellValue
from tessera_core.web.fields import EntityType, Instant, Keyed, Number, Only, Text, Whole
from tessera_core.web.serializers import BackgroundResource, Shape, TimeOptions

MOST_GRACE_HOURS = 240


@extend_schema_field(OpenApiTypes.STR)
class AsOfUntil(Instant):
    def to_internal_value(self, data: Any) -> str:
        return LAST_TARGET if data == LAST_TARGET else super().to_internal_value(data)


class ScoreOptions(TimeOptions):
    as_of_value = Instant(required=False, help_text="When a file with no time column was scored.")
    as_of_until = AsOfUntil(
        required=False,
        help_text="Sets aside rows after this time, or with `last_target` after each entity's own.",
    )
    as_of_grace_hours = Whole(
        min_value=0,
        max_value=MOST_GRACE_HOURS,
        required=False,
        help_text="A row dated this long after a target still serves it. 0 says that none should.",
    )
    confidence_in = Text(
        required=False, help_text="The column of the predicted class that the score is sure of."
    )
    positive_value = CellValue(required=False, help_text="The positive class in `confidence_in`.")
    score_map = Keyed(
        child=Number(), required=False, allow_empty=False, help_text="The score for each word."
    )
    score_transform = serializers.ChoiceField(["complement", "negate", "none"], required=False)
    missing_scores = Only("uncovered", required=False)

    def validate_score_map(self, words: dict[str, float]) -> dict[str, float]:
        if len({word.casefold() for word in words}) < len(words):
            raise serializers.ValidationError("Two of these words differ only in case.")
        return words

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if "positive_value" in attrs and "confidence_in" not in attrs:
            raise serializers.ValidationError("`positive_value` is a class of `confidence_in`.")
        return attrs


class ComparatorMapping(Shape):
    entity_id = Text()
    as_of = Text(required=False, help_text="When the score was computed.")
    score = Text(help_text="Higher means more likely positive.")


class NewComparator(Shape):
    name = Text()
    upload_id = Text()
    column_mapping = ComparatorMapping()
    options = ScoreOptions(required=False)
    entity_type = EntityType(required=False)


class ValidatedScores(BackgroundResource):
    status = serializers.ChoiceField(ScoreFile.Status.values)
    fingerprint = Text(required=False)
    row_count = serializers.IntegerField(required=False, help_text="Repeated rows count once.")
    entity_count = serializers.IntegerField(required=False)
    as_of_min = Instant(required=False)
    as_of_max = Instant(required=False)


class ComparatorSerializer(ValidatedScores, NewComparator):
    comparator_id = Text(source="id")
