"""The pages by which an action is chosen, confirmed and reported."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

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
from tessera_core.console.actions import Action, perform

MOST_AT_ONCE = 500


class ActingAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    # The unique field that stands for a record in addresses and forms.
    address_field: ClassVar[str] = "pk"

    def name_of(self, record: models.Model) -> str:
        return str(getattr(record, self.address_field))

    @cached_property
    def own_actions(self) -> dict[str, Action]:
        members = (each for kind in reversed(type(self).__mro__) for each in vars(kind).values())
        return {each.name: each for each in members if isinstance(each, Action)}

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
            results = perform(chosen, self, request, records, form)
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

    def _url_to(self, chosen: Action) -> str:
        return f"{values.page_url(self.model, 'changelist')}do/{chosen.name}/"

    def _buttons(self, actions: Sequence[Action]) -> list[tuple[str, str]]:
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
