"""Fills in each file's columns where only one is possible, and otherwise lists the candidates."""

import re
from collections.abc import Sequence
from typing import Any

from evaluations.bakeoffs.files import File, Files
from foundation.datasets.models import NO_TIME
from foundation.jobs.failures import JobFailure
from foundation.tables.columns import column_key
from foundation.tables.preview import Column
from foundation.tables.violations import quoted

_WHEN = r"(at|on|date|time|datetime|timestamp|ts)( utc)?"
# A name must say that it is the scoring or observation time. "Created" could be anything.
_SAYS_WHEN_SCORED = re.compile(
    rf"as ?of( {_WHEN})?|cut ?off( {_WHEN})?"
    rf"|(scored?|scoring|predicted|prediction|observed|observation|snapshot|target) {_WHEN}"
)
_SAYS_WHEN_IT_HAPPENED = re.compile(
    rf"(occurred|event|order|ordered|purchase|purchased|transaction|invoice) {_WHEN}"
)
_NAMES_AN_ENTITY = re.compile(
    r"(account|client|customer|entity|member|patient|person|subscriber|user) (id|key|number|no)"
)
_NAMES_AN_ID = re.compile(r"(.* )?(id|email|uuid)")
_NAMES_AN_INDEX = re.compile(r"index|unnamed \d+|index level \d+")
_MOST_CANDIDATES = 20
_MOST_VALUES = 8


class Chooser:
    def __init__(self, files: Files, *, ignore_times: bool) -> None:
        self._files = files
        self._ignore_times = ignore_times
        self.choices: list[dict[str, Any]] = []

    def choose_columns(self) -> None:
        self._choose_times()
        self._choose_ids()
        labels, events = self._files.labels, self._files.events
        if labels and "labels" not in labels.mapping:
            others = [each for each in _data_columns(labels) if each.kind != "time"]
            labels.mapping["labels"] = [self._only(labels, "labels", others)]
        if events:
            self._choose_event_columns(events)
        outcomes = set(map(column_key, labels.mapping["labels"])) if labels else set()
        for file in self._files.scores:
            if not {"score", "scores"} & set(file.mapping):
                # A file of predictions often carries the outcome too, which would score perfectly.
                others = [each for each in _data_columns(file) if each.key not in outcomes]
                numbers = [each for each in others if each.kind == "number"]
                words = [each for each in others if each.kind != "time"]
                file.mapping["score"] = self._only(file, "score", numbers or words)

    def note(self, role: str, message: str, file: File | None = None) -> None:
        self.choices.append({"file": file and file.name, "role": role, "message": message})

    def _choose_times(self) -> None:
        labels = self._files.labels
        roles = dict.fromkeys(self._files.scores, "as_of")
        if labels:
            roles = {labels: "observed_at"} | roles

        def has_time(file: File) -> bool:
            return roles[file] in file.mapping or f"{roles[file]}_value" in file.options

        for file, role in roles.items():
            if has_time(file) or self._ignore_times:
                continue
            if telling := _named(file.free_columns, _SAYS_WHEN_SCORED):
                file.mapping[role] = self._only(file, role, telling)
        untimed = [file for file in roles if not has_time(file)]
        # Events have times, and so do the targets that they give or describe.
        if untimed and (len(untimed) < len(roles) or self._files.events):
            raise _no_time(untimed[0], roles[untimed[0]])
        for file in untimed:
            file.options[f"{roles[file]}_value"] = NO_TIME
        if untimed:
            self.note("time", "all files are taken as one moment, so point in time is not checked")

    def _choose_ids(self) -> None:
        def unmapped() -> list[File]:
            return [file for file in self._files if "entity_id" not in file.mapping]

        def choose(file: File, candidates: list[Column]) -> None:
            file.mapping["entity_id"] = self._only(file, "entity_id", candidates)

        given = {column_key(each.mapping.get("entity_id", "")) for each in self._files}
        for file in unmapped():
            if same := [each for each in file.columns if each.key in given]:
                choose(file, same)
            elif len(_data_columns(file)) == 1:
                choose(file, _data_columns(file))

        # What only some of the files share, such as `score`, must also be named like an id.
        is_partial = any(file.part != "test_ids" for file in set(self._files) - set(unmapped()))
        keys = [{c.key for c in _data_columns(file) if c.kind != "time"} for file in unmapped()]
        for file in unmapped():
            shared = [each for each in file.columns if all(each.key in own for own in keys)]
            named = _named(shared, _NAMES_AN_ENTITY) or _named(shared, _NAMES_AN_ID)
            choose(file, named if named or is_partial else shared)

    def _choose_event_columns(self, events: File) -> None:
        if "occurred_at" not in events.mapping:
            times = [each for each in events.free_columns if each.kind == "time"]
            telling = _named(events.free_columns, _SAYS_WHEN_IT_HAPPENED)
            events.mapping["occurred_at"] = self._only(events, "occurred_at", telling or times)
        if "values" not in events.mapping:
            others = _data_columns(events)
            amounts = [
                c.name
                for c in others
                if c.kind == "number" and c not in _named(others, _NAMES_AN_ID)
            ]
            events.mapping["values"] = amounts[:_MOST_VALUES]
            if amounts:
                self.note(
                    "values", f"values {', '.join(map(quoted, events.mapping['values']))}", events
                )

    def _only(self, file: File, role: str, candidates: Sequence[Column]) -> str:
        if len(candidates) != 1:
            raise _ambiguous(file, role, candidates or file.free_columns)
        self.note(role, f"{role} {quoted(candidates[0].name)}", file)
        return candidates[0].name


def _data_columns(file: File) -> list[Column]:
    indexes = _named(file.columns, _NAMES_AN_INDEX)
    return [each for each in file.free_columns if each not in indexes]


def _named(columns: Sequence[Column], pattern: re.Pattern[str]) -> list[Column]:
    """`scoredAt`, `Scored At` and `scored_at` are all the words "scored at"."""

    def words(name: str) -> str:
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
        return " ".join(re.findall(r"[^\W_]+", spaced.lower()))

    return [each for each in columns if pattern.fullmatch(words(each.name))]


def _ambiguous(file: File, role: str, candidates: Sequence[Column]) -> JobFailure:
    names = [each.name for each in candidates[:_MOST_CANDIDATES]]
    choice = (
        f"It could be {', '.join(map(quoted, names))}." if names else "No column is left for it."
    )
    return JobFailure(
        "ambiguous_column",
        f"{file.name}: Say which column is its `{role}`. {choice}",
        details={"file": file.name, "role": role, "candidates": names},
    )


def _no_time(file: File, role: str) -> JobFailure:
    names = [each.name for each in file.free_columns if each.kind == "time"][:_MOST_CANDIDATES]
    dates = f" (it has {', '.join(map(quoted, names))})" if names else ""
    moment = "when it was scored" if role == "as_of" else "when each prediction is for"
    return JobFailure(
        "time_required",
        f"{file.name}: Other files have times, but no column's name here says {moment}{dates}. "
        f"Map its `{role}` column, or give one time as the option `{role}_value`. With no events, "
        "`ignore_times` grades all files as one moment instead.",
        details={"file": file.name, "role": role, "candidates": names},
    )
