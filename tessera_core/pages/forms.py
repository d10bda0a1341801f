"""Forms that fill in an API body, so that pages and the API validate alike.

A field is named by its path in that body: `options.timezone`, or `comparators.0.name`.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from django import forms
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import redirect
from django.urls import reverse
from rest_framework.exceptions import ValidationError

from tessera_core.errors import Refusal
from tessera_core.pages.base import Page
from tessera_core.pages.routes import record_url
from tessera_core.projects.models import Role
from tessera_core.web.envelope import field_faults
from tessera_core.web.serializers import validated

_NOT_GIVEN: tuple[Any, ...] = (None, "", [], {})


@dataclass
class Section:
    title: str
    fields: Mapping[str, forms.Field]
    about: str = ""
    folded: Mapping[str, forms.Field] = field(default_factory=dict)  # Under "More options".
    template: str = ""  # Shown above the fields, with these `facts`.
    facts: Any = None
    placed: Mapping[str, forms.Field] = field(default_factory=dict)  # The template shows these.


class SectionedForm(forms.Form):
    def __init__(self, sections: Sequence[Section], **options: Any) -> None:
        super().__init__(label_suffix="", **options)
        self._sections = sections
        for section in sections:
            self.fields |= {**section.placed, **section.fields, **section.folded}
        for name, each in self.fields.items():
            if isinstance(each, forms.ChoiceField):
                _show_unavailable(each, self[name].value())

    def clean(self) -> None:
        """A page that has changed since it was shown must not lose what was typed into it."""
        for name in self.data:
            if "." in name and name not in self.fields and self.data.get(name):
                self.add_error(None, f"This form has no place for `{name[:80]}`.")

    def laid_out(self) -> Iterator[dict[str, Any]]:
        for section in self._sections:
            folded = [self[name] for name in section.folded]
            yield {
                "section": section,
                "fields": [self[name] for name in section.fields],
                "folded": folded,
                "is_open": any(
                    each.errors or each.value() not in (*_NOT_GIVEN, False, each.field.initial)
                    for each in [*folded, *(self[name] for name in section.placed)]
                ),
            }

    def refuse(self, path: str, message: str) -> None:
        """Shows the message at the field that the path is in, or else above the form."""
        path = path.replace("[", ".").replace("]", "")
        name = next((each for each in self.fields if f"{path}.".startswith(f"{each}.")), None)
        self.add_error(name, message if name or not path else f"`{path}`: {message}")


def _show_unavailable(field: forms.ChoiceField, value: Any) -> None:
    """A browser would pick another choice in silence. Shown as chosen, the value is refused."""
    asked = value if isinstance(value, list | tuple) else [value]
    absent = [str(each) for each in asked if each not in _NOT_GIVEN and not field.valid_value(each)]
    if absent:
        shown = [(each, f"{each} (not available)") for each in absent]
        field.widget.choices = [*shown, *field.widget.choices]
        field.error_messages["invalid_choice"] = "“%(value)s” is not available here. Choose again."


class FormPage(Page):
    template = "kit/form.html"
    role = Role.ANALYST
    title: ClassVar[str]
    about: ClassVar[str] = ""
    button: ClassVar[str]
    declaration: ClassVar[type | None] = None  # of the API's request

    def sections(self) -> Sequence[Section]:
        raise NotImplementedError

    def initial(self) -> dict[str, Any]:
        return {}

    def body(self, values: dict[str, Any]) -> dict[str, Any]:
        """The place to turn fields that the API lacks into ones that it has."""
        return dict(nested(values))

    def submit(self, **fields: Any) -> Any:
        """Calls the service. Returns the record to show next, or a response."""
        raise NotImplementedError

    def get(self, request: HttpRequest) -> HttpResponseBase:
        return self.render(form=SectionedForm(self.sections(), initial=self.initial()))

    def post(self, request: HttpRequest) -> HttpResponseBase:
        form = SectionedForm(self.sections(), data=request.POST, files=request.FILES)
        if form.is_valid():
            try:
                body, declared = self.body(dict(form.cleaned_data)), self.declaration
                done = self.submit(**(validated(declared, body) if declared else body))
                return done if isinstance(done, HttpResponseBase) else redirect(record_url(done.id))
            except ValidationError as error:
                for fault in field_faults(error):
                    form.refuse(fault["field"], fault["message"])
            except Refusal as refusal:
                form.refuse(refusal.facts.get("field", ""), refusal.message)
        return self.render(form=form)


class FirstStep(FormPage):
    """Settles on one record, then goes on with the same query to a form about that record."""

    button = "Continue"
    leads_to: ClassVar[str]

    def chosen(self, **values: Any) -> str:
        return str(values["id"])

    def submit(self, **values: Any) -> Any:
        return redirect(
            reverse(self.leads_to, args=[self.chosen(**values)], query=self.request.GET)
        )


def grid(
    title: str,
    about: str,
    columns: Sequence[str],
    rows: Sequence[tuple[str, str, Mapping[str, forms.Field]]],
    *,
    unfolds_by: str = "",
) -> Section:
    """Fields in a table. Each row has a heading, a note and its fields."""
    placed = {name: each for _, _, cells in rows for name, each in cells.items()}
    for each in placed.values():
        each.widget.attrs["aria-label"] = each.label
    facts = {"columns": columns, "rows": rows, "unfolds_by": unfolds_by}
    return Section(title, {}, about, template="kit/grid.html", facts=facts, placed=placed)


def nested(values: Mapping[str, Any]) -> Any:
    """`{"a.0.b": 1}` as `{"a": [{"b": 1}]}`, less whatever was left empty."""
    tree: dict[str, Any] = {}
    branches: dict[str, dict[str, Any]] = defaultdict(dict)
    for path, value in values.items():
        name, dot, rest = path.partition(".")
        if value not in _NOT_GIVEN:
            (branches[name] if dot else tree)[rest or name] = value
    tree |= {name: nested(branch) for name, branch in branches.items()}
    return list(tree.values()) if tree and all(map(str.isdecimal, tree)) else tree


def flattened(body: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """The reverse of `nested`, with every branch also under its own path."""
    values = {}
    for name, value in body.items():
        values[f"{prefix}{name}"] = value
        if isinstance(value, list):
            value = {str(place): each for place, each in enumerate(value)}
        if isinstance(value, dict):
            values |= flattened(value, f"{prefix}{name}.")
    return values
