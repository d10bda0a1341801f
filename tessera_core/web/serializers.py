import threading
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

from drf_spectacular.utils import PolymorphicProxySerializer, extend_schema_field
from rest_framework import serializers
from rest_framework.exceptions import ErrorDetail

from tessera_core.tables.options import (
    DECIMAL_MARKS,
    REPEATED_HOURS,
    check_time_format,
    check_timezone,
)
from tessera_core.web.fields import Instant, Text, checked

_this_thread = threading.local()


class Shape(serializers.Serializer[Any]):
    """A JSON object. Coming in, an unknown field is an error; going out, an empty one is cut."""

    # For fields whose names in JSON are Python's keywords.
    renamed: ClassVar[dict[str, str]] = {}

    @classmethod
    def present(cls, records: Iterable[Any], **context: Any) -> list[dict[str, Any]]:
        """Each thread keeps its serializers: building the fields takes longer than using them."""
        kept = vars(_this_thread).setdefault("shapes", {})
        if cls not in kept:
            kept[cls] = cls(context={})
        shape = kept[cls]
        shape.context.update(context)
        try:
            return [shape.to_representation(record) for record in records]
        finally:
            shape.context.clear()

    def get_fields(self) -> dict[str, Any]:
        return {self.renamed.get(name, name): field for name, field in super().get_fields().items()}

    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, Mapping):
            strays = {name: [self._stray()] for name in data if name not in self.fields}
            if strays:
                raise serializers.ValidationError(strays)
        return super().to_internal_value(data)

    def to_representation(self, instance: Any) -> dict[str, Any]:
        fields = super().to_representation(instance)
        return {name: value for name, value in fields.items() if value not in (None, "")}

    def _stray(self) -> ErrorDetail:
        known = ", ".join(self.fields) or "none"
        return ErrorDetail(f"Unknown field. The fields here are: {known}.", "unknown_field")


def one_of(
    name: str, tag: str, shapes: dict[str, type[Shape]], **options: Any
) -> serializers.DictField:
    """A field that holds one of several shapes, told apart by the value of their field `tag`."""

    @extend_schema_field(PolymorphicProxySerializer(name, {**shapes}, tag))
    class OneOf(serializers.DictField):
        def to_internal_value(self, data: Any) -> Any:
            chosen = shapes.get(str(data.get(tag))) if isinstance(data, Mapping) else None
            if chosen is None:
                raise serializers.ValidationError(f"`{tag}` must be one of: {', '.join(shapes)}.")
            return chosen().run_validation(data)

    return OneOf(**options)


class TimeOptions(Shape):
    timezone = Text(required=False, help_text="The IANA zone of times that name none.")
    time_format = Text(required=False, help_text="How times are spelled, if they do not show it.")
    repeated_hour = serializers.ChoiceField(
        REPEATED_HOURS,
        required=False,
        help_text="Which is meant, of a time that clocks show twice.",
    )
    decimal_mark = serializers.ChoiceField(
        DECIMAL_MARKS, required=False, help_text="Settles numbers such as 1,234 and 1.234."
    )

    def validate_timezone(self, name: str) -> str:
        checked(check_timezone, name)
        return name

    def validate_time_format(self, pattern: str) -> str:
        checked(check_time_format, pattern)
        return pattern


class Resource(Shape):
    project_id = Text(source="environment.project_id")
    environment = Text(source="environment.name")
    created_at = Instant()
    archived_at = Instant(required=False)
    purged_at = Instant(required=False, help_text="Of its stored files, or of a report's inputs.")


class Violation(Shape):
    row = serializers.IntegerField(required=False, help_text="From 1 at the first data row.")
    column = Text(required=False)
    entity = Text(required=False, help_text="A pseudonym, never the id in the file.")
    reason = Text(required=False)
    message = serializers.CharField(required=False)


class Remedy(Shape):
    need = Text(help_text="Remedies with the same `file` and `need` are alternatives.")
    words = serializers.CharField()
    settings = serializers.DictField(help_text="Column roles, options or fields. Null removes one.")
    is_example = serializers.BooleanField(help_text="Put your own value in place of this one.")
    file = Text(required=False)


class BackgroundResource(Resource):
    """Its job's progress while that runs, and why it failed if it did."""

    updated_at = Instant()
    progress = serializers.FloatField(required=False, min_value=0, max_value=1)
    reason = Text(source="failure.reason", required=False)
    message = serializers.CharField(source="failure.message", required=False)
    violations = Violation(source="failure.violations", many=True, required=False)
    violation_count = serializers.IntegerField(source="failure.violation_count", required=False)
    remedies = Remedy(source="failure.remedies", many=True, required=False)
    details = serializers.DictField(source="failure.details", required=False)


MEDIA_TYPES = {"csv": "text/csv; charset=utf-8", "parquet": "application/vnd.apache.parquet"}


class DownloadQuery(Shape):
    format = serializers.ChoiceField(list(MEDIA_TYPES), default="csv")
