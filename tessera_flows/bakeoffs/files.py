"""A bake-off's files, each with the columns and options that it has been given so far."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import Any, Literal

from comparators.declarations import LAST_TARGET
from tessera_core.errors import InvalidArgument, Refusal
from tessera_core.jobs.failures import JobFailure
from tessera_core.projects.access import Actor
from tessera_core.remedies import Remedy, as_records
from tessera_core.tables.columns import column_key, factors, near_name_remedies
from tessera_core.tables.options import READING_OPTIONS, TIME_OPTIONS
from tessera_core.tables.preview import Profile, profile_columns
from tessera_core.tables.reader import ROWS_PER_PART
from tessera_core.tables.violations import UnusableFile, quoted
from tessera_core.uploads.models import Upload
from tessera_core.uploads.reading import file_of, free_contents, parse_once, profiles_of
from tessera_core.uploads.unpacking import stem_of
from tessera_flows.bakeoffs.declarations import (
    COLUMN_ROLES,
    models_of,
    score_files_of,
    worth_column_of,
)

Part = Literal["labels", "events", "model", "comparator", "test_ids"]

_FIRST_ROWS = 10_000
_SCORED = "scored"  # In the outcomes' mapping, the columns that hold scores.
_FAULTS_OF_AMOUNTS = ("invalid_number", "non_finite_number", "value_too_large", "missing_column")


@dataclass(eq=False)
class InputFile:
    part: Part
    name: str
    uploads: list[Upload]  # several only for events
    mapping: dict[str, Any]
    options: dict[str, Any]
    outcome_value: str | None = None  # of events: the amount that the outcome adds up
    table: "InputFile | None" = None  # of scores: the outcomes, if they are a column of those

    @cached_property
    def columns(self) -> list[Profile]:
        with self.blamed():
            return profiles_of(self.uploads[0])

    @property
    def time_role(self) -> str:
        return {"labels": "observed_at", "events": "occurred_at"}.get(self.part, "as_of")

    @property
    def holds_scores(self) -> bool:
        return _SCORED in self.mapping

    @property
    def score_columns(self) -> list[Profile]:
        return self.columns_as(_SCORED)

    @property
    def has_task(self) -> bool:
        return "task" in self.options or "positive_value" in self.options

    def parse_once(self) -> None:
        parse_once(self.uploads[0], _names_in(self.mapping))

    def free_contents(self) -> None:
        if free_contents(self.uploads[0]):
            vars(self).pop("columns", None)

    def look_further(self, columns: Sequence[Profile]) -> None:
        """Profiles these columns on more than their first rows."""
        if not all(each.is_whole for each in columns):
            with self.blamed():
                file = file_of(self.uploads[0])
            fuller = profile_columns(file, list(dict.fromkeys(columns)), ROWS_PER_PART)
            by_key = {each.key: each for each in fuller if not each.cells.is_empty()}
            self.columns = [by_key.get(each.key, each) for each in self.columns]

    def first_fault(self, role: str, column: str) -> JobFailure | None:
        """What reading the first rows of this column, as scores or as times, would say."""
        options = self.options
        try:
            with self.blamed():
                part = file_of(self.uploads[0]).first_part([column], _FIRST_ROWS)
                if role != "score":
                    part.ignore(part.empty_cells(column))
                    part.times(column, **{k: options[k] for k in TIME_OPTIONS if k in options})
                elif not {"score_map", "decimal_mark"} & set(options):
                    part.scores(column, allow_empty=options.get("missing_scores") == "uncovered")
                part.raise_violations()
        except JobFailure as failure:
            [first, *_] = failure.record.get("violations") or [failure.record]
            message = f"{self.name}, column {quoted(column)}: {first['message']}"
            return JobFailure.of_record(failure.record | {"message": message})
        return None

    def follow_table(self) -> None:
        """Each row's score serves that row's target, unless the request dates it otherwise."""
        assert self.table
        mapping, options = self.table.mapping, self.table.options
        own = set(map(column_key, _names_in(self.mapping)))
        if outcomes := [each for each in mapping["labels"] if column_key(each) in own]:
            message = f"{quoted(outcomes[0])} is the outcome, so it cannot be a score too."
            raise InvalidArgument("column_mapped_twice", message)
        if (weight := mapping.get("weight")) and column_key(weight) in own:
            message = f"{quoted(weight)} is the weight, so it cannot be a score too."
            raise InvalidArgument("column_mapped_twice", message)
        self.uploads = self.table.uploads
        self.mapping["entity_id"] = mapping["entity_id"]
        self.options = {k: options[k] for k in READING_OPTIONS if k in options} | self.options
        if "as_of" in self.mapping or "as_of_value" in self.options:
            return
        if "observed_at" in mapping:
            self.mapping["as_of"] = mapping["observed_at"]
            self.options.setdefault("as_of_until", LAST_TARGET)  # for rows with no outcome yet
        else:
            self.options["as_of_value"] = options["observed_at_value"]

    def columns_as(self, role: str) -> list[Profile]:
        keys = set(map(column_key, _names_in(self.mapping.get(role, ()))))
        return [column for column in self.columns if column.key in keys]

    @property
    def free_columns(self) -> list[Profile]:
        """Those that have no role yet."""
        taken = set(map(column_key, _names_in(self.mapping)))
        return [column for column in self.columns if column.key not in taken]

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Says that whatever goes wrong inside is about this file."""
        try:
            yield
        except (JobFailure, Refusal, UnusableFile) as error:
            failure = JobFailure.of(error)
            record = failure.record
            record["message"] = f"{self.name}: {record['message']}"
            record["details"] = {**record.get("details", {}), "file": self.name}
            violations = record.get("violations", ())
            remedies = failure.remedies or self._near_names(violations)
            remedies += [*self._without_amounts(violations), *self._as_one_moment(violations)]
            record["remedies"] = as_records(replace(e, file=e.file or self.name) for e in remedies)
            raise JobFailure.of_record(record) from None

    def _near_names(self, violations: Sequence[dict[str, Any]]) -> list[Remedy]:
        missing = [e["column"] for e in violations if e.get("reason") == "missing_column"]
        free = [each.name for each in self.free_columns] if missing else []
        roles = {role: each for role, each in self.mapping.items() if role in COLUMN_ROLES}
        return list(near_name_remedies(roles, missing, free))

    def _as_one_moment(self, violations: Sequence[dict[str, Any]]) -> Iterator[Remedy]:
        reasons = {each.get("reason") for each in violations}
        if (self.table or self.holds_scores) and reasons & {
            "conflicting_labels",
            "conflicting_scores",
        }:
            words = "If an entity can have several rows at one time, grade them all as one moment"
            yield Remedy("observed_at", words, {"ignore_times": True}, file="table")

    def _without_amounts(self, violations: Sequence[dict[str, Any]]) -> Iterator[Remedy]:
        faulty = {
            column_key(each["column"]): each["column"]
            for each in violations
            if each.get("column") and each.get("reason") in _FAULTS_OF_AMOUNTS
        }
        values = self.mapping.get("values", [])
        kept = [e for e in values if faulty.keys().isdisjoint(map(column_key, factors(e, faulty)))]
        if kept != values and self.outcome_value in (None, *kept):
            lost = " and ".join(quoted(each) for each in values if each not in kept)
            yield Remedy(
                "values", f"If you cannot correct them, do without {lost}", {"values": kept}
            )


