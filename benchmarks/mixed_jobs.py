"""A batch of jobs of every kind, each with a result that any correct run must give again."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec
import polars as pl

from tests.client import HALF, SCORE_MAPPING, Api
from tests.shop import FEBRUARY, MARCH, Shop, csv
from tests.suites.support import policy

CUSTOMERS = 4_000
_RECORD_ID = re.compile(rb"\b[a-z]+_[0-9a-z]{26}\b")


@dataclass(frozen=True)
class Accepted:
    kind: str
    project: str
    path: str


class Batch:
    """Its inputs are stored once, so that copies of that installation give equal fingerprints."""

    def __init__(self, apis: dict[str, Api]) -> None:
        api = apis["grading"]
        shop = Shop(CUSTOMERS // 2, times=(FEBRUARY, MARCH))
        self.body = shop.prepare(api, shop.scores(1), model=shop.scores(5), trainable=True)
        self.report_id = api.evaluate(**self.body)["report_id"]
        promotion = {"report_id": self.report_id}
        assert api.post(f"models/{self.body['model_id']}:promote", promotion).status_code == 200
        self.labels = api.get(f"protocols/{self.body['protocol_id']}")["labels"]
        self.source_id = api.source(name="more outcomes")
        self.runs = {}
        for side, seed in (("candidate", 1), ("baseline", 2)):
            cases = pl.DataFrame({"ok": Shop(CUSTOMERS, seed=seed).outcome})
            upload_id = api.upload(csv(cases.with_row_index("case_id")))
            run_id = api.create("case-runs", {"upload_id": upload_id})["run_id"]
            self.runs[f"{side}_run_id"] = api.wait(f"case-runs/{run_id}")["run_id"]
        apis["erasing"].comparator(csv(shop.scores(1)))

    def submit(self, apis: dict[str, Api], number: int) -> Accepted:
        kinds = [
            *[self.evaluation] * 3,
            *(self.baseline, self.comparator, self.sync, self.build),
            *(
                self.verification,
                self.delivery,
                self.backtest,
                self.comparison,
                self.bakeoff,
                self.deletion,
            ),
        ]
        kind = kinds[number % len(kinds)]
        project = "erasing" if kind == self.deletion else "grading"
        return Accepted(kind.__name__, project, kind(_Requests(apis[project], number), number))

    def evaluation(self, send: "_Requests", number: int) -> str:
        return send.job("evaluations", self.body | {"seed": number + 1}, "evaluations/{report_id}")

    def baseline(self, send: "_Requests", number: int) -> str:
        body = {name: self.body[name] for name in ("protocol_id", "dataset_id")}
        return send.job("evaluations:baseline", body | {"seed": number}, "evaluations/{report_id}")

    def backtest(self, send: "_Requests", number: int) -> str:
        return send.job("backtests", self.body | {"seed": number}, "backtests/{backtest_id}")

    def comparison(self, send: "_Requests", number: int) -> str:
        rule = {"id": "no worse", "metric": "ok", "kind": "non_inferiority"}
        body = self.runs | {"policy": policy(rule | {"margin": (number + 1) / 10_000})}
        return send.job("comparisons", body, "comparisons/{comparison_id}")

    def comparator(self, send: "_Requests", number: int) -> str:
        upload_id = send.upload(csv(Shop(CUSTOMERS, seed=number).scores(1)))
        body = {"name": "today", "upload_id": upload_id, "column_mapping": SCORE_MAPPING}
        return send.job("comparators", body, "comparators/{comparator_id}")

    def sync(self, send: "_Requests", number: int) -> str:
        outcomes = csv(Shop(CUSTOMERS, seed=number).outcomes())
        upload_id = send.upload(outcomes, source_id=self.source_id)
        return send.job(f"uploads/{upload_id}:complete", {}, "uploads/{upload_id}")

    def build(self, send: "_Requests", number: int) -> str:
        body = {"entity_type": "customer", "labels": self.labels, "split": HALF | {"seed": number}}
        return send.job("datasets", body, "datasets/{dataset_id}")

    def verification(self, send: "_Requests", number: int) -> str:
        path = f"evaluations/{self.report_id}:verify"
        return send.job(path, {}, "verifications/{verification_id}")

    def delivery(self, send: "_Requests", number: int) -> str:
        body = {name: self.body[name] for name in ("model_id", "protocol_id")}
        return send.job("deliveries", body | {"as_of": MARCH}, "deliveries/{delivery_id}")

    def bakeoff(self, send: "_Requests", number: int) -> str:
        shop = Shop(CUSTOMERS, seed=number)
        body = {
            "labels": {"upload_id": send.upload(csv(shop.outcomes()))},
            "model": {"upload_id": send.upload(csv(shop.scores(3))), "name": "new"},
            "comparators": [{"upload_id": send.upload(csv(shop.scores(1))), "name": "old"}],
        }
        return send.job("bakeoffs", body, "bakeoffs/{bakeoff_id}")

    def deletion(self, send: "_Requests", number: int) -> str:
        path = f"entities/customer/c-{1001 + number}:delete"
        return send.job(path, {}, "deletions/{deletion_id}")


class _Requests:
    """Each POST has an idempotency key, so it may be sent again when its answer is lost."""

    def __init__(self, api: Api, number: int) -> None:
        self._api, self._number, self._sent = api, number, 0

    def job(self, path: str, body: dict[str, Any], record: str) -> str:
        return record.format(**self._post(path, body))

    def upload(self, data: bytes, **fields: Any) -> str:
        upload = self._post("uploads", {"file_name": "file", "format": "csv", **fields})
        response = self._api.http.put(upload["upload_url"], content=data)
        assert response.status_code == 200, response.text
        return upload["upload_id"]

    def _post(self, path: str, body: dict[str, Any]) -> dict[str, Any]:
        self._sent += 1
        key = {"Idempotency-Key": f"{self._number}.{self._sent}"}
        response = self._api.post(path, body, headers=key)
        assert response.is_success, response.text
        return response.json()


def result_of(apis: dict[str, Api], job: Accepted) -> dict[str, Any]:
    """Waits for the job, and gives what must not depend on how its run went."""
    api = apis[job.project]
    record = api.wait(job.path)
    facts = ("status", "reason", "fingerprint", "row_count", "outcome")
    result = {name: record[name] for name in facts if name in record}
    further: dict[str, Callable[[], Any]] = {
        "bakeoff": partial(_bakeoff_verdict, api, record),
        "deletion": lambda: [file["rows_removed"] for file in record["files"]],
    }
    if record["status"] != "failed" and job.kind in further:
        result[job.kind] = further[job.kind]()
    return result


def _bakeoff_verdict(api: Api, record: dict[str, Any]) -> bytes:
    """A bake-off makes records with new ids, which its report names. The rest must be equal."""
    verdict = api.get(f"evaluations/{record['report_id']}")["report"]["verdict"]
    return _RECORD_ID.sub(b"", msgspec.json.encode([verdict["overall"], verdict["criteria"]]))
