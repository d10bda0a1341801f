"""Fills in each file's columns where only one is possible, and asks about all the rest at once."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from tessera_core.canonical import short_rfc3339
from tessera_core.datasets.declarations import LARGEST_VALUE
from tessera_core.datasets.models import NO_TIME
from tessera_core.jobs.failures import JobFailure
from tessera_core.remedies import Remedy
from tessera_core.roles import Candidates, times
from tessera_core.roles import events as event_roles
from tessera_core.roles.keys import KeyedFile, find_keys, is_unique
from tessera_core.roles.own_key import id_like, own_key
from tessera_core.roles.scores import is_chance_of, outcome_column, score_column
from tessera_core.tables import column_names as names
from tessera_core.tables.columns import column_key
from tessera_core.tables.preview import Profile
from tessera_core.tables.table import Table
from tessera_core.tables.violations import UnusableFile, quoted
from tessera_core.uploads.reading import read_upload_in_parts
from tessera_flows.bakeoffs import outcomes
from tessera_flows.bakeoffs.files import InputFile, InputFiles

_MOST_CANDIDATES = 20
_MOST_VALUES = 8
_MOST_TRIED = 4
_SOME_TIME = "2026-01-01T00:00:00Z"
_ROLES_IN_WORDS = {
    "entity_id": "entity id",
    "labels": "outcome",
    "score": "score",
    "as_of": "scoring time",
    "observed_at": "time of prediction",
    "occurred_at": "time of event",
}


class Chooser:
    def __init__(self, files: InputFiles, *, ignore_times: bool) -> None:
        self._files = files
        self._ignore_times = ignore_times
        self._reads_every_row = True
        self._doubts: list[JobFailure] = []
        self._possible_ids: dict[InputFile, list[Profile]] = {}
        self.choices: list[dict[str, Any]] = []

    def choose_columns(self) -> None:
        """Raises one JobFailure for every doubt, with the reason and details of the first."""
        if untimed := self._choose():
            self._settle_untimed(untimed)
        if self._doubts:
            self._asks_for_task()
            for file in self._files:
                for role in (file.time_role, "score"):
                    self._ask_how_cells_read(file, role)
            raise JobFailure.together(self._doubts)
        self._possible_ids.clear()  # They would keep the files in memory.

    def propose_columns(self) -> None:
        """From the first rows alone, for a person to confirm. What is in doubt stays open."""
        self._reads_every_row = False
        self._choose()
        # The outcome is known by now, and copies of it can show that row numbers join rightly.
        # But a file's last free column would be taken for its id with no such evidence.
        if self._files.labels and all(
            "entity_id" not in file.mapping and len(file.free_columns) > 1 for file in self._files
        ):
            self._choose_ids()

    def note(self, role: str, message: str, file: InputFile | None = None) -> None:
        self.choices.append({"file": file and file.name, "role": role, "message": message})

    def _choose(self) -> list[InputFile]:
        """Returns the files that have no times."""
        labels, events = self._files.labels, self._files.events
        untimed = [file for file in self._files.timed if not self._choose_time(file)]
        self._choose_ids()
        if labels and "labels" not in labels.mapping:
            self._take(labels, "labels", outcome_column(self._data_of(labels)))
        if events:
            self._choose_event_columns(events)
        if labels and labels.holds_scores and self._reads_every_row:
            self._choose_scoring_time(labels)
        for file in self._files.apart:
            if not {"score", "scores"} & set(file.mapping):
                self._choose_score(file)
        for file in self._files:
            # As with an offset in a cell, the option is only for times that name no zone.
            for column in names.named(file.columns_as(file.time_role), names.IN_UTC):
                file.options["timezone"] = "UTC"
                self.note("timezone", f"times in UTC, as {quoted(column.name)} says", file)
        return untimed

    def _choose_time(self, file: InputFile) -> bool:
        """Whether it has a time, or is asked which."""
        role = file.time_role
        has_value = f"{role}_value" in file.options
        if role in file.mapping or self._ignore_times:
            return role in file.mapping or has_value
        find = times.target_time if file.part == "labels" else times.scoring_time
        found = (times.time_of_a_row if file.holds_scores else find)(file.free_columns)
        if has_value:
            # One time for all the rows must not hide a later one in the file.
            telling = names.WHEN_TARGETED if file.part == "labels" else names.WHEN_OBSERVED
            own = names.named(file.free_columns, telling)
            if own := names.not_named(own, names.WHEN_SCORED) if file.holds_scores else own:
                remedy = Remedy(role, "Use the file's own times", {f"{role}_value": None})
                message = f"It has its own times in {_listed(own)}, and was also given one time."
                self._ask(file, "time_overridden", role, message, own, [remedy])
        elif found.columns:
            self._take(file, role, found)
        return has_value or bool(found.columns)

    def _choose_scoring_time(self, table: InputFile) -> None:
        """Only to be checked against each row's own time. A score always serves its own row."""
        has_time = "observed_at" in table.mapping or "observed_at_value" in table.options
        if has_time and not self._ignore_times and "scored_at" not in table.mapping:
            found = filter(times.holds_times, names.named(table.free_columns, names.WHEN_SCORED))
            table.mapping["scored_at"] = columns = [each.name for each in found]
            checked = f"scored_at {', '.join(map(quoted, columns))}"
            self.note("scored_at", checked if columns else "scores as of their rows' time", table)

    def _settle_untimed(self, untimed: list[InputFile]) -> None:
        # Events have times, and so do the targets that they give or describe.
        needs_times = self._files.events or len(untimed) < len(self._files.timed)
        hinting = [file for file in untimed if times.possible_times(file.free_columns)]
        if needs_times or (hinting and not self._ignore_times):
            for file in sorted(untimed, key=lambda file: file not in hinting):
                self._ask_for_time(file)
            return
        for file in untimed:
            file.options[f"{file.time_role}_value"] = NO_TIME
        self.note("time", "all files are taken as one moment, so point in time is not checked")

    def _ask_for_time(self, file: InputFile) -> None:
        role = file.time_role
        columns = list(filter(times.holds_times, times.possible_times(file.free_columns)))
        remedies = _remedies(role, columns)
        if _has_each_entity_once(file) or not columns:
            settings = {f"{role}_value": self._example_time(file)}
            remedies.append(Remedy(role, "Give one time for all its rows", settings, True))
        if not self._files.events and all(map(self._can_be_untimed, self._files.timed)):
            words = "Grade all the files as one moment, with no check for hindsight"
            remedies.append(Remedy(role, words, {"ignore_times": True}))
        moment = "when each prediction is for" if file.part == "labels" else "when it was scored"
        hint = f" It could be {_listed(columns)}." if columns else ""
        self._ask(
            file, "time_required", role, f"No column's name says {moment}.{hint}", columns, remedies
        )

    def _ask_how_cells_read(self, file: InputFile, role: str) -> None:
        """Reading the file would ask next, whichever of the offered columns has this role."""
        offered = [
            remedy.settings[role]
            for doubt in self._doubts
            for remedy in doubt.remedies
            if remedy.file == file.name and role in remedy.settings
        ]
        columns = [each.name for each in file.columns_as(role)] or offered
        faults = [file.first_fault(role, each) for each in dict.fromkeys(columns[:_MOST_TRIED])]
        first = next(iter(faults), None)
        if first and first.remedies and all(e and e.remedies == first.remedies for e in faults):
            self._doubts.append(first)

    def _can_be_untimed(self, file: InputFile) -> bool:
        role = file.time_role
        was_chosen = any((file.name, role) == (e["file"], e["role"]) for e in self.choices)
        was_given = f"{role}_value" in file.options or (role in file.mapping and not was_chosen)
        return not was_given and (file.holds_scores or _has_each_entity_once(file))

    def _example_time(self, file: InputFile) -> str:
        """One that suits the others: no score may be later than its target."""
        anchors = self._files.window.get("anchors", {})
        known = [*anchors.get("at", ()), *filter(None, [anchors.get("from")])]
        is_labels = file.part == "labels"
        for other in self._files.apart if is_labels else filter(None, [self._files.labels]):
            role = other.time_role
            known += filter(None, [other.options.get(f"{role}_value")])
            for column in other.columns_as(role) or times.possible_times(other.free_columns):
                instants = times.rough_times(column, other.options.get("timezone")).drop_nulls()
                known += map(
                    short_rfc3339, instants.sort().gather([0, -1]) if len(instants) else ()
                )
        if not (known or is_labels) and self._files.labels:
            return self._example_time(self._files.labels)
        return str((max if is_labels else min)(known, default=_SOME_TIME))

    def _choose_ids(self) -> None:
        labels = self._files.labels
        is_alone = list(self._files) == [labels] and not self._files.has_stored_events
        if labels and is_alone and not self._reads_every_row:
            return  # A proposal would pass for the user's word, and the first rows cannot tell.
        if labels and is_alone and labels.holds_scores:
            self._choose_own_id(labels)
            return
        files, found = self._find_ids()
        if self._reads_every_row and not all(
            each.chosen for file, each in found.items() if "entity_id" not in file.mapping
        ):
            for file, keyed in files.items():
                file.look_further([*keyed.keys, *keyed.times, *keyed.outcomes])
            files, found = self._find_ids()
        leading = next(iter(found.values()), Candidates()).columns
        for file, keyed in files.items():
            if file not in found:
                keys = {each.key for each in leading}
                self._possible_ids[file] = [each for each in keyed.keys if each.key in keys]
            elif "entity_id" not in file.mapping:
                self._possible_ids[file] = found[file].columns
                self._take(file, "entity_id", found[file])

    def _choose_own_id(self, table: InputFile) -> None:
        if "entity_id" in table.mapping:
            return
        table.look_further(id_like(table.free_columns))  # An id may repeat only further down.
        found = own_key(table.free_columns, table.score_columns[:_MOST_TRIED])
        self._possible_ids[table] = found.columns
        if found.columns:
            each_row = Remedy("entity_id", "Take each row as an entity", {"entity_id": ""})
            self._take(
                table, "entity_id", found, [*_remedies("entity_id", found.columns), each_row]
            )
        else:
            table.mapping["entity_id"] = ""
            self.note("entity_id", "each row as an entity", table)

    def _find_ids(self) -> tuple[dict[InputFile, KeyedFile], dict[InputFile, Candidates]]:
        outcome_keys = outcomes.outcome_keys(self._files.labels)
        files = {}
        for file in self._files:
            is_given = "entity_id" in file.mapping
            columns = file.columns_as("entity_id") if is_given else file.free_columns
            if not is_given and len(columns) == 1 and _lacks_values(file):
                columns = []
            copies = [
                each
                for each in file.columns
                if each.key in outcome_keys or names.is_named(each, names.THE_TRUTH)
            ]
            # A column that was given but is not there is for the reader to report.
            if columns or not is_given:
                files[file] = KeyedFile(
                    columns,
                    file.columns_as(file.time_role) or _undecided_times(file),
                    [] if file.part == "events" else copies,
                    is_given=is_given,
                    has_events=file.part == "events",
                    is_a_list=file.part == "test_ids",
                )
        found = find_keys(list(files.values())) if files else {}
        return files, {file: found[keyed] for file, keyed in files.items() if keyed in found}

    def _data_of(self, file: InputFile) -> list[Profile]:
        taken = [*self._possible_ids.get(file, ()), *names.named(file.columns, names.WHEN_TARGETED)]
        return [each for each in file.free_columns if each not in taken]

    def _choose_score(self, file: InputFile) -> None:
        labels = self._files.labels
        positives, negatives = outcomes.class_words(self._files)
        columns = [e for e in self._data_of(file) if not outcomes.copies_outcome(labels, file, e)]
        weight = column_key(labels.mapping.get("weight", "")) if labels else ""
        columns = [each for each in columns if not weight or each.key != weight]
        found = score_column(
            columns,
            outcomes=outcomes.outcome_keys(labels),
            positives=positives,
            negatives=negatives,
            has_direction="score_transform" in file.options,
            predicted=column_key(file.options.get("confidence_in", "")),
        )
        if not found.chosen and self._positive_settles(found.columns):
            return
        remedies = None
        if len(found.columns) == 1 and found.is_perhaps_backwards:
            [column] = found.columns
            turned = "complement" if column.could_be_chances else "negate"
            remedies = [
                Remedy(
                    "score",
                    f"Take {quoted(column.name)} as the score, where {end} means more likely",
                    {"score": column.name, "score_transform": transform},
                )
                for end, transform in (("lower", turned), ("higher", "none"))
            ]
        self._take(file, "score", found, remedies)

    def _positive_settles(self, columns: Sequence[Profile]) -> bool:
        """Whether these are the chances of classes, of which the positive is being asked for."""
        labels = self._files.labels
        classes, keys = outcomes.outcome_classes(labels), outcomes.outcome_keys(labels)
        is_by_class = all(is_chance_of(each, classes, keys) for each in columns)
        return len(columns) == len(classes) == 2 and is_by_class and self._asks_for_task()

    def _asks_for_task(self) -> bool:
        """The sequence would ask next, so it is asked along with the rest."""
        labels = self._files.labels
        if not (labels and self._reads_every_row) or labels.has_task:
            return False
        if any(each.record["reason"] == "task_required" for each in self._doubts):
            return True
        ids = labels.columns_as("entity_id") or self._possible_ids.get(labels, [])
        for column in labels.columns_as("labels"):
            beside = ids[0] if ids else column
            try:
                with labels.blamed():
                    outcomes.infer_task(labels.uploads[0], column.name, beside=beside.name)
            except JobFailure as failure:
                if failure.record["reason"] == "task_required":
                    self._doubts.append(failure)
                    return True
        return False

    def _choose_event_columns(self, events: InputFile) -> None:
        mapping = events.mapping
        if "occurred_at" not in mapping:
            self._take(events, "occurred_at", times.event_time(events.free_columns))
        free = self._data_of(events)
        numbers = [] if "values" in mapping else free
        amounts = event_roles.amount_columns(numbers, events.columns_as("entity_id"))[:_MOST_VALUES]
        is_settled = "event_id" in mapping or "repeated_events" in events.options
        orders = [] if is_settled else event_roles.order_ids(free)
        # One that is named as an amount is never dropped in silence: the reference checks would be
        # weaker without it, and a model's win easier. Reading the file reports its faults.
        unnamed = names.not_named(amounts, names.AN_AMOUNT)
        orders, unsound = self._try_on_rows(events, unnamed, orders)
        if orders:
            fullest = max(orders, key=lambda each: len(each.filled))
            self._take(events, "event_id", Candidates([fullest]))
        elif mapping.get("event_id") == "":  # The user wants none.
            del mapping["event_id"]
        if "values" in mapping:
            return
        amounts = [each for each in free if each in amounts and each not in unsound]
        values = [each.name for each in amounts]
        if factors := event_roles.quantity_and_price(amounts):
            values.insert(0, "*".join(each.name for each in factors))
        wanted = self._files.window.get("value_column")
        if wanted and column_key(wanted) not in map(column_key, values[:_MOST_VALUES]):
            values = [wanted, *values[: _MOST_VALUES - 1]]
        mapping["values"] = values = values[:_MOST_VALUES]
        if values:
            self.note("values", f"values {', '.join(map(quoted, values))}", events)

    def _try_on_rows(
        self, events: InputFile, amounts: list[Profile], orders: list[Profile]
    ) -> tuple[list[Profile], list[Profile]]:
        """The order numbers that rows share, and the amounts that some row would refuse."""
        entities, dates = events.columns_as("entity_id"), events.columns_as("occurred_at")
        if not (entities and (amounts or orders)):
            return [], []
        entity, time = entities[0], (dates or entities)[0]
        orders = orders if dates else []
        if not self._reads_every_row:
            is_alone = len(events.uploads) == 1  # Other files, unseen here, may repeat its orders.
            shared = event_roles.event_ids(orders, entity, time, must_repeat=is_alone).columns
            return shared, [each for each in amounts if each.numbers.count() < len(each.filled)]
        trial = event_roles.Trial(
            entity.name,
            time.name,
            [each.name for each in amounts],
            [each.name for each in orders],
            LARGEST_VALUE,
        )

        def look(part: Table) -> None:
            kept = ~part.empty_cells(entity.name)
            part.ignore(pl.repeat(True, part.row_count, eager=True))
            trial.look(part, kept)

        for upload in events.uploads:
            try:
                read_upload_in_parts(upload, trial.columns, look, layout=None, of_events=True)
            except UnusableFile as error:
                # The sync reports it in full. But a column that one file lacks is not chosen.
                trial.unsound.update(each.column for each in error.violations if each.column)
        return (
            [each for each in orders if trial.repeats(each.name)],
            [each for each in amounts if each.name in trial.unsound],
        )

    def _take(
        self, file: InputFile, role: str, found: Candidates, remedies: list[Remedy] | None = None
    ) -> None:
        if column := found.chosen:
            file.mapping[role] = _setting(role, column)
            self.note(role, f"{role} {quoted(column.name)}", file)
            return
        subject = _ROLES_IN_WORDS[role]
        if found.columns:
            question = f"Say which column is its {subject}. It could be {_listed(found.columns)}."
        else:
            question = f"No column can be its {subject}."
            if role == "entity_id":
                question += (
                    " Files are joined by a column of ids, never by the order of their rows, and"
                    " that column needs a name."
                )
        message = f"{question} {found.doubt}".strip()
        remedies = remedies or _remedies(role, found.columns)
        self._ask(file, "ambiguous_column", role, message, found.columns, remedies)

    def _ask(
        self,
        file: InputFile,
        reason: str,
        role: str,
        message: str,
        candidates: Sequence[Profile],
        remedies: Sequence[Remedy],
    ) -> None:
        shown = [each.name for each in candidates[:_MOST_CANDIDATES]]
        self._doubts.append(
            JobFailure(
                reason,
                f"{file.name}: {message}",
                remedies=[replace(each, file=file.name) for each in remedies],
                details={"file": file.name, "role": role, "candidates": shown},
            )
        )


def _has_each_entity_once(file: InputFile) -> bool:
    return all(map(is_unique, file.columns_as("entity_id")))


def _lacks_values(file: InputFile) -> bool:
    return file.part != "test_ids" and not {"labels", "score", "scores"} & set(file.mapping)


def _undecided_times(file: InputFile) -> list[Profile]:
    columns = file.free_columns
    if file.part == "events":
        return times.event_time(columns).columns
    return names.named(columns, names.WHEN_TARGETED) or times.possible_times(columns)


def _setting(role: str, column: Profile) -> str | list[str]:
    return [column.name] if role == "labels" else column.name


def _remedies(role: str, columns: Sequence[Profile]) -> list[Remedy]:
    return [
        Remedy(
            role,
            f"Take {quoted(each.name)} as the {_ROLES_IN_WORDS[role]}",
            {role: _setting(role, each)},
        )
        for each in columns[:_MOST_CANDIDATES]
    ]


def _listed(columns: Sequence[Profile]) -> str:
    return " or ".join(quoted(each.name) for each in columns[:_MOST_CANDIDATES])
