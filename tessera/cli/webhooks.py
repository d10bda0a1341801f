"""`tessera webhooks`, locally or on a server."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from itertools import islice
from typing import TYPE_CHECKING, Any

import click

from tessera.cli.connecting import (
    connected,
    environment_option,
    json_option,
    project_option,
)
from tessera.cli.local import BadInput, exit_code_of_failure, exit_codes
from tessera_core.notifications.declarations import EVENTS, KINDS
from tessera_core.wording import plural

if TYPE_CHECKING:
    from tessera_site.client.base import BaseClient

_id = click.argument("webhook_id", metavar="ID")


@click.group()
def webhooks() -> None:
    """Where notifications go: signed webhooks, Slack and email."""


@webhooks.command()
@click.argument("address")
@click.option("--kind", type=click.Choice(KINDS), help="Default: as the address suggests.")
@click.option("--event", "events", type=click.Choice(EVENTS), multiple=True, help="Default: all.")
@click.option("--name", help="To tell it from others at the same host.")
@project_option
@environment_option
@json_option
@exit_codes
def add(
    address: str, project: str | None, environment: str | None, as_json: bool, **options: Any
) -> None:
    """Add a URL or an email address. With -, it is read from standard input."""
    if address == "-":
        address = sys.stdin.readline().strip()
    with _client(project, environment) as client:
        added = client.add_webhook(address, **options)
    _print(added, _address, as_json)
    if "secret" in added and not as_json:
        click.echo(f"Its signing secret, which is shown only this once:\n{added['secret']}")


@webhooks.command("list")
@project_option
@environment_option
@json_option
@exit_codes
def list_them(project: str | None, environment: str | None, as_json: bool) -> None:
    """List the addresses."""
    with _client(project, environment) as client:
        found = client.webhooks()
    _print(found, _address, as_json)


@webhooks.command()
@_id
@json_option
@exit_codes
def test(webhook_id: str, as_json: bool) -> None:
    """Send a test. Exits with 2 unless the receiver takes it."""
    from tessera_site.client import JobFailed

    with connected("Sending") as client:
        try:
            sent = client.test_webhook(webhook_id)
        except JobFailed as failure:
            sent = failure.record
    _print(sent, _entry, as_json)
    if sent["status"] != "succeeded":
        raise SystemExit(exit_code_of_failure(sent.get("reason")))


@webhooks.command()
@_id
@json_option
@exit_codes
def remove(webhook_id: str, as_json: bool) -> None:
    """Remove an address, and cancel whatever is unsent."""
    with connected("Removing") as client:
        removed = client.remove_webhook(webhook_id)
    _print(removed, lambda each: f"Removed {each['webhook_id']}.", as_json)


@webhooks.command()
@click.argument("webhook_id", metavar="[ID]", required=False)
@click.option("--limit", type=click.IntRange(min=1), default=50, show_default=True)
@project_option
@environment_option
@json_option
@exit_codes
def log(
    webhook_id: str | None, limit: int, project: str | None, environment: str | None, as_json: bool
) -> None:
    """Show the latest notifications, of one address or of all."""
    with _client(project, environment, webhook_id) as client:
        found = list(islice(client.notifications(webhook_id), limit))
    _print(found, _entry, as_json)


def _client(
    project: str | None, environment: str | None, webhook_id: str | None = None
) -> AbstractContextManager["BaseClient"]:
    if webhook_id and (project or environment):
        raise BadInput("An id gives the project and the environment. Leave them out.")
    return connected("Working", place=None if webhook_id else (project, environment))


def _print(found: Any, line_of: Callable[[dict[str, Any]], str], as_json: bool) -> None:
    from tessera.cli.printing import print_json, say

    if as_json:
        print_json(found)
    elif not found:
        say("There are none.", stderr=True)
    else:
        for each in found if isinstance(found, list) else [found]:
            say(line_of(each).strip(), wraps=False)


def _address(webhook: dict[str, Any]) -> str:
    events = ",".join(webhook["events"]) or "all events"
    words = [webhook["webhook_id"], webhook["kind"], webhook["address"], events]
    return "  ".join([*words, webhook.get("name", "")])


def _entry(sent: dict[str, Any]) -> str:
    words = [sent["created_at"][:19], sent["webhook_id"], sent["event"], sent["status"]]
    words += [plural(sent["attempts"], "attempt"), sent.get("message") or sent.get("http_status")]
    if "next_attempt_at" in sent:
        words.append(f"Next attempt: {sent['next_attempt_at'][:19]}")
    return "  ".join(map(str, filter(None, words)))
