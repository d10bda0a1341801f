"""Form fields whose values are the JSON that the API takes. Each is optional unless it says so."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from django import forms
from django.db.models import QuerySet
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from tessera_core.canonical import rfc3339
from tessera_core.declarations import titled_fields
from tessera_core.tables.options import parse_time

Choices = Mapping[str, str] | Iterable[str]
MOST_RECORDS = 200


def text(label: str, about: str = "", *, example: str = "", **options: Any) -> forms.Field:
    widget = forms.TextInput({"placeholder": example, "autocomplete": "off"})
    return forms.CharField(**_field(label, about, {"widget": widget} | options))


def suggested(
    label: str, choices: Choices, about: str = "", *, example: str = "", **options: Any
) -> forms.Field:
    """Text, with choices that the browser offers."""
    return text(label, about, widget=_Suggesting(_pairs(choices), example), **options)


def whole(label: str, about: str = "", **options: Any) -> forms.Field:
    return forms.IntegerField(**_field(label, about, options))


def number(label: str, about: str = "", **options: Any) -> forms.Field:
    return forms.FloatField(**_field(label, about, options))


def switch(label: str, about: str = "", **options: Any) -> forms.Field:
    return forms.BooleanField(**_field(label, about, options))


def one_of(
    label: str, choices: Choices, about: str = "", *, blank: str | None = "None", **options: Any
) -> forms.Field:
    """With `blank` as None, one of the choices is always made."""
    pairs = [*([] if blank is None else [("", blank)]), *_pairs(choices)]
    return forms.ChoiceField(choices=pairs, **_field(label, about, options))


def some_of(label: str, choices: Choices, about: str = "", **options: Any) -> forms.Field:
    options |= {"widget": forms.CheckboxSelectMultiple}
    return forms.MultipleChoiceField(choices=_pairs(choices), **_field(label, about, options))


def moment(label: str, about: str = "", **options: Any) -> forms.Field:
    return _Moment(**_field(f"{label} (UTC)", about, options))


def lines(
    label: str, about: str = "", *, read: Callable[[list[str]], Any] = list, **options: Any
) -> forms.Field:
    """`read` makes the value of the lines that are not blank, or raises ValueError."""
    return _Lines(read, **_field(label, about, options))


def declared(declaration: type) -> dict[str, forms.Field]:
    """For each of its fields that has a title, by its path."""
    kinds: dict[type, Callable[..., forms.Field]] = {int: whole, float: number, str: text}
    return {
        path: kinds[each.type](each.field.title, each.field.about)
        for path, each in titled_fields(declaration)
    }


def newest(records: QuerySet[Any], *, including: str | list[str] = "") -> dict[str, str]:
    """The latest records as choices, and any that a link asked for even if old or archived."""
    return as_choices(latest(records, including=including))


def latest(records: QuerySet[Any], *, including: str | list[str] = "") -> list[Any]:
    ids = [including] if isinstance(including, str) else including
    asked_for = records.filter(id__in=ids) if including else ()
    offered = records.filter(archived_at=None, purged_at=None)
    return [*asked_for, *offered.order_by("-created_at")[:MOST_RECORDS]]


def as_choices(records: Iterable[Any]) -> dict[str, str]:
    """Names may repeat, so each is shown with its time."""
    return {each.id: f"{each.name} · {each.created_at:%Y-%m-%d %H:%M}" for each in records}


def _field(label: str, about: str, options: dict[str, Any]) -> dict[str, Any]:
    return {"label": label, "help_text": about, "required": False} | options


def _pairs(choices: Choices) -> list[tuple[str, str]]:
    return list(choices.items()) if isinstance(choices, Mapping) else [(c, c) for c in choices]


class _Suggesting(forms.TextInput):
    def __init__(self, choices: list[tuple[str, str]], example: str) -> None:
        super().__init__({"placeholder": example, "autocomplete": "off"})
        self._choices = choices

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        box = super().render(name, value, {**(attrs or {}), "list": f"{name}-choices"}, renderer)
        options = format_html_join("", '<option value="{}">{}</option>', self._choices)
        return format_html('{}<datalist id="{}-choices">{}</datalist>', box, name, options)


class _Moment(forms.CharField):
    widget = forms.DateTimeInput({"type": "datetime-local", "step": "any"}, "%Y-%m-%dT%H:%M:%S")

    def prepare_value(self, value: Any) -> Any:
        return value.removesuffix("Z").removesuffix(".000000") if isinstance(value, str) else value

    def clean(self, value: Any) -> str | None:
        typed = super().clean(value)
        try:
            return rfc3339(parse_time(typed)) if typed else None
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None


class _Lines(forms.CharField):
    widget = forms.Textarea({"rows": 3, "spellcheck": "false", "autocomplete": "off"})

    def __init__(self, read: Callable[[list[str]], Any], **options: Any) -> None:
        super().__init__(**options)
        self._read = read

    def prepare_value(self, value: Any) -> Any:
        if isinstance(value, dict):
            value = [f"{name} = {each}" for name, each in value.items()]
        return "\n".join(map(str, value)) if isinstance(value, list) else value

    def clean(self, value: Any) -> Any:
        given = [line.strip() for line in super().clean(value).split("\n") if line.strip()]
        try:
            return self._read(given) if given else None
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None


def named_words(given: list[str]) -> dict[str, str]:
    """Reads lines such as `many = p_many`."""
    words = {}
    for line in given:
        name, _, word = (part.strip() for part in line.rpartition("="))
        if not (name and word):
            raise ValueError(f"Write “{line}” as a name, an equals sign and a value.")
        if name in words:
            raise ValueError(f"“{name}” is there twice.")
        words[name] = word
    return words


def named_numbers(given: list[str]) -> dict[str, float]:
    """Reads lines such as `High = 0.9`."""
    return {name: forms.FloatField().clean(word) for name, word in named_words(given).items()}


def moments(given: list[str]) -> list[str]:
    """Reads a date or a time from each line. One with no offset is in UTC."""

    def read(line: str) -> str:
        try:
            return rfc3339(parse_time(line))
        except ValueError as error:
            raise ValueError(f"“{line}”: {error}") from None

    return list(map(read, given))
