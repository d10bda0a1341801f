"""The step that shows each file and asks what its columns are."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from django import forms

from comparators.pages import score_columns, score_options
from comparators.services import lasting_options
from tessera_core.datasets.pages.builds import overlap_fields
from tessera_core.datasets.pages.labels import (
    ABOUT_WEIGHTS,
    TASKS,
    finish_window,
    outcome_options,
    window_section,
)
from tessera_core.datasets.pages.mapping import Preview, entity_type_field, sample_of, time_options
from tessera_core.datasets.pages.sources import (
    amount_choices,
    conditions,
    event_columns,
    finish_events,
    spell_conditions,
)
from tessera_core.declarations import UNKNOWN_TYPE
from tessera_core.errors import InvalidArgument, Refusal
from tessera_core.pages import fields
from tessera_core.pages.forms import Section, flattened
from tessera_core.tables.columns import column_key
from tessera_core.uploads.models import Upload
from tessera_core.uploads.services import require_usable
from tessera_flows.bakeoffs.declarations import NewBakeoff
from tessera_flows.bakeoffs.models import Bakeoff
from tessera_flows.bakeoffs.pages.files import OF_SOURCES, TITLES, Step, files_in
from tessera_flows.bakeoffs.services import start_bakeoff
from tessera_flows.bakeoffs.terms import can_learn

if TYPE_CHECKING:
    from tessera_flows.bakeoffs.files import InputFile

# What this step decides. The rest of an earlier request is carried over.
_DECIDED_HERE = {*TITLES, "models", "comparators", "window", "slices", "entity_type", "test_from"}
_ABOUT_THE_ID = "Rows with one id are one entity. Left open, it is chosen from all the rows."
_ABOUT_THE_TYPE = (
    "Who or what a row is about. Reports use the word, and only deletions of this type cut these "
    "files."
)
# For each kind of score: its list in the request, and the field that ticks its columns.
_SCORES = {"model": ("models", "Model columns"), "comparator": ("comparators", "Today's columns")}
_TIMES = (".as_of", ".as_of_value", ".observed_at", ".observed_at_value")


@dataclass(frozen=True)
class DraftFile:
    path: str  # in the request
    file: "InputFile"
    sample: Preview


class Columns(Step):
    title = "Confirm the columns"
    about = "Those that left no doubt are filled in."
    step = "Columns"
    button = "Check the files"
    template = "bakeoffs/columns.html"
    declaration = NewBakeoff

    @cached_property
    def draft(self) -> dict[str, Any]:
        """The earlier request, if any, with these uploads in it."""
        if not any(self.uploads[part] for part in OF_SOURCES):
            raise InvalidArgument("no_files", "Start a bake-off by dropping its files.")
        earlier = self.earlier_request
        request = {name: each for name, each in earlier.items() if name not in TITLES}
        for part in ("labels", "test_ids"):
            for upload in self.uploads[part]:
                request[part] = self._as_before(earlier.get(part, {}), upload)
        if self.uploads["events"]:
            request["events"] = self._events_as_before(earlier.get("events", {}))
        for part, (field, _) in _SCORES.items():
            given = files_in(earlier, part)
            before = {self._name_of(each): each for each in given if "upload_id" in each}
            request[field] = [
                self._as_before(before.get(each.id) or before.get(each.file_name, {}), each)
                for each in self.uploads[part]
            ] + [each for each in given if "upload_id" not in each and "labels" in request]
        return _with_a_lone_model(request)

    def _events_as_before(self, events: dict[str, Any]) -> dict[str, Any]:
        """An export's date goes when its file does, even if the successor has the same name."""
        uploads, options = self.uploads["events"], events.get("options", {})
        kept = [each for each in uploads if each.id in events.get("upload_ids", ())]
        names = {name for each in kept for name in (each.id, each.file_name)}
        dates = {name: at for name, at in options.get("exported_at", {}).items() if name in names}
        return events | {
            "upload_ids": [each.id for each in uploads],
            "options": {k: v for k, v in (options | {"exported_at": dates}).items() if v != {}},
        }

    def _name_of(self, file: dict[str, Any]) -> str:
        """Its id if it is still among the files, or else the name that its successor would have."""
        upload = self.actor.get(Upload.objects.all(), file["upload_id"])
        return (
            upload.id if any(upload in each for each in self.uploads.values()) else upload.file_name
        )

    def _as_before(self, file: dict[str, Any], upload: Upload) -> dict[str, Any]:
        """Columns and options hold for a file of the same name, but its dates are its own."""
        if not (file and self._name_of(file) in (upload.id, upload.file_name)):
            return {"upload_id": upload.id}
        if file["upload_id"] == upload.id:
            return file
        return file | {"upload_id": upload.id, "options": lasting_options(file.get("options", {}))}

    @cached_property
    def files(self) -> list[DraftFile]:
        """Columns that the request leaves open are filled in where only one is possible."""
        from tessera_flows.bakeoffs.choosing import Chooser  # These load polars.
        from tessera_flows.bakeoffs.files import files_of

        files = files_of(self.actor, self.draft)
        samples = {file: _sample(file) for file in files}
        for file, sample in samples.items():
            file.columns = sample.columns
        usable = files.without({file for file, sample in samples.items() if sample.fault})
        Chooser(usable, ignore_times=False).propose_columns()
        paths = {file: f"comparators.{place}" for place, file in enumerate(files.comparators)}
        if "models" in self.draft:
            paths |= {file: f"models.{place}" for place, file in enumerate(files.models)}
        return [
            DraftFile(paths.get(file, file.part), file, samples[file.table or file])
            for file in files.with_columns
        ]

    def context(self) -> dict[str, Any]:
        names = {each.file.name for each in self.files}
        faults = [each for each in self._faults() if each.get("file") not in names]
        return {"faults": faults, "taken": self.taken}

    def _faults(self) -> list[dict[str, Any]]:
        """Those of the earlier check, unless its files have been changed since."""
        is_unchanged = not (set(TITLES) & set(self.request.GET) or self.taken)
        return faults_of(self.earlier) if self.earlier and is_unchanged else []

    def sections(self) -> Sequence[Section]:
        whole = Section(
            "The whole test",
            {"entity_type": entity_type_field(_ABOUT_THE_TYPE, required=True)},
            folded={
                "test_from": fields.moment("Test only from", "Earlier targets are for training."),
                "ignore_times": fields.switch(
                    "Take all files as one moment", "Then nothing shows if a score saw its outcome."
                ),
            },
        )
        return [*(section for each in self.files for section in self._sections_of(each)), whole]

    def _sections_of(self, draft: DraftFile) -> Iterator[Section]:
        part, sample, prefix = draft.file.part, draft.sample, f"{draft.path}."
        faults = [each for each in self._faults() if each.get("file") == draft.file.name]
        if draft.file.table:
            options = {} if sample.fault else score_options(sample, prefix)
            facts: dict[str, Any] = {"faults": faults}
            yield Section(
                f"The column {draft.file.name}", {}, "", options, "bakeoffs/column.html", facts
            )
            return
        shown, folded = ({}, {}) if sample.fault else _fields_of(draft.file, sample, prefix)
        if part == "labels" and not sample.fault:
            is_alone = not any(self.uploads[each] for each in TITLES if each != "labels")
            has_scores = draft.file.holds_scores
            (shown if is_alone or has_scores else folded).update(_score_columns(sample))
            if is_alone:
                shown[f"{prefix}column_mapping.entity_id"] = sample.column(
                    "Entity id", _ABOUT_THE_ID
                )
                folded["each_row"] = fields.switch(
                    "Take each row as an entity", "Even if ids repeat."
                )
        facts = {"sample": sample, "faults": faults, "others": draft.file.uploads[1:]}
        yield Section(TITLES[part], shown, "", folded, "bakeoffs/file.html", facts)
        if part == "events":
            if not sample.fault:
                yield conditions(sample, prefix, given=draft.file.options)
            if "labels" not in self.draft:
                yield window_section("window.", amount_choices(sample, draft.file.mapping))

    def initial(self) -> dict[str, Any]:
        values = flattened(self.draft)
        for each in self.files:
            file = each.file
            chosen = {"name": file.name, "column_mapping": file.mapping, "options": file.options}
            values |= flattened(chosen, f"{each.path}.")
            if file.part == "model":
                values[f"{each.path}.column_mapping.scores"] = _as_lines(
                    file.mapping.get("scores", {})
                )
            if file.table and "score" in file.mapping:
                values.setdefault(f"{file.part}_columns", []).append(file.mapping["score"])
        values["each_row"] = flattened(self.draft).get("labels.column_mapping.entity_id") == ""
        if values.get("entity_type", UNKNOWN_TYPE) == UNKNOWN_TYPE:
            values["entity_type"] = _type_named_by(self.files[0].file.mapping.get("entity_id", ""))
        values = spell_conditions(values)
        classes = values.get("window.classes", ())
        return values | {"window.classes": {each["class"]: each.get("min", 0) for each in classes}}

    def body(self, values: dict[str, Any]) -> dict[str, Any]:
        if values["ignore_times"]:
            values = {name: each for name, each in values.items() if not name.endswith(_TIMES)}
        values = dict(values)
        each_row = values.pop("each_row", False)
        ticked = {part: values.pop(f"{part}_columns", []) for part in _SCORES}
        for each in self.files:
            ids = [upload.id for upload in each.file.uploads]
            if each.file.table:
                values[f"{each.path}.name"] = each.file.name
                own = {k: v for k, v in each.file.mapping.items() if k != "entity_id"}
                values[f"{each.path}.column_mapping"] = own
            elif each.file.part == "events":
                values["events.upload_ids"] = ids
            else:
                values[f"{each.path}.upload_id"] = ids[0]
        body = _with_columns(super().body(values), ticked)
        given = self.draft.get("labels", {}).get("column_mapping", {})
        if "scored_at" in given:  # Only a remedy sets it.
            body["labels"].setdefault("column_mapping", {})["scored_at"] = given["scored_at"]
        if each_row:
            body["labels"].setdefault("column_mapping", {})["entity_id"] = ""
        if events := body.get("events"):
            finish_events(events, given=self.draft["events"].get("options"))
            # None means none, where the API would take silence as leave to choose.
            none = {"values": [], "event_id": ""}
            events["column_mapping"] = none | events.get("column_mapping", {})
        if "window" in body:
            finish_window(body["window"])
        carried = {name: each for name, each in self.draft.items() if name not in _DECIDED_HERE}
        if not can_learn(body := carried | body):
            body.pop("reference_checks", None)
        sliced = set(map(column_key, body.get("slices", ())))
        groups = body.pop("reference_groups", {})  # One goes when its slice column does.
        kept = {name: each for name, each in groups.items() if column_key(name) in sliced}
        return body | ({"reference_groups": kept} if kept else {})

    def submit(self, **body: Any) -> Bakeoff:
        return start_bakeoff(self.actor, is_check=True, **body)


