"""A bake-off's job: prepare its records from the request, and then either check or grade.

Syncing, validating, building and grading are the ordinary jobs, which it runs itself unless a
worker has taken them.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import asdict, replace
from typing import Any

import msgspec
from django.conf import settings
from django.db import transaction

from comparators.models import Comparator, ScoreFile
from evaluations.inputs import Inputs
from evaluations.models import Evaluation, Model
from evaluations.report.wording import masked_in_words
from evaluations.services import request_evaluation
from protocols.models import Protocol
from tessera_core.datasets.definitions import window_task
from tessera_core.datasets.events.doubtful_rows import require_rows_chosen
from tessera_core.datasets.label_tables import without_advice
from tessera_core.datasets.models import Dataset, Label, Source
from tessera_core.entities.coordination import after_erasures, await_begun_deletions
from tessera_core.errors import InvalidArgument, Refusal
from tessera_core.jobs.failures import JobFailure
from tessera_core.jobs.parallel import MOST_THREADS
from tessera_core.jobs.runner import Attempt, run_side_by_side
from tessera_core.projects.access import Actor
from tessera_core.projects.models import Role
from tessera_core.remedies import Remedy
from tessera_core.tables.columns import column_key
from tessera_core.tables.options import READING_OPTIONS
from tessera_core.tables.violations import quoted
from tessera_core.uploads.models import Upload
from tessera_core.uploads.reading import MOST_BYTES_KEPT, read_ahead, reading_once
from tessera_core.uploads.services import abandon_upload
from tessera_flows.bakeoffs.choosing import Chooser
from tessera_flows.bakeoffs.declarations import Finding, NewBakeoff, Stage
from tessera_flows.bakeoffs.files import InputFile, files_of
from tessera_flows.bakeoffs.models import Bakeoff
from tessera_flows.bakeoffs.one_table import keyed_copy, needs_keys, require_no_hindsight
from tessera_flows.bakeoffs.outcomes import infer_task
from tessera_flows.bakeoffs.preflight import fault, preflight
from tessera_flows.bakeoffs.records import RecordMaker, settled
from tessera_flows.bakeoffs.terms import checks_of, protocol_of

_WINDOW_NAMES = {"none": "churned", "any": "returned", "count": "events", "sum": "total"}
# In bytes. Fewer are not worth a thread, and more should not be in memory at once.
_SIDE_BY_SIDE = range(1 << 24, 1 << 30)
_BUILD_OPTIONS = ("repeated_events", "exported_at")


@after_erasures
def run_bakeoff(bakeoff: Bakeoff, attempt: Attempt) -> None:
    while True:
        run = BakeoffRun(bakeoff, attempt)
        findings: list[Finding] = []
        evaluation = None
        # Of several files of events, each is held only by the job that syncs it.
        tables = [file.uploads[0] for file in run.files if len(file.uploads) == 1]
        with reading_once(tables), run.cleanup, run.noting_faults():
            read_ahead(tables)
            run.read_files()
            if run.labels and bakeoff.is_check:
                findings = run.check()
            elif run.labels and run.faults:
                run.dataset(None)  # It may find faults in the outcomes as well.
            elif run.labels:
                evaluation = run.grade()
        if not run.lost_a_file_meanwhile():
            break
    if bakeoff.is_check:
        run.step(1.0)
        found = [*map(fault, run.faults), *findings]
        attempt.succeed(status=Bakeoff.Status.SUCCEEDED, findings=list(map(asdict, found)))
    elif run.faults:
        raise JobFailure.together(run.faults)
    else:
        attempt.succeed(status=Bakeoff.Status.SUCCEEDED, evaluation=evaluation)


class BakeoffRun:
    """Turns the request into records. What is at fault in it collects in `faults`."""

    def __init__(self, bakeoff: Bakeoff, attempt: Attempt) -> None:
        self._request: NewBakeoff = bakeoff.request
        self._bakeoff, self._attempt = bakeoff, attempt
        self.cleanup = ExitStack()
        self._actor = Actor(bakeoff.requested_by, bakeoff.environment, Role.ANALYST)
        self._records = RecordMaker(self._actor, self._request["entity_type"])
        self.files = files_of(self._actor, self._request)
        self._chooser = Chooser(self.files, ignore_times=self._request["ignore_times"])
        self._event_source_ids = list(self._request.get("event_source_ids", ()))
        self._scores: dict[InputFile, ScoreFile] = {}
        self.labels: list[Label] = []
        self.faults: list[JobFailure] = []

    def read_files(self) -> None:
        """A file that is refused goes into `faults`, and the others are still read."""
        try:
            self._chooser.choose_columns()
        finally:
            self.step(Stage.READING_THE_OUTCOMES)
        if self.files.labels and self.files.labels.holds_scores:
            self._key_rows(self.files.labels)
        self._spare_memory()
        with self.noting_faults():
            self.labels = self._labels()
        self._spare_memory()
        self.step(Stage.READING_THE_SCORES)
        # All are registered before any is waited for, so that workers can validate them together.
        for file in self.files.scores:
            if self.labels or "scores" not in file.mapping:
                with self.noting_faults(), file.blamed():
                    self._scores[file] = self._records.score_file(file, self._score_mapping(file))
        apart = [each for file, each in self._scores.items() if not file.table]
        if sum(each.upload.size_bytes or 0 for each in apart) in _SIDE_BY_SIDE:
            run_side_by_side(apart, min(len(apart), settings.TESSERA_RESERVED_CPUS, MOST_THREADS))
        for file, score_file in self._scores.items():
            with self.noting_faults(), file.blamed():
                settled(score_file)
            if not file.table:
                file.free_contents()
        self.step(Stage.BUILDING_THE_TEST_SET)

    def _spare_memory(self) -> None:
        for file in self.files:
            if (file.uploads[0].size_bytes or 0) > MOST_BYTES_KEPT:
                file.free_contents()

    def _key_rows(self, table: InputFile) -> None:
        with table.blamed():
            require_no_hindsight(table)
            entity_type = self._request["entity_type"]
            copy = needs_keys(table) and keyed_copy(self._actor, table, entity_type, self._attempt)
        if copy:
            self._bakeoff.uploads.add(copy)
            self.cleanup.callback(abandon_upload, self._actor, copy.id)
            self.cleanup.enter_context(reading_once([copy]))
            table.uploads = [copy]
        for file in self.files.scores:
            if file.table:
                with file.blamed():
                    file.follow_table()

    def check(self) -> list[Finding]:
        # Declared only to be checked: a protocol must not be on record as older than it is.
        with transaction.atomic():
            protocol = self._protocol()
            transaction.set_rollback(True)
        inputs = self._inputs(self.dataset(None), protocol)
        self.step(Stage.CHECKING)
        found = preflight(inputs, self.noting_faults)
        return [replace(each, remedies=list(self._in_own_terms(each.remedies))) for each in found]

    def grade(self) -> Evaluation:
        protocol = self._protocol()
        inputs = self._inputs(self.dataset(protocol), protocol)
        self.step(Stage.GRADING)

        def evaluated(model_id: str | None) -> Evaluation:
            evaluation = request_evaluation(
                self._actor,
                protocol_id=protocol.id,
                dataset_id=inputs.dataset.id,
                model_id=model_id,
                candidate_ids=inputs.candidate_ids,
                slots=inputs.slots,
                seed=inputs.seed,
            )
            return settled(evaluation)

        evaluation = evaluated(inputs.model.id if inputs.model else None)
        if not inputs.candidates:
            return evaluation
        board = msgspec.json.decode(evaluation.report_json)["leaderboard"]
        first = Evaluation.objects.get(id=board["first_report_id"])
        is_at_hand = first.status == Evaluation.Status.SUCCEEDED and not first.archived_at
        return first if is_at_hand else evaluated(first.model_id)

    def step(self, fraction: float) -> None:
        """Saves the choices as it goes: they often explain a failure."""
        await_begun_deletions(self._actor.environment.id, self._attempt)
        self._attempt.report_progress(fraction, choices=self._chooser.choices)

    @contextmanager
    def noting_faults(self) -> Iterator[None]:
        try:
            yield
        except (JobFailure, Refusal) as error:
            failure = JobFailure.of(error)
            facts: dict[str, Any] = {"remedies": list(self._in_own_terms(failure.remedies))}
            self.faults.append(JobFailure(**failure.record | facts))

    def _in_own_terms(self, remedies: list[Remedy]) -> Iterator[Remedy]:
        """A build's `split` becomes the field that gives it, unless the request has the other."""
        request = self._request
        for remedy in remedies:
            split = remedy.settings.get("split")
            if not split:
                yield remedy
            elif split["method"] == "temporal" and "test_ids" not in request:
                yield replace(remedy, settings={"test_from": split["test_from"]})
            elif split["method"] == "listed" and "test_from" not in request:
                mapping = {"entity_id": split["entity_id_column"]}
                [file] = (each for each in self.files.models if each.name == remedy.file)
                listed = {"upload_id": file.uploads[0].id, "column_mapping": mapping}
                yield replace(remedy, settings={"test_ids": listed})

    def lost_a_file_meanwhile(self) -> bool:
        """Another bake-off or a deletion may have given an upload a new file under this one."""
        if not any(each.record["reason"] == "file_missing" for each in self.faults):
            return False
        keys = {upload.id: upload.storage_key for file in self.files for upload in file.uploads}
        return keys != dict(Upload.objects.filter(id__in=keys).values_list("id", "storage_key"))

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
            events.free_contents()
        if outcomes is None:
            return [self._derived_label(source)]
        with outcomes.blamed():
            return self._table_labels(outcomes)

    def _score_mapping(self, file: InputFile) -> dict[str, Any]:
        """With any `scores` keyed by the labels' ids, in place of their names."""
        if "scores" not in file.mapping:
            return dict(file.mapping)
        ids = {column_key(label.name): label.id for label in self.labels}
        scores = {column_key(name): each for name, each in file.mapping["scores"].items()}
        if "score" in file.mapping or not scores.keys() <= ids.keys():
            names = ", ".join(quoted(label.name) for label in self.labels)
            message = f"In place of `score`, key `scores` by the labels' names: {names}."
            raise InvalidArgument("invalid_value", message)
        return file.mapping | {"scores": {ids[key]: each for key, each in scores.items()}}

    def _protocol(self) -> Protocol:
        terms = protocol_of(self._request, self.labels, self._comparator_ids())
        return self._records.protocol(**terms)

    def _inputs(self, dataset: Dataset, protocol: Protocol) -> Inputs:
        """As an evaluation would have them."""
        ids, scores = self._comparator_ids(), self._scores.values()
        models = [each for each in scores if isinstance(each, Model)]
        return Inputs(
            dataset=dataset,
            protocol=protocol,
            model=next(iter(models), None),
            candidates=models if len(models) > 1 else [],
            comparators=[each for each in scores if isinstance(each, Comparator)],
            seed=self._request["seed"],
            slots={name: ids[name] for name in self._request.get("comparator_slots", ())},
        )

    def _comparator_ids(self) -> dict[str, str]:
        return {file.name: each.id for file, each in self._scores.items() if file.part != "model"}

    def dataset(self, protocol: Protocol | None) -> Dataset:
        events = self.files.events
        try:
            dataset = self._records.dataset(
                protocol,
                label_ids=[label.id for label in self.labels],
                split=self._split(),
                event_source_ids=self._event_source_ids,
                **(self._build_options(events) if events else {}),
            )
        except JobFailure as failure:
            # A build reads the outcomes, and takes the events' options for files that overlap.
            keys = {key for each in failure.remedies for key in each.settings}
            file = events if keys & set(_BUILD_OPTIONS) else self.files.labels
            is_about_it = keys or "label" in failure.record.get("details", {})
            with file.blamed() if file and is_about_it else nullcontext():
                # A bake-off's files are simply sent again, so there is no upload to withdraw.
                raise without_advice(failure) from None
        if self.files.labels and not self.files.labels.holds_scores:
            self.files.labels.free_contents()
        for label, counts in zip(self.labels, (dataset.manifest or {})["labels"], strict=True):
            if masked := counts["n_masked"]:
                self._chooser.note(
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
            self._chooser.note("split", "half of the entities train the reference checks")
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
        file.parse_once()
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
        shared = {key: each for key, each in shared.items() if each}
        if "weight" in mapping:
            shared["weight_column"] = mapping["weight"]
        worth = {"worth_column": mapping["worth"]} if "worth" in mapping else {}
        return [
            self._records.label(
                name=column,
                task=task,
                definition=shared
                | (worth if task == Label.Task.BINARY else {})
                | {"value_column": column},
                **_only(options, "positive_value", "maturation_days"),
            )
            for column, task in tasks.items()
        ]

    def _tasks(self, file: InputFile) -> dict[str, str]:
        columns = file.mapping["labels"]
        if file.has_task:
            return dict.fromkeys(columns, file.options.get("task", Label.Task.BINARY.value))
        id_column = file.mapping["entity_id"]
        tasks = {each: str(infer_task(file.uploads[0], each, beside=id_column)) for each in columns}
        for column, task in tasks.items():
            self._chooser.note("task", f"{quoted(column)} is {task}", file)
        return tasks


def _only(fields: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: fields[name] for name in names if name in fields}
