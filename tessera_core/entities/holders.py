"""How an app tells deletions what it stores, who reads its uploads, and what its jobs read."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import singledispatch
from typing import TYPE_CHECKING, Any, NamedTuple

from django.dispatch import Signal

from tessera_core.entities.models import Deletion, Part
from tessera_core.entities.scope import IdKind, Scope
from tessera_core.entities.services import Reading
from tessera_core.jobs.models import JobSubject
from tessera_core.jobs.runner import Attempt
from tessera_core.uploads.models import Upload

if TYPE_CHECKING:
    import polars as pl

    from tessera_core.tables.cutting.outcome import CutResult

# Sent with `environment_id`. Each receiver returns the Holders of what its app derived.
find_holders = Signal()
# Sent with `uploads`, a queryset. Each receiver returns their Readers in its app.
find_readers = Signal()
# Sent with `upload` and `attempt` by a job that may have cut rows from an upload. The job may not
# end until what was derived from it is up to date, so receivers do that work themselves.
upload_erased = Signal()


def gathered(signal: Signal, **arguments: Any) -> list[Any]:
    return [each for _, found in signal.send(Deletion, **arguments) for each in found or ()]


class Reader(NamedTuple):
    """A record that reads entities from an upload."""

    upload_id: str
    entity_type: str | None  # As in IdKind.
    reading: Reading | None  # None while the upload is open, and no mapping is settled.
    # Points the record at another upload with the same content. One that can share has it.
    move: Callable[[Upload], object] | None = None
    is_done: bool = False  # It will not read the upload again.


def readers_of(upload: Upload) -> list[Reader]:
    return gathered(find_readers, uploads=Upload.objects.filter(id=upload.id))


@dataclass(frozen=True)
class Erased:
    """What became of a holder."""

    outcome: Part.Outcome = Part.Outcome.UNTOUCHED
    rows_removed: int = 0
    other_rows_naming_entity: int = 0
    review_reason: str = ""
    is_provisional: bool = False

    @property
    def is_a_change(self) -> bool:
        return self.outcome in (Part.Outcome.REWRITTEN, Part.Outcome.PURGED)

    @classmethod
    def of(cls, cut: "CutResult") -> "Erased":
        reason = cut.reason or ""
        return cls(
            Part.Outcome(cut.outcome), cut.rows_removed, cut.other_rows_naming_entity, reason
        )


@dataclass(frozen=True)
class Order:
    """Whom to take out of one holder."""

    scope: Scope
    # By an IdKind's columns: the ids that have rows there, as the holder spells them.
    found: dict[tuple[str, ...], list[str]]
    # Those, and the deletion's other ids that the holder must not have.
    ids: list[str]
    deletion: Deletion
    attempt: Attempt
    # Call it first in the transaction that switches to what is left.
    record: Callable[[Erased], None]
    # Lists for review the upload in which records of another entity type keep the file.
    flag: Callable[[str], None]

    @property
    def found_anywhere(self) -> list[str]:
        return [each for ids in self.found.values() for each in ids]


class Holder(ABC):
    """A stored thing that may have rows of entities."""

    naming_reason: str  # Why its `records_naming` need review, if it can have any.

    def __init__(self, subject_id: str) -> None:
        self.subject_id = subject_id

    @property
    def id_columns(self) -> list[dict[str, Any]]:
        """For an upload: how its users read ids from it."""
        return []

    @property
    @abstractmethod
    def kinds(self) -> Sequence[IdKind]: ...

    @property
    def version(self) -> str:
        """A deletion looks at it again if this changes."""
        return ""

    def settle(self) -> None:  # noqa: B027
        """Waits for a job that must end before a deletion can tell what it holds."""

    def scan(self, columns: tuple[str, ...], consume: Callable[["pl.Series"], None]) -> None:  # noqa: B027
        """Hands over the id of each row, a part at a time, for the kind with these columns."""

    def scan_near(
        self, ids: "pl.Series", columns: tuple[str, ...], consume: Callable[["pl.Series"], None]
    ) -> None:
        """As `scan`, but it may skip rows whose ids are not like one of these."""
        self.scan(columns, consume)

    @abstractmethod
    def erase(self, order: Order) -> None: ...

    def inspect(self, ids: list[str], scope: Scope) -> Erased:
        """What erasing would do beyond what `scan` shows, such as to rows that only name an id."""
        return Erased()

    def records_naming(self, ids: list[str]) -> Collection[str]:
        """Those of its records that name an id, and can never be changed."""
        return ()

    def forget(self) -> None:  # noqa: B027
        """Frees whatever it has read."""


class JobInputs(NamedTuple):
    subject_ids: Collection[str]  # Of holders.
    # Its result stands for its inputs as they were, so no deletion can mend it afterwards.
    is_pinned: bool = False


@singledispatch
def inputs_of(subject: JobSubject) -> JobInputs | None:
    """What the subject's job reads. Unless its app says, any rewrite makes it start over."""
    return None


@inputs_of.register
def _of_sync(upload: Upload) -> JobInputs:
    return JobInputs([upload.id])
