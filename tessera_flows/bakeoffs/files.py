"""A bake-off's files, each with the columns and options that it has been given so far."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import Any, Literal

from tessera_core.errors import Refusal
from tessera_core.jobs.failures import JobFailure
from tessera_core.projects.access import Actor
from tessera_core.remedies import Remedy, as_records
from tessera_core.tables.columns import column_key, factors, near_name_remedies
from tessera_core.tables.options import TIME_OPTIONS
from tessera_core.tables.preview import Profile, profile_columns
from tessera_core.tables.reader import ROWS_PER_PART
from tessera_core.tables.violations import UnusableFile, quoted
from tessera_core.uploads.models import Upload
from tessera_core.uploads.reading import file_of, profiles_of
from tessera_core.uploads.unpacking import stem_of

Part = Literal["labels", "events", "model", "comparator", "test_ids"]

_FIRST_ROWS = 10_000
_FAULTS_OF_AMOUNTS = ("invalid_number", "non_finite_number", "value_too_large", "missing_column")


@dataclass(eq=False)
class InputFile:
    part: Part
    name: str
    uploads: list[Upload]  # several only for events
    mapping: dict[str, Any]
    options: dict[str, Any]
    outcome_value: str | None = None  # of events: the amount that the outcome adds up

    @cached_property
    def columns(self) -> list[Profile]:
        with self.blamed():
            return profiles_of(self.uploads[0])

    @property
    def time_role(self) -> str:
        return {"labels": "observed_at", "events": "occurred_at"}.get(self.part, "as_of")

    @property
    def has_task(self) -> bool:
        return "task" in self.options or "positive_value" in self.options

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
            remedies += self._without_amounts(violations)
            record["remedies"] = as_records(replace(e, file=e.file or self.name) for e in remedies)
            raise JobFailure.of_record(record) from None

    def _near_names(self, violations: Sequence[dict[str, Any]]) -> list[Remedy]:
        missing = [e["column"] for e in violations if e.get("reason") == "missing_column"]
        free = [each.name for each in self.free_columns] if missing else []
        return list(near_name_remedies(self.mapping, missing, free))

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
    model: InputFile | None
    comparators: list[InputFile]
    test_ids: InputFile | None
    window: dict[str, Any]  # by which outcomes come from the events, if they do

    @property
    def scores(self) -> list[InputFile]:
        return [*filter(None, [self.model]), *self.comparators]

    @property
    def timed(self) -> list[InputFile]:
        """Those whose rows may all have one time, or none."""
        return [*filter(None, [self.labels]), *self.scores]

    def __iter__(self) -> Iterator[InputFile]:
        return filter(None, [self.labels, self.events, *self.scores, self.test_ids])

    def without(self, unusable: set[InputFile]) -> "InputFiles":
        single: dict[str, Any] = {each.part: None for each in unusable if each.part != "comparator"}
        comparators = [file for file in self.comparators if file not in unusable]
        return replace(self, comparators=comparators, **single)


def files_of(actor: Actor, request: Mapping[str, Any]) -> InputFiles:
    names: set[str] = {"labels", "events", "test_ids"}

    def file(part: Part, given: dict[str, Any]) -> InputFile:
        ids = given.get("upload_ids") or [given["upload_id"]]
        uploads = [actor.get(Upload.objects.all(), upload_id) for upload_id in ids]
        name: str = part
        if part in ("model", "comparator"):
            name = stem = given.get("name") or stem_of(uploads[0].file_name)[:190] or part
            numbered = (f"{stem}-{number}" for number in count(2))
            while name in names:
                name = next(numbered)
            names.add(name)
        return InputFile(
            part,
            name,
            uploads,
            dict(given.get("column_mapping", {})),
            dict(given.get("options", {})),
            request.get("window", {}).get("value_column"),
        )

    def optional(part: Part) -> InputFile | None:
        return file(part, request[part]) if part in request else None

    labels = optional("labels")
    if labels and request.get("slices"):
        labels.mapping["slices"] = request["slices"]
    return InputFiles(
        labels=labels,
        events=optional("events"),
        model=optional("model"),
        comparators=[file("comparator", each) for each in request.get("comparators", ())],
        test_ids=optional("test_ids"),
        window=request.get("window", {}),
    )


def _names_in(mapping: Any) -> Iterator[str]:
    if isinstance(mapping, str):
        yield mapping
    else:
        for inner in mapping.values() if isinstance(mapping, dict) else mapping:
            yield from _names_in(inner)
