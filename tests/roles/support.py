"""A bake-off as its user sees it: files by name, and remedies to apply to them."""

from io import BytesIO

import numpy as np
import polars as pl
import pytest

from tessera.data_folder import operator
from tessera_core.jobs.failures import JobFailure
from tessera_core.projects.services import ensure_project
from tessera_core.web.serializers import validated
from tessera_flows.bakeoffs.choosing import Chooser
from tessera_flows.bakeoffs.declarations import NewBakeoff
from tessera_flows.bakeoffs.files import files_of

ROLES = {"entity_id", "observed_at", "labels", "as_of", "score", "scores"}
ROLES |= {"occurred_at", "event_id", "values"}


class People:
    """Their outcomes, with a good chance of each and a weak one."""

    def __init__(self, count=300, seed=0):
        self.random = random = np.random.default_rng(seed)
        self.count = count
        self.ids = [f"C{n:05}" for n in random.permutation(9 * count)[:count]]
        self.y = (random.random(count) < 0.4).astype(int)
        self.good, self.weak = (
            (1 / (1 + np.exp(0.4 - skill * (self.y - 0.5) - random.normal(size=count)))).round(4)
            for skill in (3, 0.5)
        )
        self.other = (1 - self.good).round(4)
        self.said = (self.good >= 0.5).astype(int)
        self.sure = np.maximum(self.good, self.other)

    def table(self, key="customer_id", **columns):
        return pl.DataFrame(({key: self.ids} if key else {}) | columns)

    def labels(self, key="customer_id"):
        return self.table(key, churned=self.y)

    def features(self):
        return {
            "age": self.random.integers(18, 80, self.count),
            "monthly_charges": self.random.uniform(20, 120, self.count).round(2),
            "share_online": self.random.random(self.count).round(3),
        }


def shuffled(table, seed=1):
    return table.sample(fraction=1, shuffle=True, seed=seed)


def worded(flags, yes, no):
    return [yes if each else no for each in flags]


def _upload(api, table):
    if isinstance(table, bytes):
        return api.upload(table)
    if any(kind.is_nested() for kind in table.dtypes):
        table.write_parquet(parquet := BytesIO())
        return api.upload(parquet.getvalue(), format="parquet")
    return api.upload(table.write_csv().encode())


class Bakeoff:
    """`labels`, `events`, `model` and `test_ids` have their parts. Other files are comparators."""

    def __init__(self, api, window=None, **files):
        self._api = api
        self.body = {"comparators": []} | ({"window": window} if window else {})
        self._files = {}
        for name, content in files.items():
            ids = [_upload(api, e) for e in (content if isinstance(content, list) else [content])]
            file = {"upload_ids": ids} if name == "events" else {"upload_id": ids[0]}
            self._files[name] = file
            if name in ("labels", "events", "test_ids"):
                self.body[name] = file
            elif name == "model":
                self.body[name] = file
                file["name"] = name
            else:
                self.body["comparators"].append(file)
                file["name"] = name

    def set(self, name, **settings):
        for key, value in settings.items():
            part = "column_mapping" if key in ROLES else "options"
            place = self.body if key == "ignore_times" else self._files[name].setdefault(part, {})
            place[key] = value
            if value is None:
                del place[key]
        return self

    def apply(self, failure, place=0):
        """For each need, the remedy at this place among its alternatives, or else the last."""
        needs = {}
        for each in failure["remedies"]:
            needs.setdefault((each["file"], each["need"]), []).append(each)
        for (name, _), remedies in needs.items():
            self.set(name, **remedies[min(place, len(remedies) - 1)]["settings"])
        return self

    def chosen(self):
        """Each file's columns, without going on to grade."""
        request = validated(NewBakeoff, self.body)
        actor = operator(ensure_project("shop", by="tests"), "live")
        files = files_of(actor, request)
        Chooser(files, ignore_times=request["ignore_times"]).choose_columns()
        return {file.name: file.mapping for file in files}

    def doubt(self):
        with pytest.raises(JobFailure) as caught:
            self.chosen()
        return {"remedies": []} | caught.value.record

    def run(self):
        return self._api.wait(f"bakeoffs/{self._api.create('bakeoffs', self.body)['bakeoff_id']}")

    def preflight(self):
        """The remedies of all its findings."""
        started = self._api.create("bakeoffs:check", self.body)
        findings = self._api.wait(f"bakeoffs/{started['bakeoff_id']}")["findings"]
        return {"remedies": [remedy for each in findings for remedy in each["remedies"]]}

    def failure(self):
        record = self.run()
        assert record["status"] == "failed"
        return record

    def report(self):
        record = self.run()
        assert record["status"] == "succeeded", record["message"]
        return self._api.get(f"evaluations/{record['report_id']}")["report"]

    def aucs(self):
        """The model's, and the first comparator's."""
        return aucs_in(self.report())


def aucs_in(report):
    criterion = report["verdict"]["criteria"][0]
    return criterion["model"]["value"], criterion["arm_value"]


def offered(failure):
    return [(each["file"], each["settings"]) for each in failure["remedies"]]
