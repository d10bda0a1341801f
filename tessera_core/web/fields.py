"""Serializer fields that take exactly the JSON type they document."""

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any

from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from tessera_core.canonical import rfc3339
from tessera_core.tables.options import parse_instant

# The largest whole number that JSON carries exactly.
LARGEST_SEED = 2**53 - 1
# PostgreSQL gives a large float back as a whole number, which must stay below that one.
LARGEST_NUMBER = 1e15


class Text(serializers.CharField):
    def __init__(self, *, max_length: int = 200, **options: Any) -> None:
        super().__init__(max_length=max_length, **options)

    def to_internal_value(self, data: Any) -> str:
        if not isinstance(data, str):
            self.fail("invalid")
        return super().to_internal_value(data)


class EntityType(serializers.SlugField):
    def __init__(self, **options: Any) -> None:
        super().__init__(max_length=64, help_text="Such as `customer`.", **options)


class Only(serializers.ChoiceField):
    def __init__(self, value: str | bool, **options: Any) -> None:
        super().__init__([value], **options)


class Whole(serializers.IntegerField):
    def to_internal_value(self, data: Any) -> int:
        if isinstance(data, str):
            self.fail("invalid")
        return super().to_internal_value(data)


class Seed(Whole):
    def __init__(self) -> None:
        super().__init__(min_value=0, max_value=LARGEST_SEED, default=0)


class Number(serializers.FloatField):
    def __init__(
        self,
        *,
        min_value: float = -LARGEST_NUMBER,
        max_value: float = LARGEST_NUMBER,
        **options: Any,
    ) -> None:
        super().__init__(min_value=min_value, max_value=max_value, **options)

    def to_internal_value(self, data: Any) -> float:
        if isinstance(data, str | bool):
            self.fail("invalid")
        return super().to_internal_value(data)


@extend_schema_field(OpenApiTypes.DATETIME)
class Instant(Text):
    """A time with a zone, held in its one canonical spelling."""

    def to_internal_value(self, data: Any) -> str:
        return rfc3339(checked(parse_instant, super().to_internal_value(data)))

    def to_representation(self, value: Any) -> str:
        return rfc3339(value) if isinstance(value, datetime) else str(value)


class Distinct(serializers.ListField):
    def to_internal_value(self, data: Any) -> list[Any]:
        items = super().to_internal_value(data)
        if len(set(items)) < len(items):
            raise serializers.ValidationError("Name each one only once.")
        return items


class Keyed(serializers.DictField):
    """An object whose keys are the user's text."""

    def to_internal_value(self, data: Any) -> dict[str, Any]:
        if isinstance(data, Mapping):
            for key in data:
                if Text().run_validation(key) != key:
                    raise serializers.ValidationError("A key may have no space around it.")
        return super().to_internal_value(data)


def checked(check: Callable[[Any], Any], value: Any, *, code: str = "invalid") -> Any:
    """Applies a rule from a package that knows nothing of DRF, and so raises ValueError."""
    try:
        return check(value)
    except ValueError as error:
        raise serializers.ValidationError(str(error), code=code) from None
