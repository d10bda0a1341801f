"""The step that shows each file and asks what its columns are."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from django import forms

from comparators.pages.registering import score_columns, score_options
from evaluations.bakeoffs.models import Bakeoff
from evaluations.bakeoffs.serializers import NewBakeoff
from evaluations.bakeoffs.services import start_bakeoff
from foundation.datasets.pages.builds import REPEATS
from foundation.datasets.pages.labels import TASKS, finish_window, outcome_options, window_section
from foundation.datasets.pages.mapping import Sample, entity_type_field, time_options
from foundation.datasets.pages.sources import MOST_FILES, conditions, event_columns, type_conditions
from foundation.errors import InvalidArgument
from foundation.pages import fields
from foundation.pages.forms import FormPage, Section, flattened
from foundation.uploads.pages import Files, store_file
from protocols.consistency import MOST_COMPARATORS

if TYPE_CHECKING:
    from evaluations.bakeoffs.pages.drafts import DraftFile

TITLES = {
    "labels": "Outcomes",
    "events": "Events",
    "model": "The model's scores",
    "comparator": "Today's scores",
    "test_ids": "Test ids",
}
_OF_SOURCES = ("labels", "events")
# What this step decides. The rest of an earlier request is carried over.
_DECIDED_HERE = {*TITLES, "comparators", "window", "slices", "entity_type", "test_from"}


def drop_zone(part: str, label: str, about: str = "", *, most: int = 1) -> Files:
    most = MOST_FILES if part == "events" else most
    return Files(label, about, for_source=part in _OF_SOURCES, most=most)


def store_files(page: FormPage, part: str, files: Sequence[Any]) -> list[str]:
    return [store_file(page.actor, file, is_for_source=part in _OF_SOURCES).id for file in files]


class Columns(FormPage):
    """The query gives uploads by their parts or, as `like`, a bake-off to begin from."""

    section = "bakeoffs"
    template = "bakeoffs/step.html"
    title = "Confirm the columns"
    about = "Those that left no doubt are filled in."
    step = "Columns"
    button = "Check the files"
    shape = NewBakeoff

    @cached_property
    def earlier(self) -> Bakeoff | None:
        like = self.request.GET.get("like")
        return self.actor.get(Bakeoff.objects.all(), like) if like else None

    @cached_property
    def draft(self) -> dict[str, Any]:
        if self.earlier:
            return dict(self.earlier.request)
        query = self.request.GET
        request: dict[str, Any] = {
            part: {"upload_id": query[part]}
            for part in ("labels", "model", "test_ids")
            if part in query
        }
        if events := query.getlist("events")[:MOST_FILES]:
            request["events"] = {"upload_ids": events}
        if not set(_OF_SOURCES) & set(request):
            raise InvalidArgument("no_files", "Start a bake-off by dropping its files.")
        comparators = query.getlist("comparator")[:MOST_COMPARATORS]
        return request | {"comparators": [{"upload_id": each} for each in comparators]}

    @cached_property
    def files(self) -> list["DraftFile"]:
        from evaluations.bakeoffs.pages.drafts import draft_files  # Loads polars.

        return draft_files(self.actor, self.draft)

    def context(self) -> dict[str, Any]:
        names = {each.file.name for each in self.files}
        return {"faults": [each for each in self._faults() if each.get("file") not in names]}

    def _faults(self) -> list[dict[str, Any]]:
        return faults_of(self.earlier) if self.earlier else []

    def sections(self) -> Sequence[Section]:
        whole = Section(
            "The whole test",
            {"entity_type": entity_type_field("Reports use the word, and deletions go by it.")},
            folded={
                "test_from": fields.moment("Test only from", "Earlier targets are for training."),
                "ignore_times": fields.switch(
                    "Take all files as one moment", "Then nothing shows if a score saw its outcome."
                ),
            },
        )
        return [*(section for each in self.files for section in self._sections_of(each)), whole]

    def _sections_of(self, draft: "DraftFile") -> Iterator[Section]:
        part, sample, prefix = draft.file.part, draft.sample, f"{draft.path}."
        faults = [each for each in self._faults() if each.get("file") == draft.file.name]
        shown, folded = ({}, {}) if sample.fault else _fields_of(part, sample, prefix)
        for field in shown.values():
            field.required = False  # A file that takes its place may have other columns.
        another = {f"{prefix}replacement": drop_zone(part, "Replace this file")}
        (shown if faults or sample.fault else folded).update(another)
        facts = {"sample": sample, "faults": faults, "others": len(draft.file.uploads) - 1}
        yield Section(TITLES[part], shown, "", folded, "bakeoffs/file.html", facts)
        if part == "events":
            if not sample.fault:
                yield conditions(sample, prefix)
            if "labels" not in self.draft:
                yield window_section("window.", sample.names)

    def initial(self) -> dict[str, Any]:
        values = flattened(self.draft)
        for each in self.files:
            file = each.file
            chosen = {"name": file.name, "column_mapping": file.mapping, "options": file.options}
            values |= flattened(chosen, f"{each.path}.")
        values["model.column_mapping.scores"] = {
            f"{label}: {name}" if name else label: column
            for label, columns in values.get("model.column_mapping.scores", {}).items()
            for name, column in (columns if isinstance(columns, dict) else {"": columns}).items()
        }
        for name, value in values.items():
            if ".where." in name and isinstance(value, list):
                values[name] = ", ".join(map(str, value))
        classes = values.get("window.classes", ())
        return values | {"window.classes": {each["class"]: each.get("min", 0) for each in classes}}

    def body(self, values: dict[str, Any]) -> dict[str, Any]:
        for each in self.files:
            part = each.file.part
            replaced = store_files(self, part, values.pop(f"{each.path}.replacement"))
            ids = replaced or [upload.id for upload in each.file.uploads]
            if part == "events":
                values["events.upload_ids"] = ids
            else:
                values[f"{each.path}.upload_id"] = ids[0]
        body = super().body(values)
        type_conditions(body.get("events", {}).get("options", {}))
        if "window" in body:
            finish_window(body["window"])
        return {name: each for name, each in self.draft.items() if name not in _DECIDED_HERE} | body

    def submit(self, **body: Any) -> Bakeoff:
        return start_bakeoff(self.actor, is_check=True, **body)


def faults_of(bakeoff: Bakeoff) -> list[dict[str, Any]]:
    """Its failure, or its preflight's errors, each shaped as a failure with a `file`."""
    if failure := bakeoff.failure:
        return [failure | {"file": failure.get("details", {}).get("file")}]
    return [
        each["facts"] | {"reason": each["check"], "message": each["message"], "file": each["file"]}
        for each in bakeoff.findings or ()
        if each["severity"] == "error"
    ]


