"""Serializers: those of requests are made from their declarations."""

from collections.abc import Mapping
from functools import cache
from types import UnionType
from typing import Any, ClassVar, Literal, Union, get_args, is_typeddict

from rest_framework import serializers
from rest_framework.exceptions import ErrorDetail

from tessera_core.declarations import VALIDATORS, Declared, fields_of
from tessera_core.web.fields import (
    AnyField,
    AnyOf,
    DateTime,
    Items,
    Keyed,
    Number,
    Text,
    Whole,
    checked,
    json_field,
)

_TEXTS: dict[str | None, type[serializers.CharField]] = {
    None: Text,
    "date-time": DateTime,
    "slug": serializers.SlugField,
}


class Shape(serializers.Serializer[Any]):
    """A JSON object. Coming in, an unknown field is an error; going out, an empty one is cut."""

    # It has these fields too, where its own do not replace them.
    declaration: ClassVar[Any] = None

    def get_fields(self) -> dict[str, Any]:
        fields = {}
        for name, each in fields_of(self.declaration).items() if self.declaration else ():
            source = {"source": name} if each.field.sent_as else {}
            is_required = name in self.declaration.__required_keys__ and each.field.default is None
            fields[each.field.sent_as or name] = _field(each, required=is_required, **source)
        return fields | super().get_fields()

    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, Mapping):
            strays = {name: [self._stray()] for name in data if name not in self.fields}
            if strays:
                raise serializers.ValidationError(strays)
        return super().to_internal_value(data)

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        for validator in VALIDATORS.get(self.declaration, ()):
            checked(validator, attrs)
        return attrs

    def to_representation(self, instance: Any) -> dict[str, Any]:
        fields = super().to_representation(instance)
        return {name: value for name, value in fields.items() if value not in (None, "")}

    def _stray(self) -> ErrorDetail:
        known = ", ".join(self.fields) or "none"
        return ErrorDetail(f"Unknown field. The fields here are: {known}.", "unknown_field")


@cache
def shape_of(declaration: type) -> type[Shape]:
    if not is_typeddict(declaration):
        return declaration
    attributes = {"declaration": declaration, "__doc__": declaration.__doc__}
    return type(declaration.__name__, (Shape,), attributes)


@cache
def serializer_of(declaration: type) -> Shape:
    """One serves every request, since it is never given any data to hold."""
    return shape_of(declaration)()


def validated(declaration: type, data: Any) -> Any:
    """The fields of a request or a query, with their defaults. Raises ValidationError."""
    return serializer_of(declaration).run_validation(data)


def _field(declared: Declared, **options: Any) -> AnyField:
    kind, said = declared.origin, declared.field
    bounded = "value" if kind in (int, float) else "length"
    given = {
        "help_text": said.about,
        "default": said.default,
        "validator": said.validator,
        "error_messages": said.invalid and {"invalid": said.invalid},
        f"min_{bounded}": said.least,
        f"max_{bounded}": said.most,
    }
    options |= {name: value for name, value in given.items() if value is not None}
    if is_typeddict(declared.type):
        return shape_of(declared.type)(**options)
    if kind is Literal:
        return serializers.ChoiceField(get_args(declared.type), **options)
    if kind in (Union, UnionType):
        return _any_of(declared.parts, **options)
    if kind is list:
        [item] = declared.parts
        may_repeat, may_be_single = said.may_repeat or item.origin is dict, said.may_be_single
        return Items(
            child=_field(item), may_repeat=may_repeat, may_be_single=bool(may_be_single), **options
        )
    if kind is dict:
        key, value = map(_field, declared.parts)
        return Keyed(key=key, child=value, allow_empty=not options.pop("min_length", 0), **options)
    if kind is str:
        return _TEXTS[said.format](allow_blank=options.pop("min_length", 1) == 0, **options)
    if said.schema:
        return json_field(said.schema, **options)
    field: AnyField = {int: Whole, float: Number, bool: serializers.BooleanField}[kind](**options)
    return field


def _any_of(members: list[Declared], **options: Any) -> AnyOf:
    """Declarations are told apart by the first field of the first, which is one word in each."""
    if not all(is_typeddict(each.type) for each in members):
        keys = [
            get_args(each.type)[0] if each.origin is Literal else each.origin for each in members
        ]
        return AnyOf(dict(zip(keys, map(_field, members), strict=True)), **options)
    tag = next(iter(fields_of(members[0].type)))
    by_word = {get_args(fields_of(each.type)[tag].type)[0]: _field(each) for each in members}
    return AnyOf(by_word, tag=tag, **options)


class Resource(Shape):
    project_id = Text(source="environment.project_id")
    environment = Text(source="environment.name")
    created_at = DateTime()
    archived_at = DateTime(required=False)
    purged_at = DateTime(required=False, help_text="Of its stored files, or of a report's inputs.")


class ViolationSerializer(Shape):
    row = serializers.IntegerField(required=False, help_text="From 1 at the first data row.")
    column = Text(required=False)
    entity = Text(required=False, help_text="A pseudonym, never the id in the file.")
    reason = Text(required=False)
    message = serializers.CharField(required=False)


class RemedySerializer(Shape):
    need = Text(help_text="Remedies with the same `file` and `need` are alternatives.")
    words = serializers.CharField()
    settings = serializers.DictField(help_text="Column roles, options or fields. Null removes one.")
    is_example = serializers.BooleanField(help_text="Put your own value in place of this one.")
    file = Text(required=False)


class BackgroundResource(Resource):
    """Its job's progress while that runs, and why it failed if it did."""

    updated_at = DateTime()
    progress = serializers.FloatField(required=False, min_value=0, max_value=1)
    reason = Text(source="failure.reason", required=False)
    message = serializers.CharField(source="failure.message", required=False)
    violations = ViolationSerializer(source="failure.violations", many=True, required=False)
    violation_count = serializers.IntegerField(source="failure.violation_count", required=False)
    remedies = RemedySerializer(source="failure.remedies", many=True, required=False)
    details = serializers.DictField(source="failure.details", required=False)


MEDIA_TYPES = {"csv": "text/csv; charset=utf-8", "parquet": "application/vnd.apache.parquet"}


class DownloadQuery(Shape):
    format = serializers.ChoiceField(list(MEDIA_TYPES), default="csv")
