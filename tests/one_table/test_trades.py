"""The metrics of credit risk and of lifetime value, as a user meets them."""

import numpy as np
import polars as pl

import tessera
from tessera_site.client import File
from tests.one_table.support import ASKED, criterion, table, warned
from tests.pages.member import Member, file

SPEND = {"label": "spend", "model": "new", "against": "today"}


def spending(count=800):
    random = np.random.default_rng(3)
    x = random.normal(size=count)
    spend = (random.random(count) < 1 / (1 + np.exp(1 - 2 * x))) * np.exp(random.normal(x + 3, 1.2))
    new = np.exp(x + 3.7) / (1 + np.exp(1 - 2 * x))
    today = new * np.exp(random.normal(-0.3, 0.8, count))
    return pl.DataFrame({"spend": spend.round(2), "new": new, "today": today, "x": x})


def test_gini_against_a_yes_or_no_rival_must_also_win_at_its_size():
    rows = table().with_columns(today=(pl.col("lgbm") > 0.7).cast(pl.Int8))
    outcome = tessera.bakeoff(rows, metrics=["gini", "ks"], **ASKED)
    gini, *_, their_list = outcome.report.verdict.criteria
    assert (gini.decision, their_list.safeguard) == ("PASS", "their_list")
    assert outcome.overall != "pass"


def test_a_heavy_tail_is_pointed_out_and_its_metrics_are_preselected():
    assert "heavy_tail" in warned(tessera.bakeoff(spending(), **SPEND))
    ana = Member("ana")
    ana.send("bakeoffs/new", labels=file(spending()))
    columns = {"model_columns": ["new"], "comparator_columns": ["today"]}
    ana.send(labels__column_mapping__labels=["spend"], entity_type="customer", **columns)
    assert "Judge by normalized_gini and poisson_deviance" in ana.wait()
    form = ana.form(f"{ana.address}/terms")
    chosen = [name for name, value in form.items() if name.startswith("kind_") and value]
    assert chosen == ["kind_normalized_gini", "kind_poisson_deviance"]


def test_a_forecast_of_zero_hands_nobody_a_win_and_never_comes_from_a_check():
    rows = spending().with_columns(today=pl.col("today") * (pl.col("x") > 0))
    asked = {"table": File(rows, {"features": ["x"]}), "reference_checks": ["linear"], **SPEND}
    with tessera.connect() as client:
        found = {e.check: e for e in client.check(metrics=["poisson_deviance"], **asked).findings}
        outcome = client.bakeoff(metrics=["poisson_deviance"], **asked)
    assert found["heavy_tail"].facts["metrics"] == ["normalized_gini"]
    assert found["forecasts_not_positive"].file == "today"
    assert (outcome.overall, criterion(outcome).reason) == (
        "inconclusive",
        "forecasts_not_positive",
    )
    assert outcome.report.verdict.criteria[1].delta is not None