Fields = dict[str, forms.Field]


def _fields_of(part: str, sample: Sample, prefix: str) -> tuple[Fields, Fields]:
    """Those that are shown, and those that are folded away."""
    entity: Fields = {
        f"{prefix}column_mapping.entity_id": sample.column("Entity id", required=True)
    }
    if part == "test_ids":
        return entity, {}
    if part == "labels":
        return entity | _outcome_columns(sample, prefix), _outcome_options(sample, prefix)
    if part == "events":
        repeats = fields.one_of("Rows that are in several files", REPEATS, blank="Are a fault")
        return (
            entity | event_columns(sample, prefix, required=True),
            time_options(prefix) | {f"{prefix}options.repeated_events": repeats},
        )
    options = score_options(prefix)
    if part == "model":
        options[f"{prefix}column_mapping.scores"] = fields.lines(
            "Several scores",
            "In place of Score, a line each: `label = column`, or `label: class = column`.",
            read=_scores_by_label,
        )
    return score_columns(sample, prefix) | {
        f"{prefix}name": fields.text("Name in the report")
    }, options


def _outcome_columns(sample: Sample, prefix: str) -> Fields:
    return {
        f"{prefix}column_mapping.labels": fields.some_of("Outcomes", sample.names),
        f"{prefix}column_mapping.observed_at": sample.column(
            "Predicted for", "The moment of the prediction, not of the outcome."
        ),
    }


def _outcome_options(sample: Sample, prefix: str) -> Fields:
    return {
        f"{prefix}options.task": fields.one_of("The outcome is", TASKS, blank="As its values show"),
        **outcome_options(f"{prefix}options."),
        **time_options(prefix),
        f"{prefix}options.observed_at_value": fields.moment("All predicted for", "With no column."),
        "slices": fields.some_of("Slices", sample.names, "Groups to break the result down by."),
        f"{prefix}column_mapping.features": fields.some_of(
            "Features", sample.names, "Known at that moment. Reference checks learn on them."
        ),
    }


def _scores_by_label(lines: list[str]) -> dict[str, Any]:
    scores: dict[str, Any] = {}
    for subject, column in fields.named_words(lines).items():
        label, _, of_class = (part.strip() for part in subject.partition(":"))
        if isinstance(scores.get(label), str) or (label in scores and not of_class):
            raise ValueError(f"Give “{label}” one column, or one for each class.")
        scores[label] = {**scores.get(label, {}), of_class: column} if of_class else column
    return scores
