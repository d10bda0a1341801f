"""Where notifications go, and their log. All of it needs the admin role."""

from collections.abc import Iterator
from typing import Unpack

from tessera_core.notifications.declarations import WebhookOptions
from tessera_site.client.failures import Json
from tessera_site.client.steps import StepClient, given, path_of


class WebhookClient(StepClient):
    def add_webhook(self, address: str, **options: Unpack[WebhookOptions]) -> Json:
        """A URL or an email address. Keep a signed webhook's `secret`: no other answer has it."""
        return self.post("webhooks", given(address=address, **options))

    def webhooks(self) -> list[Json]:
        """Not those that were removed."""
        return list(self.records("webhooks", status="active"))

    def test_webhook(self, webhook_id: str) -> Json:
        """Sends a test and waits. Raises `JobFailed` unless the receiver takes it."""
        return self._run(f"{path_of('webhooks', webhook_id)}:test", {}, "notification")

    def remove_webhook(self, webhook_id: str) -> Json:
        return self.post(f"{path_of('webhooks', webhook_id)}:remove")

    def notifications(self, webhook_id: str | None = None) -> Iterator[Json]:
        """The log, newest first."""
        if webhook_id is not None:  # An unknown id is refused, and a local one gives the project.
            self.get(path_of("webhooks", webhook_id))
        return self.records("notifications", **given(webhook_id=webhook_id))
