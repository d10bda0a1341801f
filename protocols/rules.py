"""A protocol's rules, and the requirements that they and its default rule come to."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, get_args

from msgspec import Struct

from metrics_core.decisions import Kind

# What a pass would show: one kind of thing about everyone, or several things.
Claim = Kind | Literal["mixed"]
# Criteria that are added only when the scores or the result call for them.
Safeguard = Literal["their_list", "no_loss"]
SAFEGUARDS: tuple[Safeguard, ...] = get_args(Safeguard)


class Slice(Struct, frozen=True, forbid_unknown_fields=True):
    """The targets that have this value in one of the label's slice columns."""

    column: str
    value: str


class Rule(Struct, frozen=True, omit_defaults=True):
    """Without an `id`, it is a metric's default rule."""

    metric: str
    kind: Kind
    margin: float
    id: str | None = None
    label: str | None = None
    arm: str | None = None  # a comparator's id, a slot or a check
    slice: Slice | None = None
    safeguard: Safeguard | None = None  # the one that adds it


@dataclass(frozen=True)
class Requirement:
    """A criterion before it is measured."""

    label: str
    arm: str
    rule: Rule

    @property
    def metric(self) -> str:
        return self.rule.metric


def default_rule(metric: str, margins: Mapping[str, float]) -> Rule:
    return Rule(metric, "superiority", float(margins.get(metric, 0.0)))
