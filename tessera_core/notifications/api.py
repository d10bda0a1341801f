from typing import Any

from django.db.models import QuerySet
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from tessera_core.notifications import services
from tessera_core.notifications.declarations import EVENTS, KINDS, TEST_EVENT, NewWebhook
from tessera_core.notifications.models import Notification, Webhook
from tessera_core.projects.models import Role
from tessera_core.web.fields import DateTime, Text
from tessera_core.web.paging import PageQuery
from tessera_core.web.serializers import BackgroundResource, Resource, shape_of, validated
from tessera_core.web.viewsets import Collection, answer_once, writes


class WebhookSerializer(Resource):
    webhook_id = Text(source="id")
    status = serializers.ChoiceField(Webhook.Status.values)
    kind = serializers.ChoiceField(KINDS)
    name = Text(required=False)
    address = Text(source="shown_address", help_text="Of a URL, only the scheme and the host.")
    events = serializers.ListField(child=Text(), help_text="With none, it gets them all.")
    secret = Text(required=False, help_text="What it signs with. Only `POST /webhooks` gives it.")


class NotificationSerializer(BackgroundResource):
    notification_id = Text(source="id", help_text="The `webhook-id` of every attempt.")
    webhook_id = Text()
    event = serializers.ChoiceField([*EVENTS, TEST_EVENT])
    subject_id = Text()
    text = serializers.CharField()
    status = serializers.ChoiceField(Notification.Status.values, help_text="Of its last attempt.")
    attempts = serializers.IntegerField()
    http_status = serializers.IntegerField(required=False)
    next_attempt_at = DateTime(required=False, help_text="Unless one that is under way succeeds.")


class WebhookQuery(PageQuery):
    status = serializers.ChoiceField(Webhook.Status.values, required=False)


class NotificationQuery(PageQuery):
    webhook_id = Text(required=False)
    status = serializers.ChoiceField(Notification.Status.values, required=False)


class _ForAdmins(Collection):
    def records(self) -> QuerySet[Any]:
        self.actor.require(Role.ADMIN)
        return super().records()


class Notifications(_ForAdmins):
    """What was sent to each address, or is still to be."""

    queryset = Notification.objects.select_related("job")
    shape = NotificationSerializer
    list_query = NotificationQuery


class Webhooks(_ForAdmins):
    """Where notifications go: signed webhooks, Slack and mailboxes."""

    queryset = Webhook.objects.all()
    shape = WebhookSerializer
    list_query = WebhookQuery

    def create(self, request: Request) -> Response:
        """Add an address. Keep the answer's `secret`, since no other answer has it."""
        self.actor.require(Role.ADMIN)
        fields = validated(NewWebhook, request.data)
        draft = services.draft_webhook(self.actor, **fields)
        answer, headers = answer_once(
            request,
            fields,
            lambda: self.show(services.save_webhook(self.actor, draft).id, self.shape),
        )
        # Not by `writes`, which would store the secret with the answer that it keeps for a repeat.
        secret = services.secret_of(self.actor.get(self.records(), answer["webhook_id"]))
        return Response(answer | ({"secret": secret} if secret else {}), 201, headers=headers)

    vars(create).update(body=shape_of(NewWebhook), statuses=[201])  # For OpenAPI.

    @action(["POST"], detail=True, url_path=":test")
    @writes(202, role=Role.ADMIN, answers_as=Notifications)
    def test(self, id: str) -> Notification:
        """Send it a test, once. Poll the notification until it is no longer `pending`."""
        return services.send_test(self.actor, id)

    @action(["POST"], detail=True, url_path=":remove")
    @writes(200, role=Role.ADMIN)
    def remove(self, id: str) -> Webhook:
        """Send it nothing more. Its log stays."""
        return services.remove_webhook(self.actor, id)
