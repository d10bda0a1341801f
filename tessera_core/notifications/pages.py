from collections.abc import Sequence
from typing import Any

from django import forms
from django.shortcuts import redirect
from django.urls import reverse

from tessera_core.notifications import services
from tessera_core.notifications.declarations import EVENTS, NewWebhook
from tessera_core.notifications.models import Notification, Webhook
from tessera_core.pages import fields
from tessera_core.pages.base import Action, RecordPage
from tessera_core.pages.forms import FormPage, Section
from tessera_core.pages.lists import Filter, ListPage
from tessera_core.pages.routes import below, of_record, scoped
from tessera_core.projects.models import Role

_KINDS = {"webhook": "Signed webhook", "slack": "Slack, or a chat like it", "email": "Email"}
_EVENTS = {
    "verdict": "A verdict",
    "promotion": "A promotion",
    "monitor": "A change in a monitor",
    "deletion_review": "A deletion that needs review",
}


def webhook_fields() -> dict[str, forms.Field]:
    """The admin console asks the same."""
    return {
        "address": fields.text("URL or email address", required=True, max_length=2000),
        "kind": fields.one_of("Kind", _KINDS, blank="As the address suggests"),
        "name": fields.text("Name", "Only a URL's host is shown later.", max_length=100),
        "events": fields.some_of("Events", _EVENTS, "With none ticked, it gets them all."),
    }


class WebhookList(ListPage):
    section = "webhooks"
    template = "notifications/addresses.html"
    role = role_to_add = Role.ADMIN
    about = "Who is told of verdicts, promotions, monitors and deletions that need review."
    add = "Add an address"
    queryset = Webhook.objects.filter(status=Webhook.Status.ACTIVE)
    searched = ("name", "shown_address", "id")


class AddWebhook(FormPage):
    section = "webhooks"
    role = Role.ADMIN
    title = "Add an address"
    button = "Add"
    declaration = NewWebhook

    def sections(self) -> Sequence[Section]:
        return [Section(f"For the {self.actor.environment.name} environment", webhook_fields())]

    def submit(self, **body: Any) -> Any:
        if secret := services.secret_of(services.add_webhook(self.actor, **body)):
            # Not by a redirect: the secret would have to wait somewhere.
            return self.render("notifications/secret.html", secret=secret)
        return redirect("webhooks", self.actor.environment)


class SendTest(Action):
    section = "webhooks"
    role = Role.ADMIN
    queryset = Webhook.objects.all()

    def act(self) -> str:
        self.record = services.send_test(self.actor, self.record.id)
        return ""

    def then(self) -> str:
        is_sent = isinstance(self.record, Notification)
        return super().then() if is_sent else reverse("webhooks", args=[self.actor.environment])


class RemoveWebhook(Action):
    section = "webhooks"
    role = Role.ADMIN
    queryset = Webhook.objects.all()

    def act(self) -> str:
        services.remove_webhook(self.actor, self.record.id)
        return "The address is removed."

    def then(self) -> str:
        return reverse("webhooks", args=[self.actor.environment])


class NotificationList(ListPage):
    section = "webhooks"
    template = "notifications/log.html"
    role = Role.ADMIN
    title = "Log of notifications"
    about = "What was sent to each address, or is still to be."
    queryset = Notification.objects.select_related("webhook")
    searched = ("text", "subject_id", "id", "webhook__id", "webhook__name")
    filters = [Filter.by("status", Notification.Status.values), Filter.by("event", EVENTS)]


class NotificationPage(RecordPage):
    section = "webhooks"
    template = "notifications/detail.html"
    role = Role.ADMIN
    title = "Notification"
    waiting = "Sending it."
    queryset = Notification.objects.select_related("job", "webhook")


pages = [
    scoped("webhooks", WebhookList),
    scoped("webhooks/new", AddWebhook),
    below("webhooks", "test", SendTest, name="whk-test"),
    below("webhooks", "remove", RemoveWebhook, name="whk-remove"),
    scoped("notifications", NotificationList),
    *of_record("notifications", Notification.id_prefix, NotificationPage),
]
