from typing import Annotated, Literal, Required, TypedDict, get_args

from tessera_core.declarations import Field

Event = Literal["verdict", "promotion", "monitor", "deletion_review"]
Kind = Literal["webhook", "slack", "email"]
EVENTS: tuple[str, ...] = get_args(Event)
KINDS: tuple[str, ...] = get_args(Kind)
TEST_EVENT = "test"


class WebhookOptions(TypedDict, total=False):
    kind: Annotated[
        Kind, Field("Default: `email` for a mailbox, `slack` at hooks.slack.com, or `webhook`.")
    ]
    events: Annotated[list[Event], Field("Default: all of them.")]
    name: Annotated[str, Field("To tell it from others at the same host.", most=100)]


class NewWebhook(WebhookOptions, total=False):
    address: Required[Annotated[str, Field("A URL or an email address.", most=2000)]]
