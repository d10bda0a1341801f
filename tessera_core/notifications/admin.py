from typing import Any

from django import forms
from django.contrib import admin

from tessera_core.console import RecordAdmin, action, admin_of
from tessera_core.console.actions import environment_choice
from tessera_core.notifications import services
from tessera_core.notifications.models import Notification, Webhook
from tessera_core.notifications.pages import webhook_fields
from tessera_core.pages import fields
from tessera_core.projects.models import Environment


class NewAddress(forms.Form):
    environment = environment_choice()

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        kind = fields.one_of("Kind", ["slack", "email"], blank=None, required=True)
        self.fields |= webhook_fields() | {"kind": kind}


def _is_active(webhook: Webhook) -> bool:
    return webhook.status == Webhook.Status.ACTIVE


@admin.register(Webhook)
class WebhookAdmin(RecordAdmin):
    columns = ("kind", "shown_address", "events")

    @action(
        "Add an address",
        "A signed webhook is added on the project's own pages, which show its secret.",
        form=NewAddress,
        on_records=False,
    )
    def add(self, by: str, environment: Environment, **values: Any) -> Webhook:
        return services.add_webhook(admin_of(environment, by), **values)

    @action("Send a test", "It is tried once.", when=_is_active)
    def test(self, by: str, webhook: Webhook) -> Notification:
        return services.send_test(admin_of(webhook.environment, by), webhook.id)

    @action("Remove", "Whatever is unsent is cancelled. Its log stays.", when=_is_active)
    def remove(self, by: str, webhook: Webhook) -> Webhook:
        return services.remove_webhook(admin_of(webhook.environment, by), webhook.id)


@admin.register(Notification)
class NotificationAdmin(RecordAdmin):
    columns = ("event", "subject_id", "webhook", "attempts", "http_status", "next_attempt_at")
    id_fields = ("subject_id",)
    list_filter = ("event",)
    has_page = True