def _with_columns(request: dict[str, Any], ticked: dict[str, list[str]]) -> dict[str, Any]:
    """Its scores that are single columns of the outcomes become those that were ticked."""
    lists = {}
    for part, (field, _) in _SCORES.items():
        columns = {
            column: {"name": column, "column_mapping": {"score": column}} for column in ticked[part]
        }
        others = []
        for each in files_in(request, part):
            column = None if "upload_id" in each else each["column_mapping"].get("score")
            if column is None:
                others.append(each)
            elif column in columns:
                columns[column] = each
        lists[field] = [*others, *columns.values()]
    return _with_a_lone_model({k: each for k, each in request.items() if k != "model"} | lists)


def _with_a_lone_model(request: dict[str, Any]) -> dict[str, Any]:
    if len(models := request["models"]) > 1:
        return request
    del request["models"]
    return request | ({"model": models[0]} if models else {})


def faults_of(bakeoff: Bakeoff) -> list[dict[str, Any]]:
    """Its failure, or its preflight's errors, each shaped as a failure with a `file`."""
    if failure := bakeoff.failure:
        return [failure | {"file": failure.get("details", {}).get("file")}]
    return [
        each["facts"] | each | {"reason": each["check"]}
        for each in bakeoff.findings or ()
        if each["severity"] == "error"
    ]


