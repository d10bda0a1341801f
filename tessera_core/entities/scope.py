"""Which ids a deletion may cut: order 42 is not customer 42, but user 42 may be."""

import re
from dataclasses import dataclass
from enum import IntEnum

from tessera_core.declarations import UNKNOWN_TYPE
from tessera_core.entities.models import Deletion

_FOR_ID = "(?:id|key|number|num|no|nr|code|ref|uid|uuid|guid)?"


class Reach(IntEnum):
    NONE = 0
    GLOBAL_IDS = 1  # Any other match is kept, for review.
    ALL = 2


@dataclass(frozen=True)
class IdKind:
    """What is known of whose ids some are.

    The type is UNKNOWN_TYPE where nobody declared one. It is None for a score file that was
    registered by itself and is not known to be about one type, which any deletion cuts.
    """

    entity_type: str | None
    columns: tuple[str, ...]  # What the users' files call them.


@dataclass(frozen=True)
class Scope:
    entity_type: str
    include_untyped: bool

    @classmethod
    def of(cls, deletion: Deletion) -> "Scope":
        return cls(deletion.entity_type, deletion.include_untyped)

    def reach(self, kind: IdKind) -> Reach:
        if kind.entity_type in (None, self.entity_type):
            return Reach.ALL
        if kind.entity_type != UNKNOWN_TYPE:
            return Reach.NONE
        is_named = any(_is_named_for(self.entity_type, column) for column in kind.columns)
        return Reach.ALL if self.include_untyped or is_named else Reach.GLOBAL_IDS


def _is_named_for(entity_type: str, column: str) -> bool:
    """`customer_id`, `CustomerNo` and `id_customer` are. `customer_order_id` is not."""
    noun = re.escape(_squashed(entity_type).removesuffix("s"))
    return bool(noun and re.fullmatch(f"{_FOR_ID}{noun}s?{_FOR_ID}", _squashed(column)))


def _squashed(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
