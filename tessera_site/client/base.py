"""Bake-offs, backtests and reports, whether a server runs them or this process does."""

import re
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Any, Literal, Unpack
from urllib.parse import quote

import msgspec

from evaluations.report.schema import REPORT_TYPES, Report
from tessera_core.errors import InvalidArgument
from tessera_flows.bakeoffs.declarations import BakeoffSettings, Finding
from tessera_site.client.failures import Json, succeeded
from tessera_site.client.files import File, Table
from tessera_site.client.suites import SuiteClient, require_one_word

Given = Table | File
Format = Literal["html", "json", "csv"]

_INPUTS = ("protocol_id", "dataset_id", "model_id", "comparator_ids", "slots", "seed")


class Choice(msgspec.Struct):
    role: str
    message: str
    file: str | None = None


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


@dataclass(frozen=True)
class Outcome:
    choices: list[Choice]
    evaluation: Json  # as the API gives it

    @cached_property
    def report(self) -> Report:
        return msgspec.convert(self.evaluation["report"], REPORT_TYPES[self.evaluation["basis"]])

    @property
    def overall(self) -> Literal["pass", "fail", "inconclusive", "bar_only"]:
        assert self.report.verdict  # A bake-off always has a protocol.
        return self.report.verdict.overall


class BakeoffArguments(BakeoffSettings, total=False):
    """The files, and the other fields of `POST /bakeoffs`."""

    labels: Given
    label: str | Sequence[str]
    model: Given
    against: Given | Sequence[Given] | Mapping[str, Given]
    events: Given | Sequence[Given]
    test_ids: Given
    test_from: str | datetime


class BaseClient(SuiteClient):
    on_progress: Callable[[float], None] | None = None

    def bakeoff(self, **request: Unpack[BakeoffArguments]) -> Outcome:
        """Uploads the files and waits for the verdict."""
        record = self._run("bakeoffs", self._body(dict(request)), "bakeoff")
        choices = msgspec.convert(record["choices"], list[Choice])
        return Outcome(choices, self.evaluation(record["report_id"]))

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
        body = {name: evaluation[name] for name in _INPUTS if name in evaluation}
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
        return self._run(f"entities/{entity_type}:batchDelete", _as_json(body), "deletion")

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
        return self._run(f"purges/{quote(purge_id, safe='')}:confirm", {}, "purge")

    def evaluation(self, report_id: str) -> Json:
        return self.get(f"evaluations/{quote(report_id, safe='')}")

    def export(self, record_id: str, format: Format) -> bytes:
        """An evaluation's or a backtest's report."""
        collection = "backtests" if record_id.startswith("bkt_") else "evaluations"
        path = f"{collection}/{quote(record_id, safe='')}/export"
        return self._download(f"{path}?format={quote(format, safe='')}")

    @abstractmethod
    def get(self, path: str) -> Json: ...

    @abstractmethod
    def post(self, path: str, body: Json | None = None) -> Json: ...

    @abstractmethod
    def wait(self, path: str) -> Json: ...

    @abstractmethod
    def _download(self, path: str) -> bytes: ...

    def _run(self, path: str, body: Json, kind: str) -> Json:
        """Starts a job, and gives its record of that kind once it has succeeded."""
        return succeeded(self.wait(f"{kind}s/{self.post(path, body)[f'{kind}_id']}"))

    def _body(self, request: Json) -> Json:
        label, against = request.pop("label", None), request.pop("against", [])
        if label and "labels" not in request:
            raise InvalidArgument("invalid_value", "`label` names a column of `labels`. Give both.")
        if "labels" in request:
            labels = request["labels"] = self._uploaded(request["labels"], for_source=True)
            if label:
                named = {"labels": [label] if isinstance(label, str) else list(label)}
                labels["column_mapping"] = _agreed([labels["column_mapping"], named])
        if "events" in request:
            files = [self._uploaded(each, for_source=True) for each in _several(request["events"])]
            request["events"] = {
                "upload_ids": [file.pop("upload_id") for file in files],
                **{
                    part: _agreed([file[part] for file in files])
                    for part in ("column_mapping", "options")
                },
            }
        if "test_ids" in request:
            request["test_ids"] = self._uploaded(request["test_ids"])
            if not request["test_ids"]["options"]:
                del request["test_ids"]["options"]
        if "model" in request:
            request["model"] = self._scores(request["model"], "model")
        if isinstance(against, Mapping):
            against = [replace(_file(each), name=name) for name, each in against.items()]
        request["comparators"] = [self._scores(each, "comparator") for each in _several(against)]
        return _as_json(request)

    def _scores(self, given: Given, name_of_a_frame: str) -> Json:
        file = _file(given)
        name = file.name or (name_of_a_frame if hasattr(file.table, "columns") else None)
        return self._uploaded(file) | ({"name": name} if name else {})

    def _uploaded(self, given: Given, *, for_source: bool = False) -> Json:
        file = _file(given)
        return {
            "upload_id": self.upload(file.table, for_source=for_source),
            "column_mapping": dict(file.columns),
            "options": dict(file.options),
        }


def _about_records(record_ids: tuple[str, ...], **fields: Any) -> Json:
    fields["record_ids"] = list(dict.fromkeys(record_ids)) or None
    return {name: value for name, value in fields.items() if value is not None}


def _agreed(settings: Sequence[Json]) -> Json:
    """All of them together. None may override another."""
    together: Json = {}
    for key, value in (item for each in settings for item in each.items()):
        if together.setdefault(key, value) != value:
            raise InvalidArgument(
                "given_twice", f"`{key}` is given as both {together[key]!r} and {value!r}."
            )
    return together


def _as_json(request: Json) -> Json:
    """Times become text, and NumPy's numbers plain ones."""
    try:
        body: Json = msgspec.json.decode(
            msgspec.json.encode(request, enc_hook=lambda each: each.item())
        )
    except (AttributeError, RecursionError, TypeError, ValueError) as error:
        raise InvalidArgument(
            "invalid_value", f"The request cannot be written as JSON: {error}"
        ) from None
    return body


def _file(given: Given) -> File:
    return given if isinstance(given, File) else File(given)


def _several(given: Any) -> Sequence[Any]:
    return given if isinstance(given, list | tuple) else [given]
