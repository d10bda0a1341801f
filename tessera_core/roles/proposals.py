"""Columns for a form to begin with, from one file alone."""

from collections.abc import Collection, Sequence

from tessera_core.roles import Candidates, times
from tessera_core.roles.events import event_ids
from tessera_core.roles.keys import KeyedFile, find_keys
from tessera_core.roles.scores import score_column
from tessera_core.tables import column_names as names
from tessera_core.tables.preview import Profile


def propose(columns: Sequence[Profile], roles: Collection[str]) -> dict[str, str]:
    """A role is left out unless one column alone can have it."""
    chosen: dict[str, Profile] = {}

    def free() -> list[Profile]:
        return [each for each in columns if each not in chosen.values()]

    def take(role: str, candidates: Candidates) -> None:
        if role in roles and candidates.chosen:
            chosen[role] = candidates.chosen

    take("as_of", times.scoring_time(free()))
    take("observed_at", times.target_time(free()))
    # The file may be a table of outcomes, whose time is that of no event.
    take("occurred_at", times.event_time(names.not_named(free(), names.WHEN_TARGETED)))
    dated = [*chosen.values()] or times.possible_times(columns)
    file = KeyedFile(free(), dated, has_events="occurred_at" in chosen)
    take("entity_id", find_keys([file])[file])
    if "score" in roles:
        take("score", score_column(free()))
    if {"entity_id", "occurred_at"} <= set(chosen):
        take("event_id", event_ids(free(), chosen["entity_id"], chosen["occurred_at"]))
    return {role: column.name for role, column in chosen.items()}
