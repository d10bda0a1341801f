"""An action is a page that asks first, and then calls a service."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

from django import forms
from django.contrib import admin, messages
from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME
from django.core.exceptions import ValidationError
from django.db import models
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.utils.html import format_html
from django.utils.safestring import SafeString

from tessera_core.console import values
from tessera_core.errors import Refusal
from tessera_core.projects.access import Actor
from tessera_core.projects.models import Environment, Project, Role

MOST_AT_ONCE = 500


@dataclass(frozen=True)
class AdminAction:
    run: Callable[..., models.Model | None]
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
) -> Callable[[Callable[..., models.Model | None]], AdminAction]:
    """For a method of a `RecordAdmin`, which gets who is acting, the record and the form's values.

    It may return a record to show next. `when` only hides the button: the service must refuse.
    Without `on_records` it gets no record, and its button is above the list.
    """
    return lambda run: AdminAction(run, title, explanation, form, when, on_records)


def admin_of(environment: Environment, by: str) -> Actor:
    return Actor(by, environment, Role.ADMIN)


def has_failed(record: Any) -> bool:
    return bool(record.status == "failed")


class NamedChoice(forms.ModelChoiceField):  # type: ignore[type-arg]
    def label_from_instance(self, obj: Any) -> str:
        return values.name_of(obj)


def project_choice() -> NamedChoice:
    return NamedChoice(Project.objects.order_by("name"))


def environment_choice() -> NamedChoice:
    return NamedChoice(
        Environment.objects.select_related("project").order_by("project__name", "name")
    )


def _perform(
    chosen: AdminAction,
    owner: Any,
    request: HttpRequest,
    records: Sequence[models.Model],
    form: forms.Form,
) -> list[models.Model | None]:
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


class ActingAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    # The unique field that stands for a record in addresses and forms.
    address_field: ClassVar[str] = "pk"

    def name_of(self, record: models.Model) -> str:
        return str(getattr(record, self.address_field))

    @cached_property
    def own_actions(self) -> dict[str, AdminAction]:
        members = (each for kind in reversed(type(self).__mro__) for each in vars(kind).values())
        return {each.name: each for each in members if isinstance(each, AdminAction)}

    def get_actions(self, request: HttpRequest) -> Any:
        def ask(_: Any, request: HttpRequest, selected: Any) -> HttpResponse:
            return self._act(request, request.POST["action"], self._ticked(request, selected))

        many = [each for each in self.own_actions.values() if each.is_for_many]
        return {each.name: (ask, each.name, each.title) for each in many}

    def action_checkbox(self, obj: models.Model) -> SafeString:
        return format_html(
            '<input type="checkbox" name="{}" value="{}" class="action-select" aria-label="{}">',
            ACTION_CHECKBOX_NAME,
            getattr(obj, self.address_field),
            f"Select {self.name_of(obj)}",
        )

    def _ticked(self, request: HttpRequest, selected: Any) -> list[str]:
        if request.POST.get("select_across") == "1":
            return list(selected.values_list(self.address_field, flat=True)[: MOST_AT_ONCE + 1])
        return request.POST.getlist(ACTION_CHECKBOX_NAME)

    def action_view(self, request: HttpRequest, name: str) -> HttpResponse:
        return self._act(request, name, request.POST.getlist("id") or request.GET.getlist("id"))

    def _act(self, request: HttpRequest, name: str, addresses: Sequence[Any]) -> HttpResponse:
        if name not in self.own_actions:
            raise Http404
        chosen, the_list = self.own_actions[name], values.page_url(self.model, "changelist")
        most = MOST_AT_ONCE if chosen.is_for_many else 1
        if len(addresses) > most:
            messages.error(request, f"Choose at most {most} at once.")
            return redirect(the_list)
        records = self._records(request, list(map(str, addresses))) if chosen.on_records else []
        form = chosen.form(request.POST if "confirmed" in request.POST else None)
        back = self._url_of(records[0]) if len(records) == 1 else the_list
        if form.is_valid():
            results = _perform(chosen, self, request, records, form)
            if results:
                count = f" for {len(results)} of {len(records)}" if len(records) > 1 else ""
                goes_on = getattr(results[0], "status", None) in ("running", "pending")
                state = "started" if goes_on else "done"
                messages.success(request, f"{chosen.title}: {state}{count}.")
            if not form.errors:
                return redirect(self._after(results, records) or the_list)
        return self._page(
            request,
            "admin/action.html",
            title=chosen.title,
            explanation=chosen.explanation,
            form=form,
            records=[(getattr(each, self.address_field), self.name_of(each)) for each in records],
            url=self._url_to(chosen),
            back=back,
        )

    def _after(self, results: list[Any], records: list[Any]) -> str | None:
        if len(records) > 1:
            return None
        if results and results[0] is not None:
            owner: Any = self.admin_site.get_model_admin(type(results[0]))
            return str(owner._url_of(results[0]))
        remains = records and self.model._default_manager.filter(pk=records[0].pk).exists()
        return self._url_of(records[0]) if remains else None

    def _url_of(self, record: models.Model) -> str:
        return values.url_of(self.model, getattr(record, self.address_field))

    def _url_to(self, chosen: AdminAction) -> str:
        return f"{values.page_url(self.model, 'changelist')}do/{chosen.name}/"

    def _buttons(self, actions: Sequence[AdminAction]) -> list[tuple[str, str]]:
        return [(each.title, self._url_to(each)) for each in actions]

    def _records(self, request: HttpRequest, addresses: Sequence[str]) -> list[Any]:
        try:
            chosen = self.get_queryset(request).filter(**{f"{self.address_field}__in": addresses})
            records = list(chosen) if "\0" not in "".join(addresses) else []
        except (ValueError, OverflowError, ValidationError):
            records = []
        if not records:
            raise Http404
        return records

    def _page(self, request: HttpRequest, template: str, **context: Any) -> HttpResponse:
        request.current_app = self.admin_site.name
        shared = self.admin_site.each_context(request) | {"opts": self.opts}
        return TemplateResponse(request, template, shared | context)
