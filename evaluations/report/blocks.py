"""What every part of a report's shape is made of."""

from typing import Annotated

import msgspec
from msgspec import Meta

Interval = Annotated[list[float], Meta(min_length=2, max_length=2)]
Count = Annotated[int, Meta(ge=0)]


class Block(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Estimate(Block):
    """A value and its 95% entity-level bootstrap interval."""

    value: float
    ci95: Interval
