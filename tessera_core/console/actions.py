"""An action is a page that asks first, and then calls a service."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from django import forms
from django.contrib import messages
from django.db.models import Model
from django.http import HttpRequest

from tessera_core.errors import Refusal
from tessera_core.projects.access import Actor
from tessera_core.projects.models import Environment, Role


@dataclass(frozen=True)
class Action:
    run: Callable[..., Model | None]
    title: str
    explanation: str
    form: type[forms.Form]
    when: Callable[[Any], bool]
    on_records: bool

    @property
    def name(self) -> str:
        return self.run.__name__

    @property
    def is_for_many(self) -> bool:
        return self.on_records and not self.form.base_fields


def action(
    title: str,
    explanation: str,
    *,
    form: type[forms.Form] = forms.Form,
    when: Callable[[Any], bool] = lambda record: True,
    on_records: bool = True,
) -> Callable[[Callable[..., Model | None]], Action]:
    """For a method of a `RecordAdmin`, which gets who is acting, the record and the form's values.

    It may return a record to show next. `when` only hides the button: the service must refuse.
    Without `on_records` it gets no record, and its button is above the list.
    """
    return lambda run: Action(run, title, explanation, form, when, on_records)


def admin_of(environment: Environment, by: str) -> Actor:
    return Actor(by, environment, Role.ADMIN)


def has_failed(record: Any) -> bool:
    return bool(record.status == "failed")


def perform(
    chosen: Action, owner: Any, request: HttpRequest, records: Sequence[Model], form: forms.Form
) -> list[Model | None]:
    """What each call that went through returned. One refusal does not undo the other calls."""
    by = f"{request.user.get_username()} (admin console)"
    results = []
    for subject in [(record,) for record in records] if chosen.on_records else [()]:
        try:
            results.append(chosen.run(owner, by, *subject, **form.cleaned_data))
        except Refusal as refusal:
            if form.fields:  # It may quote what was typed, which must stay out of the session.
                form.add_error(None, refusal.message)
            else:
                names = "".join(f"{owner.name_of(record)}: " for record in subject)
                messages.error(request, f"Refused for {names}{refusal.message}")
    return results
