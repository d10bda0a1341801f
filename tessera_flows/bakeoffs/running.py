"""A bake-off's job: prepare its records from the request, and then either check or grade.

Syncing, validating, building and grading are the ordinary jobs, which it runs itself unless a
worker has taken them.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, replace
from typing import Any, cast

from django.db import transaction

from comparators.models import Comparator, ScoreFile
from evaluations.inputs import Inputs
from evaluations.models import Evaluation, Model
from evaluations.report.wording import masked_in_words
from evaluations.services import request_evaluation
from protocols.models import Protocol
from tessera_core.datasets.definitions import window_task
from tessera_core.datasets.events.doubtful_rows import require_rows_chosen
from tessera_core.datasets.models import Dataset, Label, Source
from tessera_core.entities.coordination import after_erasures, await_begun_deletions
from tessera_core.errors import InvalidArgument, Refusal
from tessera_core.jobs.failures import JobFailure
from tessera_core.jobs.runner import Attempt
from tessera_core.projects.access import Actor
from tessera_core.projects.models import Role
from tessera_core.remedies import Remedy
from tessera_core.tables.columns import column_key
from tessera_core.tables.options import READING_OPTIONS
from tessera_core.tables.violations import quoted
from tessera_core.uploads.models import Upload
from tessera_core.uploads.reading import reading_once
from tessera_flows.bakeoffs.choosing import Chooser
from tessera_flows.bakeoffs.declarations import Finding, NewBakeoff
from tessera_flows.bakeoffs.files import InputFile, files_of
from tessera_flows.bakeoffs.label_task import infer_task
from tessera_flows.bakeoffs.models import Bakeoff
from tessera_flows.bakeoffs.preflight import fault, preflight
from tessera_flows.bakeoffs.records import RecordMaker, settled
from tessera_flows.bakeoffs.remedies import for_bakeoff
from tessera_flows.bakeoffs.terms import checks_of, protocol_of

Step = Callable[[float], None]

_WINDOW_NAMES = {"none": "churned", "any": "returned", "count": "events", "sum": "total"}
_BUILD_OPTIONS = ("repeated_events", "exported_at")


@after_erasures
def run_bakeoff(bakeoff: Bakeoff, attempt: Attempt) -> None:
    actor = Actor(bakeoff.requested_by, bakeoff.environment, Role.ANALYST)

    def step(fraction: float) -> None:
        """Saves the choices as it goes: they often explain a failure."""
        await_begun_deletions(bakeoff.environment_id, attempt)
        attempt.report_progress(fraction, choices=preparation.chooser.choices)

    while True:
        preparation = Preparation(actor, bakeoff.request)
        findings: list[Finding] = []
        evaluation = None
        # Files of events are many and large, so each is held only by the job that syncs it.
        tables = [file.uploads[0] for file in preparation.files if file.part != "events"]
        with reading_once(tables), preparation.noting_faults():
            labels, scores = preparation.read_files(step)
            if labels and bakeoff.is_check:
                findings = _check(preparation, labels, scores, step)
            elif labels and preparation.faults:
                preparation.dataset(labels, None)  # It may find faults in the outcomes as well.
            elif labels:
                evaluation = _grade(actor, preparation, labels, scores, step)
        if not preparation.lost_a_file_meanwhile():
            break
    if bakeoff.is_check:
        step(1.0)
        found = [replace(e, remedies=preparation.in_own_terms(e.remedies)) for e in findings]
        found = [*map(fault, preparation.faults), *found]
        attempt.succeed(status=Bakeoff.Status.SUCCEEDED, findings=list(map(asdict, found)))
    elif preparation.faults:
        raise JobFailure.together(preparation.faults)
    else:
        attempt.succeed(status=Bakeoff.Status.SUCCEEDED, evaluation=evaluation)


def _check(
    preparation: "Preparation", labels: list[Label], scores: dict[InputFile, ScoreFile], step: Step
) -> list[Finding]:
    # Declared only to be checked: a protocol must not be on record as older than it is.
    with transaction.atomic():
        protocol = preparation.protocol(labels, scores)
        transaction.set_rollback(True)
    inputs = preparation.inputs(preparation.dataset(labels, None), protocol, scores)
    step(0.7)
    return list(preflight(inputs, preparation.noting_faults))


def _grade(
    actor: Actor,
    preparation: "Preparation",
    labels: list[Label],
    scores: dict[InputFile, ScoreFile],
    step: Step,
) -> Evaluation:
    protocol = preparation.protocol(labels, scores)
    inputs = preparation.inputs(preparation.dataset(labels, protocol), protocol, scores)
    step(0.65)
    return settled(
        request_evaluation(
            actor,
            protocol_id=protocol.id,
            dataset_id=inputs.dataset.id,
            model_id=inputs.model.id if inputs.model else None,
            slots=inputs.slots,
            seed=inputs.seed,
        )
    )


class Preparation:
    """Turns the request into records. What is at fault in it collects in `faults`."""

    def __init__(self, actor: Actor, request: NewBakeoff) -> None:
        self._request = request
        self._records = RecordMaker(actor, request["entity_type"])
        self.files = files_of(actor, request)
        self.chooser = Chooser(self.files, ignore_times=request["ignore_times"])
        self._event_source_ids = list(request.get("event_source_ids", ()))
        self.faults: list[JobFailure] = []

    @contextmanager
    def noting_faults(self) -> Iterator[None]:
        try:
            yield
        except (JobFailure, Refusal) as error:
            failure = JobFailure.of(error)
            facts: dict[str, Any] = {"remedies": self.in_own_terms(failure.remedies)}
            self.faults.append(JobFailure(**failure.record | facts))

    def in_own_terms(self, remedies: list[Remedy]) -> list[Remedy]:
        return list(for_bakeoff(remedies, self._request))

    def lost_a_file_meanwhile(self) -> bool:
        """Another bake-off or a deletion may have given an upload a new file under this one."""
        if not any(each.record["reason"] == "file_missing" for each in self.faults):
            return False
        keys = {upload.id: upload.storage_key for file in self.files for upload in file.uploads}
        return keys != dict(Upload.objects.filter(id__in=keys).values_list("id", "storage_key"))

    def read_files(self, step: Step) -> tuple[list[Label], dict[InputFile, ScoreFile]]:
        """A file that is refused goes into `faults`, and the others are still read."""
        try:
            self.chooser.choose_columns()
        finally:
            step(0.1)
        labels: list[Label] = []
        with self.noting_faults():
            labels = self._labels()
        step(0.25)
        # All are registered before any is waited for, so that workers can validate them together.
        scores = {}
        for file in self.files.scores:
            if labels or "scores" not in file.mapping:
                with self.noting_faults():
                    scores[file] = self._score_file(file, labels)
        for file, score_file in scores.items():
            with self.noting_faults(), file.blamed():
                settled(score_file)
        step(0.45)
        return labels, scores

    def _labels(self) -> list[Label]:
        outcomes, events = self.files.labels, self.files.events
        if events:
            options = _only(events.options, *READING_OPTIONS, "where", "all_events")
            with events.blamed():
                source = self._records.source(
                    events, kind=Source.Kind.EVENTS, mapping=events.mapping, options=options
                )
                kinds = self.files.window.get("event_types")
                require_rows_chosen(source, event_types=kinds)
            self._event_source_ids.append(source.id)
        if outcomes is None:
            return [self._derived_label(source)]
        with outcomes.blamed():
            return self._table_labels(outcomes)

    def _score_file(self, file: InputFile, labels: list[Label]) -> ScoreFile:
        """Registered, with its validation queued."""
        mapping = dict(file.mapping)
        with file.blamed():
            if "scores" in mapping:
                ids = {column_key(label.name): label.id for label in labels}
                if "score" in mapping or not set(map(column_key, mapping["scores"])) <= set(ids):
                    names = ", ".join(quoted(label.name) for label in labels)
                    message = f"In place of `score`, key `scores` by the labels' names: {names}."
                    raise InvalidArgument("invalid_value", message)
                mapping["scores"] = {
                    ids[column_key(name)]: each for name, each in mapping["scores"].items()
                }
            return self._records.score_file(file, mapping)

    def protocol(self, labels: list[Label], scores: Mapping[InputFile, ScoreFile]) -> Protocol:
        terms = protocol_of(self._request, labels, self._comparator_ids(scores))
        return self._records.protocol(**terms)

    def inputs(
        self, dataset: Dataset, protocol: Protocol, scores: Mapping[InputFile, ScoreFile]
    ) -> Inputs:
        """As an evaluation would have them."""
        model = scores.get(self.files.model) if self.files.model else None
        ids = self._comparator_ids(scores)
        return Inputs(
            dataset=dataset,
            protocol=protocol,
            model=cast(Model | None, model),
            comparators=[each for each in scores.values() if isinstance(each, Comparator)],
            seed=self._request["seed"],
            slots={name: ids[name] for name in self._request.get("comparator_slots", ())},
        )

    def _comparator_ids(self, scores: Mapping[InputFile, ScoreFile]) -> dict[str, str]:
        return {file.name: scores[file].id for file in self.files.comparators if file in scores}

    def dataset(self, labels: list[Label], protocol: Protocol | None) -> Dataset:
        events = self.files.events
        try:
            dataset = self._records.dataset(
                protocol,
                label_ids=[label.id for label in labels],
                split=self._split(),
                event_source_ids=self._event_source_ids,
                **(self._build_options(events) if events else {}),
            )
        except JobFailure as failure:
            # A build reads the outcomes, and takes the events' options for files that overlap.
            keys = {key for each in failure.remedies for key in each.settings}
            file = events if keys & set(_BUILD_OPTIONS) else self.files.labels
            # A bake-off's files are simply sent again, so there is no upload to withdraw.
            record = dict(failure.record)
            record["message"] = record.pop("fault", record["message"])
            is_about_it = keys or "label" in record.get("details", {})
            with file.blamed() if file and is_about_it else nullcontext():
                raise JobFailure.of_record(record) from None
        for label, counts in zip(labels, (dataset.manifest or {})["labels"], strict=True):
            if masked := counts["n_masked"]:
                self.chooser.note(
                    "masked", f"{quoted(label.name)} leaves out {masked_in_words(masked)}"
                )
        return dataset

    def _build_options(self, events: InputFile) -> dict[str, Any]:
        """The source holds copies of the request's uploads, under ids of their own."""
        options = _only(events.options, *_BUILD_OPTIONS)
        if dates := options.get("exported_at"):
            held = Upload.objects.filter(source_id=self._event_source_ids[-1])
            copies = dict(held.values_list("fingerprint", "id"))
            ids = {each.id: copies.get(each.fingerprint, each.id) for each in events.uploads}
            options["exported_at"] = {ids.get(key, key): date for key, date in dates.items()}
        return options

    def _split(self) -> dict[str, Any]:
        if listed := self.files.test_ids:
            column = listed.mapping["entity_id"]
            return {
                "method": "listed",
                "upload_id": listed.uploads[0].id,
                "entity_id_column": column,
            }
        if "test_from" in self._request:
            return {"method": "temporal", "test_from": self._request["test_from"]}
        train = 0.5 if checks_of(self._request) else 0.0
        if train:
            self.chooser.note("split", "half of the entities train the reference checks")
        return {"method": "entity_hash", "train": train, "val": 0.0, "test": 1 - train, "seed": 0}

    def _derived_label(self, events: Source) -> Label:
        window = self.files.window
        return self._records.label(
            name=f"{_WINDOW_NAMES[window['aggregate']]}_{window['horizon_days']}d",
            task=window_task(window),
            definition={"kind": "event_window", "source_id": events.id, **window},
        )

    def _table_labels(self, file: InputFile) -> list[Label]:
        mapping, options = file.mapping, file.options
        tasks = self._tasks(file)
        source = self._records.source(
            file,
            kind=Source.Kind.TABLE,
            mapping=_only(mapping, "entity_id"),
            options=_only(options, *READING_OPTIONS),
        )
        shared = {
            "kind": "label_table",
            "source_id": source.id,
            "entity_id_column": mapping["entity_id"],
            "observed_at_column": mapping.get("observed_at"),
            "observed_at_value": options.get("observed_at_value"),
            "feature_columns": mapping.get("features"),
            "slice_columns": mapping.get("slices"),
        }
        return [
            self._records.label(
                name=column,
                task=task,
                definition={key: each for key, each in shared.items() if each}
                | {"value_column": column},
                **_only(options, "positive_value", "maturation_days"),
            )
            for column, task in tasks.items()
        ]

    def _tasks(self, file: InputFile) -> dict[str, str]:
        columns = file.mapping["labels"]
        if "task" in file.options or "positive_value" in file.options:
            return dict.fromkeys(columns, file.options.get("task", Label.Task.BINARY.value))
        id_column = file.mapping["entity_id"]
        tasks = {each: str(infer_task(file.uploads[0], each, beside=id_column)) for each in columns}
        for column, task in tasks.items():
            self.chooser.note("task", f"{quoted(column)} is {task}", file)
        return tasks


def _only(fields: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: fields[name] for name in names if name in fields}