def _sample(file: "InputFile") -> Preview:
    try:
        for upload in file.uploads:
            require_usable(upload)
    except Refusal:
        return Preview(file.uploads[0], fault="This file is no longer stored. Upload it again.")
    return sample_of(file.uploads[0])


def _type_named_by(id_column: str) -> str:
    """`customer` for `Customer ID`, and nothing for a name that does not tell."""
    from tessera_core.tables.column_names import AN_ENTITY  # Loads polars.

    found = AN_ENTITY.match(id_column.lower())
    return found[1] if found else ""


Fields = dict[str, forms.Field]


def _fields_of(file: "InputFile", sample: Preview, prefix: str) -> tuple[Fields, Fields]:
    """Those that are shown, and those that are folded away."""
    part = file.part
    entity: Fields = {
        f"{prefix}column_mapping.entity_id": sample.column("Entity id", required=True)
    }
    if part == "test_ids":
        return entity, {}
    if part == "labels":
        return entity | _outcome_columns(sample, prefix), _outcome_options(sample, prefix)
    if part == "events":
        return (
            entity | event_columns(sample, prefix, given=file.mapping, required=True),
            time_options(prefix) | overlap_fields(f"{prefix}options."),
        )
    options = score_options(sample, prefix)
    if part == "model":
        options[f"{prefix}column_mapping.scores"] = fields.lines(
            "Several scores",
            "In place of Score, a line each: `label = column`, or `label: class = column`.",
            read=_scores_by_label,
        )
    return score_columns(sample, prefix, needs_score=part != "model") | {
        f"{prefix}name": fields.text("Name in the report")
    }, options


