"""Serializer fields that take exactly the JSON type they document."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import msgspec
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from tessera_core.canonical import rfc3339
from tessera_core.declarations import LARGEST_NUMBER, Validator
from tessera_core.errors import InvalidArgument
from tessera_core.tables.options import parse_instant

AnyField = serializers.Field[Any, Any, Any, Any]


class _Validated(AnyField):
    def __init__(self, *, validator: Validator | None = None, **options: Any) -> None:
        super().__init__(**options)
        self._validator = validator

    def run_validators(self, value: Any) -> None:
        super().run_validators(value)
        if self._validator:
            checked(self._validator, value)


class Text(serializers.CharField, _Validated):
    def __init__(self, *, max_length: int = 200, **options: Any) -> None:
        super().__init__(max_length=max_length, **options)

    def to_internal_value(self, data: Any) -> str:
        if not isinstance(data, str):
            self.fail("invalid")
        return super().to_internal_value(data)


@extend_schema_field(OpenApiTypes.DATETIME)
class DateTime(Text):
    """A time with a zone, held in its one canonical spelling."""

    def to_internal_value(self, data: Any) -> str:
        return rfc3339(checked(parse_instant, super().to_internal_value(data)))

    def to_representation(self, value: Any) -> str:
        return rfc3339(value) if isinstance(value, datetime) else str(value)


class Whole(serializers.IntegerField):
    def to_internal_value(self, data: Any) -> int:
        if isinstance(data, str):
            self.fail("invalid")
        return super().to_internal_value(data)


class Number(serializers.FloatField, _Validated):
    def __init__(self, **options: Any) -> None:
        options = {"min_value": -LARGEST_NUMBER, "max_value": LARGEST_NUMBER} | options
        super().__init__(**options)

    def to_internal_value(self, data: Any) -> float:
        if isinstance(data, str | bool):
            self.fail("invalid")
        return super().to_internal_value(data)


class Items(serializers.ListField, _Validated):
    def __init__(self, *, may_repeat: bool, may_be_single: bool, **options: Any) -> None:
        super().__init__(**options)
        self._may_repeat, self._may_be_single = may_repeat, may_be_single

    def to_internal_value(self, data: Any) -> list[Any]:
        is_single = self._may_be_single and isinstance(data, dict)
        items = super().to_internal_value([data] if is_single else data)
        if not self._may_repeat and len(set(items)) < len(items):
            raise serializers.ValidationError("Name each one only once.")
        return items


class Keyed(serializers.DictField, _Validated):
    """An object whose keys are the user's text."""

    def __init__(self, *, key: AnyField, max_length: int | None = None, **options: Any) -> None:
        super().__init__(**options)
        self._key, self._most = key, max_length

    def to_internal_value(self, data: Any) -> dict[str, Any]:
        if isinstance(data, Mapping):
            if self._most and len(data) > self._most:
                raise serializers.ValidationError(f"Give at most {self._most} {self.field_name}.")
            if any(self._key.run_validation(key) != key for key in data):
                raise serializers.ValidationError("A key may have no space around it.")
        return super().to_internal_value(data)


class AnyOf(AnyField):
    """A value goes to the member of its JSON type, or else to the first, which refuses it."""

    def __init__(self, members: Mapping[Any, AnyField], *, tag: str = "", **options: Any) -> None:
        """Members are by type, or by the very word. With a `tag`, objects go by that field."""
        super().__init__(**options)
        self.members, self.tag = members, tag

    def to_internal_value(self, data: Any) -> Any:
        if self.tag:
            chosen = self.members.get(str(data.get(self.tag))) if isinstance(data, dict) else None
            if chosen is None:
                known = ", ".join(self.members)
                raise serializers.ValidationError(f"`{self.tag}` must be one of: {known}.")
            return chosen.run_validation(data)
        key = data if isinstance(data, str) and data in self.members else type(data)
        return self.members.get(key, next(iter(self.members.values()))).run_validation(data)

    def to_representation(self, value: Any) -> Any:
        return value


def json_field(schema: dict[str, Any], **options: Any) -> AnyField:
    """For a value that has a JSON Schema of its own, such as a part of a report."""

    @extend_schema_field(schema)
    class Described(serializers.JSONField):
        def to_representation(self, value: Any) -> Any:
            return msgspec.to_builtins(value)

    return Described(**options)


def checked(validator: Validator, value: Any) -> Any:
    """Applies a rule from a module that knows nothing of DRF."""
    try:
        return validator(value)
    except InvalidArgument as refusal:
        raise serializers.ValidationError(refusal.message, code=refusal.reason) from None
    except ValueError as error:
        raise serializers.ValidationError(str(error)) from None