@dataclass(frozen=True)
class InputFiles:
    labels: InputFile | None
    events: InputFile | None
    models: list[InputFile]
    comparators: list[InputFile]
    test_ids: InputFile | None
    window: dict[str, Any]  # by which outcomes come from the events, if they do
    has_stored_events: bool

    @property
    def scores(self) -> list[InputFile]:
        return [*self.models, *self.comparators]

    @property
    def apart(self) -> list[InputFile]:
        """The scores that are files of their own."""
        return [file for file in self.scores if not file.table]

    @property
    def timed(self) -> list[InputFile]:
        """Those whose rows may all have one time, or none."""
        return [*filter(None, [self.labels]), *self.apart]

    @property
    def with_columns(self) -> list[InputFile]:
        return list(filter(None, [self.labels, self.events, *self.scores, self.test_ids]))

    def __iter__(self) -> Iterator[InputFile]:
        """Each file once: the columns of a table are left out."""
        return (file for file in self.with_columns if not file.table)

    def without(self, unusable: set[InputFile]) -> "InputFiles":
        single: dict[str, Any] = {e.part: None for e in unusable if e not in self.scores}
        return replace(
            self,
            models=[file for file in self.models if file not in unusable],
            comparators=[file for file in self.comparators if file not in unusable],
            **single,
        )


def files_of(actor: Actor, request: Mapping[str, Any]) -> InputFiles:
    def file(part: Part, given: dict[str, Any], table: InputFile | None = None) -> InputFile:
        ids = given.get("upload_ids") or filter(None, [given.get("upload_id")])
        uploads = [actor.get(Upload.objects.all(), upload_id) for upload_id in ids]
        return InputFile(
            part,
            part,
            uploads or (table.uploads if table else []),
            dict(given.get("column_mapping", {})),
            dict(given.get("options", {})),
            request.get("window", {}).get("value_column"),
            None if uploads else table,
        )

    def optional(part: Part) -> InputFile | None:
        return file(part, request[part]) if part in request else None

    def scores(part: Part, given: dict[str, Any]) -> InputFile:
        found = file(part, given, labels)
        own = found.mapping.get("score") if found.table else stem_of(found.uploads[0].file_name)
        name = stem = given.get("name") or (own or part)[:190]
        numbered = (f"{stem}-{number}" for number in count(2))
        while name in names:
            name = next(numbered)
        names.add(name)
        found.name = name
        if found.table:
            found.table.name = "table"
            scored = _names_in([found.mapping.get("score", ()), found.mapping.get("scores", ())])
            found.table.mapping.setdefault(_SCORED, []).extend(scored)
        return found

    labels = optional("labels")
    names = {"labels", "events", "test_ids"}
    names |= {"table" for each in score_files_of(request) if "upload_id" not in each}
    if labels and request.get("slices"):
        labels.mapping["slices"] = request["slices"]
    if labels and (column := worth_column_of(request)):
        labels.mapping["worth"] = column
    return InputFiles(
        labels=labels,
        events=optional("events"),
        models=[scores("model", each) for each in models_of(request)],
        comparators=[scores("comparator", each) for each in request.get("comparators", ())],
        test_ids=optional("test_ids"),
        window=request.get("window", {}),
        has_stored_events=bool(request.get("event_source_ids")),
    )


def _names_in(mapping: Any) -> Iterator[str]:
    if isinstance(mapping, str):
        yield mapping
    else:
        for inner in mapping.values() if isinstance(mapping, dict) else mapping:
            yield from _names_in(inner)
