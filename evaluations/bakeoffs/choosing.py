"""Fills in each file's columns where only one is possible, and otherwise lists the candidates."""

from collections.abc import Sequence
from typing import Any

from evaluations.bakeoffs.files import File, Files
from foundation.datasets.models import NO_TIME
from foundation.jobs.failures import JobFailure
from foundation.tables import column_names as names
from foundation.tables.column_names import named, not_named
from foundation.tables.columns import column_key
from foundation.tables.preview import Column
from foundation.tables.violations import quoted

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
            labels.mapping["labels"] = [self._only(labels, "labels", _data_columns(labels))]
        if events:
            self._choose_event_columns(events)
        outcomes = set(map(column_key, labels.mapping["labels"])) if labels else set()
        for file in self._files.scores:
            if not {"score", "scores"} & set(file.mapping):
                file.mapping["score"] = self._only(file, "score", _score_columns(file, outcomes))

    def note(self, role: str, message: str, file: File | None = None) -> None:
        self.choices.append({"file": file and file.name, "role": role, "message": message})

    def _choose_times(self) -> None:
        labels = self._files.labels
        roles = ({labels: "observed_at"} if labels else {}) | dict.fromkeys(
            self._files.scores, "as_of"
        )
        for file, role in roles.items():
            if role in file.mapping or self._ignore_times:
                continue
            telling = named(
                file.free_columns, names.WHEN_TARGETED if file is labels else names.WHEN_OBSERVED
            )
            if telling and f"{role}_value" in file.options:
                raise _time_overridden(file, role, telling)
            if telling:
                file.mapping[role] = self._only(file, role, telling)

        untimed = [
            file
            for file, role in roles.items()
            if not (role in file.mapping or f"{role}_value" in file.options)
        ]
        # Events have times, and so do the targets that they give or describe.
        if untimed and (len(untimed) < len(roles) or self._files.events):
            raise _no_time(untimed[0], roles[untimed[0]])
        for file in untimed:
            if _possible_times(file) and not self._ignore_times:
                raise _no_time(file, roles[file])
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

        files = unmapped()
        # What only some of the files share, such as `score`, must also be named like an id.
        is_partial = any(file.part != "test_ids" for file in set(self._files) - set(files))
        keys = {file: {each.key for each in _data_columns(file)} for file in files}
        # The file that has least in common with the others is the one to ask about.
        for file in sorted(files, key=lambda file: not _lacks_the_common_id(file, files)):
            shared = [
                each for each in file.columns if all(each.key in own for own in keys.values())
            ]
            if entities := named(shared, names.AN_ENTITY):
                choose(file, entities)
            elif ids := named(shared, names.AN_ID):
                # A bare `id` may only number the rows, while a shared text column is the key.
                others = [each for each in shared if each.kind == "text" and each not in ids]
                choose(file, ids + others if [each.kind for each in ids] == ["number"] else ids)
            else:
                choose(file, [] if is_partial else not_named(shared, names.A_SCORE))

    def _choose_event_columns(self, events: File) -> None:
        if "occurred_at" not in events.mapping:
            telling = named(events.free_columns, names.WHEN_IT_HAPPENED)
            # Unlike a customer's, an order's `created_at` is when it happened.
            created = [
                each for each in events.free_columns if each.key in ("created_at", "created at")
            ]
            candidates = telling or _possible_times(events) + created
            events.mapping["occurred_at"] = self._only(events, "occurred_at", candidates)
        if "values" not in events.mapping:
            others = not_named(not_named(_data_columns(events), names.AN_ID), names.ANY_TIME)
            amounts = [each.name for each in others if each.kind == "number"][:_MOST_VALUES]
            events.mapping["values"] = amounts
            if amounts:
                self.note("values", f"values {', '.join(map(quoted, amounts))}", events)

    def _only(self, file: File, role: str, candidates: Sequence[Column]) -> str:
        if len(candidates) != 1:
            raise _ambiguous(file, role, candidates or file.free_columns)
        self.note(role, f"{role} {quoted(candidates[0].name)}", file)
        return candidates[0].name


def _data_columns(file: File) -> list[Column]:
    return [each for each in not_named(file.free_columns, names.AN_INDEX) if each.kind != "time"]


def _score_columns(file: File, outcomes: set[str]) -> list[Column]:
    # A file of predictions often carries the outcome too, which would score perfectly.
    others = [
        each
        for each in not_named(_data_columns(file), names.AN_OUTCOME)
        if each.key not in outcomes
    ]
    # The score may be words, percentages or blank at the top, beside some other number.
    likely = [
        each for each in others if each.kind in ("number", "empty") or named([each], names.A_SCORE)
    ]
    return likely or others


def _possible_times(file: File) -> list[Column]:
    times = [
        each for each in file.free_columns if each.kind == "time" or named([each], names.ANY_TIME)
    ]
    return not_named(times, names.OTHER_TIME)


def _lacks_the_common_id(file: File, files: Sequence[File]) -> bool:
    ids = [
        {each.key for each in named(other.columns, names.AN_ID)}
        for other in files
        if other is not file
    ]
    common = set.intersection(*ids) if ids else set()
    return bool(common) and common.isdisjoint(each.key for each in file.columns)


def _ambiguous(file: File, role: str, candidates: Sequence[Column]) -> JobFailure:
    choice = f"It could be {_listed(candidates)}." if candidates else "No column is left for it."
    return _failure(
        "ambiguous_column", file, role, candidates, f"Say which column is its `{role}`. {choice}"
    )


def _no_time(file: File, role: str) -> JobFailure:
    moment = "when it was scored" if role == "as_of" else "when each prediction is for"
    remedy = f"Give that time as the option `{role}_value`."
    if candidates := _possible_times(file):
        remedy = f"If {_listed(candidates)} does, map it as `{role}`. "
        remedy += f"Otherwise give one time as `{role}_value`."
    message = (
        f"No column's name says {moment}. {remedy} With no events, `ignore_times` grades all "
        "files as one moment instead."
    )
    return _failure(
        "time_required", file, role if candidates else f"{role}_value", candidates, message
    )


def _time_overridden(file: File, role: str, telling: Sequence[Column]) -> JobFailure:
    message = f"It has its own times in {_listed(telling)}, so leave out `{role}_value`."
    return JobFailure("time_overridden", f"{file.name}: {message}", details={"file": file.name})


def _failure(
    reason: str, file: File, role: str, candidates: Sequence[Column], message: str
) -> JobFailure:
    shown = [each.name for each in candidates[:_MOST_CANDIDATES]]
    details = {"file": file.name, "role": role, "candidates": shown}
    return JobFailure(reason, f"{file.name}: {message}", details=details)


def _listed(columns: Sequence[Column]) -> str:
    return " or ".join(quoted(each.name) for each in columns[:_MOST_CANDIDATES])
