"""Tags and filters that every page may use."""

import re
from collections import defaultdict
from datetime import datetime
from itertools import groupby
from typing import Any

import msgspec
from django import template
from django.template.base import FilterExpression, Parser, Token
from django.urls import NoReverseMatch
from django.utils.html import escape, format_html, format_html_join
from django.utils.safestring import SafeString, mark_safe

from tessera_core.pages.routes import record_url

register = template.Library()
register.filter("url", record_url)

_UNDER_WAY = {"pending", "building", "running", "syncing"}
_DONE = {"ready", "succeeded", "synced", "completed"}
# One line for each term that a reader may not know. `{% terms "margin" %}` shows it in place.
TERMS = {
    "95% interval": "How far a figure could move with another sample of the same size.",
    "paired difference": "One side minus the other, both measured on the very same cases.",
    "margin": "How large a difference must be to matter, declared before the data was seen.",
    "reference": "What the model is held against: a score in use today, or a reference check.",
    "target": "One entity at one moment, with the outcome that followed.",
    "positive": "An entity for which the outcome happened.",
    "coverage": "The share of the test targets for which a file has a score dated early enough.",
    "score age": "How long before its target a score was computed. The median is the middle one.",
    "band": "A range of scores that is acted on alike, such as high, medium or low.",
    "train split": "The targets that models may learn from. None of them is graded.",
    "fingerprint": "A SHA-256 hash. Two things with the same one have the same content.",
    "resamples": "How many times the entities are drawn again at random to find an interval.",
    "seed": "The number that fixes the resampling, so that a report comes out the same again.",
}


@register.filter
def link(record: Any, text: str = "") -> SafeString:
    """To a record's page, given the record or its id. Some kinds have no page."""
    record_id = getattr(record, "id", record)
    name = text or getattr(record, "name", None) or record_id
    try:
        return format_html('<a href="{}">{}</a>', record_url(record_id), name)
    except NoReverseMatch:
        return escape(name)


@register.filter
def links(records: Any) -> SafeString:
    return format_html_join(", ", "{}", ([link(record)] for record in records)) or escape("None")


@register.filter
def status(name: str) -> SafeString:
    tone = "busy" if name in _UNDER_WAY else "pass" if name in _DONE else name
    return format_html('<span class="badge {}">{}</span>', tone, words(name))


@register.filter
def words(name: str) -> str:
    spaced = str(name).replace("_", " ")
    return spaced[:1].upper() + spaced[1:]


@register.filter
def when(moment: datetime | str | None) -> SafeString | str:
    if not moment:
        return ""
    moment = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
    shown = moment.isoformat(" ", "minutes")[:16]
    return format_html('<time datetime="{}" title="UTC">{}</time>', moment.isoformat(), shown)


@register.filter
def prose(message: str) -> SafeString:
    """A message with its `names` set as code."""
    return mark_safe(re.sub("`([^`]+)`", r"<code>\1</code>", escape(str(message))))


@register.filter
def spelled(value: Any) -> str:
    """A JSON value as a person would write it."""
    if isinstance(value, dict):
        return ", ".join(f"{name} = {spelled(each)}" for name, each in value.items())
    if isinstance(value, list):
        return ("; " if value and isinstance(value[0], dict) else ", ").join(map(spelled, value))
    return str(value).replace(".000000Z", "Z")


@register.filter
def entries(mapping: dict[str, Any] | None) -> Any:
    """For a mapping keyed by users, where `.items` could find a key of that name."""
    return dict.items(mapping or {})


@register.filter
def at(holder: Any, key: str) -> Any:
    return holder[key]


@register.filter
def option_name(path: str) -> str:
    """Remedies name an option as the API does, so its field shows that name too."""
    return path.partition("options.")[2]


@register.filter
def alike(violations: list[Any]) -> list[dict[str, Any]]:
    """Violations that differ only in their rows, as one."""
    rows: dict[tuple[Any, ...], list[int]] = defaultdict(list)
    for each in msgspec.to_builtins(violations):
        kind = tuple((name, value) for name, value in each.items() if name != "row")
        rows[kind] += filter(None, [each.get("row")])
    return [dict(kind, rows=_ranges(numbers)) for kind, numbers in rows.items()]


def _ranges(numbers: list[int]) -> str:
    runs = groupby(enumerate(numbers), key=lambda pair: pair[1] - pair[0])
    ends = ((run[0][1], run[-1][1]) for run in (list(pairs) for _, pairs in runs))
    return ", ".join(f"{first}–{last}" if last > first else str(first) for first, last in ends)


@register.tag
def on_opening(parser: Parser, token: Token) -> template.Node:
    """For the long contents of a `details`: they are fetched when it opens. An export has all."""
    _, name = token.split_contents()
    contents = parser.parse(["endon_opening"])
    parser.delete_first_token()
    return _OnOpening(parser.compile_filter(name), contents)


class _OnOpening(template.Node):
    def __init__(self, name: FilterExpression, nodelist: template.NodeList) -> None:
        self.name, self.nodelist = name, nodelist

    def render(self, context: template.Context) -> str:
        name, request = self.name.resolve(context), context.get("request")
        if request is None or request.GET.get("open") == name:
            return format_html('<div id="{}">{}</div>', name, self.nodelist.render(context))
        return format_html(
            '<a href="?open={0}#{0}" hx-get="?open={0}" hx-select="#{0}" hx-swap="outerHTML" '
            'hx-trigger="toggle from:closest details once">Load them</a>',
            name,
        )


@register.simple_tag
def terms(*names: str) -> SafeString:
    """Explains each term in one line."""
    rows = format_html_join(
        "", "<div><dt>{}</dt> <dd>{}</dd></div>", ((words(name), TERMS[name]) for name in names)
    )
    return format_html('<dl class="terms">{}</dl>', rows)