def _outcome_columns(sample: Preview, prefix: str) -> Fields:
    return {
        f"{prefix}column_mapping.labels": fields.some_of("Outcomes", sample.names, required=True),
        f"{prefix}column_mapping.observed_at": sample.column(
            "Predicted for", "The moment of the prediction, not of the outcome."
        ),
    }


def _score_columns(sample: Preview) -> Fields:
    about = {"model": "Several are judged together.", "comparator": "What a model has to beat."}
    return {
        f"{part}_columns": fields.some_of(title, sample.names, about[part])
        for part, (_, title) in _SCORES.items()
    }


def _outcome_options(sample: Preview, prefix: str) -> Fields:
    return {
        f"{prefix}options.task": fields.one_of("The outcome is", TASKS, blank="As its values show"),
        **outcome_options(f"{prefix}options."),
        **time_options(prefix),
        f"{prefix}options.observed_at_value": fields.moment("All predicted for", "With no column."),
        f"{prefix}column_mapping.weight": sample.column("Sampling weight", ABOUT_WEIGHTS),
        "slices": fields.some_of("Slices", sample.names, "Groups to break the result down by."),
        f"{prefix}column_mapping.features": fields.some_of(
            "Features", sample.names, "Known at that moment. Reference checks learn on them."
        ),
    }


def _as_lines(scores: dict[str, Any]) -> dict[str, str]:
    return {
        f"{label}: {name}" if name else label: column
        for label, columns in scores.items()
        for name, column in (columns if isinstance(columns, dict) else {"": columns}).items()
    }


def _scores_by_label(lines: list[str]) -> dict[str, Any]:
    scores: dict[str, Any] = {}
    for subject, column in fields.named_words(lines).items():
        label, _, of_class = (part.strip() for part in subject.partition(":"))
        if isinstance(scores.get(label), str) or (label in scores and not of_class):
            raise ValueError(f"Give “{label}” one column, or one for each class.")
        scores[label] = {**scores.get(label, {}), of_class: column} if of_class else column
    return scores
