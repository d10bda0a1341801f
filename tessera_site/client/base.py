"""Bake-offs, backtests and reports, whether a server runs them or this process does."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, Literal, Unpack
from urllib.parse import quote

import msgspec

from evaluations.declarations import AnyEvaluation
from tessera_core.declarations import fields_of
from tessera_core.errors import InvalidArgument
from tessera_flows.bakeoffs.declarations import BakeoffSettings, Finding, Stage
from tessera_site.client.acting import ActingClient
from tessera_site.client.failures import Json, succeeded
from tessera_site.client.files import File, Given, Scores, as_file, as_files, is_frame, several
from tessera_site.client.outcome import Choice, Outcome
from tessera_site.client.steps import as_json, given, path_of
from tessera_site.client.suites import require_one_word
from tessera_site.client.uploading import Uploader

Format = Literal["html", "json", "csv", "markdown", "junit"]


class Preflight(msgspec.Struct):
    choices: list[Choice]
    findings: list[Finding]

    @property
    def ok(self) -> bool:
        return all(finding.severity != "error" for finding in self.findings)


class Verification(msgspec.Struct):
    outcome: str
    explanation: str
    fingerprint: str
    recomputed_fingerprint: str | None = None


class BakeoffArguments(BakeoffSettings, total=False):
    """The files, and the other fields of `POST /bakeoffs`."""

    table: Given  # in place of `labels`. Text in `model` and `against` then names its columns.
    labels: Given
    label: str | Sequence[str]
    id: str  # the id column of every file. Blank takes each row of a `table` as an entity.
    weight: str  # the outcomes' column that says how many entities each row stands for
    model: Scores
    against: Scores
    events: Given | Sequence[Given]
    test_ids: Given
    test_from: str | datetime


class BaseClient(ActingClient):
    def bakeoff(self, **request: Unpack[BakeoffArguments]) -> Outcome:
        """Uploads the files and waits for the verdict."""
        record = self._run("bakeoffs", self._body(dict(request)), "bakeoff")
        choices = msgspec.convert(record["choices"], list[Choice])
        outcomes = as_file(request["table"] if "table" in request else request.get("labels", ""))
        is_pandas = hasattr(outcomes.table, "iloc")
        return Outcome(choices, self.evaluation(record["report_id"]), self, is_pandas)

    def evaluate(self, **fields: Any) -> Outcome:
        """Grades stored records, by the fields of `POST /evaluations`. With no model, the bar."""
        path = "evaluations" if "model_id" in fields else "evaluations:baseline"
        if "model_id" in fields and "protocol_id" not in fields:
            path = f"{path_of('models', fields.pop('model_id'))}/signals-evaluations"
        return self.outcome(self.post(path, as_json(fields))["report_id"])

    def outcome(self, report_id: str) -> Outcome:
        return Outcome([], succeeded(self.wait(path_of("evaluations", report_id))), self)

    @staticmethod
    def inputs_of(evaluation: Json) -> Json:
        """What would grade it again."""
        return {name: evaluation[name] for name in fields_of(AnyEvaluation) if name in evaluation}

    def check(self, **request: Unpack[BakeoffArguments]) -> Preflight:
        """Finds what would stand in the way of a verdict, without revealing one."""
        record = self._run("bakeoffs:check", self._body(dict(request)), "bakeoff")
        return msgspec.convert(record, Preflight)

    def verify(self, report_id: str) -> Verification:
        if not re.fullmatch("rpt_[0-9a-z]+", report_id):
            raise InvalidArgument(
                "invalid_value", "A report's id is `rpt_` and 26 letters and digits."
            )
        record = self._run(f"evaluations/{report_id}:verify", {}, "verification")
        return msgspec.convert(record, Verification)

    def backtest(self, report_id: str, *, origins: Sequence[str | datetime] = ()) -> Json:
        """Grades that evaluation's inputs period by period, and returns what the API does."""
        evaluation = self.evaluation(report_id)
        if "protocol_id" not in evaluation:
            raise InvalidArgument(
                "protocol_required", "That evaluation has no protocol, and a backtest needs one."
            )
        body = self.inputs_of(evaluation)
        if origins:
            body["origins"] = [
                each if isinstance(each, str) else each.isoformat() for each in origins
            ]
        return self._run("backtests", body, "backtest")

    def delete(
        self,
        entity_type: str,
        ids: str | int | Iterable[str | int],
        *,
        include_untyped: bool = False,
        validate_only: bool = False,
    ) -> Json:
        """Removes these entities for good, and returns the deletion's record as the API does."""
        require_one_word(entity_type)
        is_several = isinstance(ids, Iterable) and not isinstance(ids, str | bytes)
        body = {
            "entity_ids": list(ids) if is_several else [ids],  # type: ignore[arg-type]
            "include_untyped": include_untyped,
            "validate_only": validate_only,
        }
        return self._run(f"entities/{entity_type}:batchDelete", as_json(body), "deletion")

    def archive(
        self, *record_ids: str, older_than_days: int | None = None, with_inputs: bool = False
    ) -> list[str]:
        """Takes records of any kinds out of lists. Returns the ids that it changed."""
        body = _about_records(record_ids, older_than_days=older_than_days, with_inputs=with_inputs)
        return list(self.post("records:archive", body)["record_ids"])

    def unarchive(self, *record_ids: str, with_inputs: bool = False) -> list[str]:
        body = _about_records(record_ids, with_inputs=with_inputs)
        return list(self.post("records:unarchive", body)["record_ids"])

    def purge(
        self,
        *record_ids: str,
        archived_days: int | None = None,
        with_inputs: bool = False,
        include_reported: bool = False,
        validate_only: bool = False,
    ) -> Json:
        """Removes archived records' stored files, and returns what the API does.

        With `validate_only` it only shows what would go, and `confirm_purge` removes that.
        """
        body = _about_records(
            record_ids,
            archived_days=archived_days,
            with_inputs=with_inputs,
            include_reported=include_reported,
            validate_only=validate_only,
        )
        return self._run("purges", body, "purge")

    def confirm_purge(self, purge_id: str) -> Json:
        return self._run(f"{path_of('purges', purge_id)}:confirm", {}, "purge")

    def export(self, record_id: str, format: Format) -> bytes:
        """An evaluation's or a backtest's report."""
        collection = "backtests" if record_id.startswith("bkt_") else "evaluations"
        path = f"{path_of(collection, record_id)}/export"
        return self._download(f"{path}?format={quote(format, safe='')}")

    def _show_job(self, path: str, fraction: float) -> None:
        if self.on_progress:
            self.on_progress(Stage.at(fraction) if path.startswith("bakeoffs/") else None, fraction)

    def _body(self, request: Json) -> Json:
        with self._uploader() as uploader:
            body = self._with_uploads(request, uploader)
            self._while_uploading()
        return as_json(body)

    def _while_uploading(self) -> None:
        """For what can be got ready meanwhile."""

    def _with_uploads(self, request: Json, uploader: Uploader) -> Json:
        label, id_column = request.pop("label", None), request.pop("id", None)
        if has_columns := "table" in request:
            if "labels" in request:
                raise InvalidArgument("invalid_value", "Give `table` or `labels`, not both.")
            request["labels"] = _with_its_index(as_file(request.pop("table")))
        weight = request.pop("weight", None)
        for name in given(label=label, weight=weight) if "labels" not in request else ():
            raise InvalidArgument(
                "invalid_value", f"`{name}` names a column of `labels`. Give both."
            )

        def uploaded(given: Given, *, for_source: bool = False) -> Json:
            file = as_file(given)
            return {
                "upload_id": uploader.start(file.table, for_source=for_source),
                "column_mapping": _agreed([file.columns, given_id]),
                "options": dict(file.options),
            }

        def scores(file: File, name_of_a_frame: str) -> Json:
            if has_columns and isinstance(file.table, str):
                column = {} if "scores" in file.columns else {"score": file.table}
                own = {"column_mapping": column | dict(file.columns), "options": dict(file.options)}
                return own | {"name": file.name or file.table}
            name = file.name or (name_of_a_frame if is_frame(file.table) else None)
            return uploaded(file) | given(name=name)

        given_id = given(entity_id=id_column)
        if "labels" in request:
            labels = request["labels"] = uploaded(request["labels"], for_source=True)
            names = None if label is None else list(map(str, several(label)))
            named = given(labels=names, weight=weight)
            labels["column_mapping"] = _agreed([labels["column_mapping"], named])
        if "events" in request:
            files = [uploaded(each, for_source=True) for each in several(request["events"])]
            request["events"] = {
                "upload_ids": [file.pop("upload_id") for file in files],
                **{
                    part: _agreed([file[part] for file in files])
                    for part in ("column_mapping", "options")
                },
            }
        if "test_ids" in request:
            request["test_ids"] = uploaded(request["test_ids"])
            if not request["test_ids"]["options"]:
                del request["test_ids"]["options"]
        if "model" in request:
            models = [scores(each, "model") for each in as_files(request.pop("model"))]
            request |= {"model": models[0]} if len(models) == 1 else {"models": models}
        request["comparators"] = [
            scores(e, "comparator") for e in as_files(request.pop("against", []))
        ]
        return request


def _about_records(record_ids: tuple[str, ...], **fields: Any) -> Json:
    return given(record_ids=list(dict.fromkeys(record_ids)) or None, **fields)


def _agreed(settings: Sequence[Mapping[str, Any]]) -> Json:
    """All of them together. None may override another."""
    together: Json = {}
    for key, value in (item for each in settings for item in each.items()):
        if together.setdefault(key, value) != value:
            raise InvalidArgument(
                "given_twice", f"`{key}` is given as both {together[key]!r} and {value!r}."
            )
    return together


def _with_its_index(file: File) -> File:
    """A pandas index with no name is left out as mere row numbers, but those do not repeat."""
    frame: Any = file.table
    if hasattr(frame, "iloc") and frame.index.names == [None] and frame.index.has_duplicates:
        return replace(file, table=frame.rename_axis("index"))
    return file
