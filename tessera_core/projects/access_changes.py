"""Notes each change in who may do what, so that a restore can be told of it afterwards."""

import msgspec
from django.db import transaction
from django.dispatch import Signal

from tessera_core.projects.models import AccessChange

# Sent once a change has been committed.
access_changed = Signal()


class _Fact(msgspec.Struct, frozen=True, tag=True, forbid_unknown_fields=True):
    """Ledgers hold the names of these classes and fields."""

    name: str  # A user's name, a key's prefix or a webhook's id.

    @property
    def subject(self) -> tuple[object, ...]:
        """A later fact on the same subject replaces this one."""
        return type(self), self.name


class RevokedKey(_Fact, frozen=True):
    pass


class RemovedWebhook(_Fact, frozen=True):
    pass


class Member(_Fact, frozen=True):
    project_id: str
    role: str | None

    @property
    def subject(self) -> tuple[object, ...]:
        return Member, self.name, self.project_id


class Active(_Fact, frozen=True):
    is_active: bool


class Superuser(_Fact, frozen=True):
    is_superuser: bool


class Password(_Fact, frozen=True):
    hashed: str


Fact = RevokedKey | RemovedWebhook | Member | Active | Superuser | Password


def note(fact: Fact) -> None:
    """Call it in the transaction that makes the change."""
    AccessChange.objects.create(facts=msgspec.to_builtins([fact]))
    # Taking access away must work even while the store is out. A worker then makes up for this.
    transaction.on_commit(lambda: access_changed.send(AccessChange), robust=True)
