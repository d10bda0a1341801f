import html
import re

import polars as pl

from tessera_core.tables.layout import Limits
from tessera_flows.suites.cases import Cases, read_cases
from tessera_flows.suites.measuring import measure
from tessera_flows.suites.metrics import Catalogue
from tessera_flows.suites.pairing import Pairs
from tessera_flows.suites.policy import read_policy
from tessera_flows.suites.questions import agenda_of
from tests.shop import csv

LIMITS = Limits(max_rows=100_000, max_columns=50, max_decoded_bytes=1 << 26)
NOT_WORSE = {"id": "not-worse", "kind": "non_inferiority", "metric": "ok", "margin": 0.05}
BETTER = {"id": "better", "kind": "superiority", "metric": "ok"}


def policy(*rules, **fields):
    return {"version": 1, "rules": list(rules), **fields}


def suite(size, wrong=0, **columns):
    """The first `wrong` cases fail."""
    ids = [f"c{number:03}" for number in range(size)]
    return pl.DataFrame({"case_id": ids, "ok": [n >= wrong for n in range(size)], **columns})


def cases(data, file_format="csv", **options):
    data = csv(data) if isinstance(data, pl.DataFrame) else data
    return read_cases(data, file_format=file_format, limits=LIMITS, **options)


def compare(candidate, baseline, *rules, **fields):
    runs = [run if isinstance(run, Cases) else cases(run) for run in (candidate, baseline)]
    declared = read_policy(policy(*rules, **fields))
    agenda = agenda_of(declared, Catalogue(*(run.columns for run in runs)))
    return measure(Pairs(*runs), agenda, declared.difference_method)


def register(api, data, *, format="csv", **fields):
    upload_id = api.upload(csv(data) if isinstance(data, pl.DataFrame) else data, format=format)
    run = api.create("case-runs", {"upload_id": upload_id, **fields})
    return api.wait(f"case-runs/{run['run_id']}")


def request(candidate, baseline, *rules, **fields):
    ids = {"candidate_run_id": candidate["run_id"], "baseline_run_id": baseline["run_id"]}
    return ids | {"policy": policy(*rules, **fields)}


def compared(api, body):
    return api.wait(f"comparisons/{api.create('comparisons', body)['comparison_id']}")


def words(response):
    assert response.status_code == 200
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", response.text)).split())
