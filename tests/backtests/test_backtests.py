"""Backtests through the API: periods, point in time, identity, erasure and metering."""

import json

import msgspec
import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from evaluations import checks
from evaluations.backtests import running, timeline
from evaluations.backtests.models import Backtest, Period
from tessera_core.canonical import fingerprint
from tessera_core.jobs import runner
from tessera_core.jobs.models import Job
from tessera_core.projects.models import UsageRecord
from tests.backtests.support import MONTHS, backtest, follows_the_schema, sliced_label, succeeded
from tests.client import HALF, invalid, precondition, refusal
from tests.conftest import run_jobs
from tests.reference_data import reference_file
from tests.shop import FEBRUARY, JANUARY, MARCH, Shop, csv

APRIL = "2026-04-01T00:00:00Z"


@pytest.fixture
def shop():
    return Shop(times=MONTHS)


@pytest.fixture
def body(api, shop):
    return shop.prepare(api, shop.scores(0.5), model=shop.scores(2))


def in_month(shop, month):
    return (shop.keys["time"] == month).to_numpy()


def test_cdnow_reproduces_the_auc_at_each_time(api):
    def data(name):
        return reference_file(f"cdnow/{name}").read_bytes()

    label = api.label_of(data("labels.csv"), "repurchased_90d")
    old = {name: api.comparator(data(f"{name}.csv"), name=name) for name in ("bgnbd", "recency")}
    body = {"protocol_id": api.protocol([label], list(old.values()))}
    body |= {
        "dataset_id": api.build([label])["dataset_id"],
        "model_id": api.model(data("gbdt.csv")),
    }
    scorers = json.loads(data("expected.json"))["scorers"]
    expected = {name: each["auc_by_time"] for name, each in scorers.items()}
    done = succeeded(api, body, origins=list(expected["gbdt"]))

    for place, name in enumerate(old):
        criteria = {period["origin"]: period["criteria"][place] for period in done["periods"]}
        theirs = {origin: each["arm_value"] for origin, each in criteria.items()}
        ours = {origin: each["model"]["value"] for origin, each in criteria.items()}
        assert theirs == pytest.approx(expected[name], abs=1e-12)
        assert ours == pytest.approx(expected["gbdt"], abs=1e-12)
    # With all times in one AUC, the same difference is +0.002 and undecided.
    pooled = done["verdict"]["criteria"][0]
    assert [pooled["delta"], *pooled["delta_ci95"]] == pytest.approx(
        [0.010, 0.007, 0.013], abs=1e-3
    )
    assert (done["title"], pooled["n_periods"]) == ("Proven better", 3)


def test_a_period_runs_from_its_origin_to_the_next_and_is_a_job(api, shop):
    model = shop.scores(2)
    body = shop.prepare(api, shop.scores(0.5), model=model)
    done = succeeded(api, body, origins=[MARCH, "2025-12-01T01:00:00+01:00"])
    assert follows_the_schema(api, done)
    first, last = done["periods"]
    assert (first["origin"], first["until"]) == ("2025-12-01T00:00:00Z", MARCH)
    assert (first["labels"][0]["n_targets"], "until" in last) == (800, False)
    early = ~in_month(shop, MARCH)
    assert first["criteria"][0]["model"]["value"] == pytest.approx(
        roc_auc_score(shop.outcome[early], model["score"].filter(early))
    )
    assert Job.objects.filter(subject_type="backtests.Period", state="succeeded").count() == 2
    assert not any(Period.objects.values_list("result", flat=True))


def test_one_period_gives_an_evaluations_numbers(api, shop):
    old = shop.scores(0.5).with_columns(pl.col("score").round(1)).slice(90)
    body = shop.prepare(api, old, model=shop.scores(2), metrics=["auc", "brier", "lift@10pct"])
    done = succeeded(api, body, origins=[JANUARY])
    criteria = api.evaluate(**body)["report"]["verdict"]["criteria"]
    assert done["periods"][0]["criteria"] == criteria
    for pooled, alone in zip(done["verdict"]["criteria"], criteria, strict=True):
        assert pooled["delta_ci95"] == pytest.approx(alone["delta_ci95"])
        assert pooled["decision"] == alone["decision"]


def test_tracking_the_base_rate_wins_an_evaluation_but_no_backtest(api, shop):
    rate = shop.keys["time"].replace_strict(dict(zip(MONTHS, (0.15, 0.5, 0.85), strict=True)))
    shop.outcome = (shop.random.random(1200) < rate.to_numpy()).astype(int)
    old = shop.scores(0.5)
    body = shop.prepare(api, old, model=old.with_columns(pl.col("score") + 10 * rate))
    assert api.evaluate(**body)["overall"] == "pass"
    done = succeeded(api, body)
    assert (done["overall"], done["verdict"]["criteria"][0]["delta"]) == ("fail", 0)


def test_a_period_that_fails_is_in_the_headline_of_a_pass(api, shop):
    scores = np.where(in_month(shop, MARCH), shop.scores(0)["score"], shop.scores(5)["score"])
    done = succeeded(api, shop.prepare(api, shop.scores(0.7), model=shop.scored(scores)))
    assert [period["overall"] for period in done["periods"]] == ["pass", "pass", "fail"]
    assert done["verdict"]["headline"] == (
        "new beats old1 on auc. "
        "The verdict is on the mean of 3 periods; on their own, 1 of them failed."
    )


def test_checks_learn_only_what_was_known_at_the_origin(api, monkeypatch):
    shop = Shop(times=(*MONTHS, APRIL))
    month = np.tile([1, 2, 3, 4], 400)
    outcomes = csv(shop.outcomes(hint=shop.hint, month=month))
    label = api.label_of(outcomes, features=["hint", "month"], maturation_days=31)
    body = {"protocol_id": api.protocol([label], [], reference_checks=["linear"], min_coverage=0.7)}
    body["dataset_id"] = api.build([label], split=HALF)["dataset_id"]
    body["model_id"] = api.model(csv(shop.scores(6)))
    learned, fit_check = [], checks.fit_check

    def spy(name, *, train, validation, **more):
        months = [*train.features["column_month"], *validation.features["column_month"]]
        learned.append((sorted(set(months)), len(months)))
        return fit_check(name, train=train, validation=validation, **more)

    monkeypatch.setattr(checks, "fit_check", spy)
    done = succeeded(api, body)
    # February has 28 days, so its outcomes were not yet known in March.
    assert learned == [([], 0), ([1], 400), ([1], 400), ([1, 2, 3], 1200)]
    [pooled] = done["verdict"]["criteria"]
    assert pooled["periods_left_out"] == {JANUARY: "insufficient_label_support"}
    assert (done["overall"], pooled["n_periods"]) == ("pass", 3)
    assert "the mean leaves out 2026-01-01" in done["warnings"][0]["message"]
    assert "outcomes_taken_as_known" not in [each["reason"] for each in done["warnings"]]
    [too_few] = succeeded(api, body, origins=[JANUARY, MARCH])["verdict"]["criteria"]
    assert (too_few["decision"], too_few["reason"]) == ("INSUFFICIENT_EVIDENCE", "low_coverage")


def test_checks_on_outcomes_with_no_stated_delay_earn_a_warning(api, shop):
    body = shop.prepare(api, model=shop.scores(2), trainable=True, reference_checks=["linear"])
    assert "outcomes_taken_as_known" in [
        each["reason"] for each in succeeded(api, body)["warnings"]
    ]


def test_a_rule_on_a_slice_needs_the_comparator_to_cover_that_slice(api):
    shop = Shop(1200, times=(JANUARY, MARCH))
    number, in_march = np.repeat(np.arange(1200), 2), in_month(shop, MARCH)
    # It is beaten on the 200 who are at risk in January, and has no score for March's 500.
    at_risk = np.where(in_march, number >= 700, number < 200)
    label = sliced_label(api, shop.outcomes(region=np.where(at_risk, "EU", "US")))
    old = api.comparator(csv(shop.scores(0.3).filter(number < 700)))
    europe = {"column": "region", "value": "EU"}
    rule = {"id": "eu", "kind": "superiority", "metric": "auc", "slice": europe}
    body = {"protocol_id": api.protocol([label], [old], slices=["region"], rules=[rule])}
    body |= {"dataset_id": api.build([label])["dataset_id"]}
    body |= {"model_id": api.model(csv(shop.scores(3)))}
    done = succeeded(api, body)
    assert done["periods"][0]["criteria"][1]["decision"] == "PASS"
    pooled = done["verdict"]["criteria"][1]
    assert (pooled["reason"], done["overall"]) == ("low_coverage", "inconclusive")
    assert api.evaluate(**body)["report"]["verdict"]["criteria"][1]["reason"] == "low_coverage"


def test_leaks_are_judged_against_the_targets_of_all_periods(api, shop):
    clean = shop.scores(2)
    leaky = pl.concat([clean, clean.head(1).with_columns(scored_at=pl.lit(APRIL))])
    failed = backtest(api, shop.prepare(api, clean, model=leaky))
    assert (failed["reason"], Period.objects.count()) == ("point_in_time_violation", 0)
    assert backtest(api, shop.prepare(api, clean, model=clean.slice(1)))["reason"] == (
        "model_coverage_gap"
    )

    done = succeeded(api, shop.prepare(api, leaky, shop.scores(0), model=clean))
    assert [each["status"] for each in done["comparators"]] == ["failed", "graded"]
    assert done["overall"] == "inconclusive"
    assert done["verdict"]["criteria"][0]["reason"] == "point_in_time_violation"


def test_a_comparator_that_starts_late_is_judged_on_its_own_periods(api, shop):
    late = shop.scores(0.5).filter(pl.col("scored_at") != JANUARY)
    done = succeeded(api, shop.prepare(api, late, model=shop.scores(2)))
    [pooled] = done["verdict"]["criteria"]
    assert pooled["periods_left_out"] == {JANUARY: "no_covered_targets"}
    assert "old1 covers only 800 of the 1,200 targets" in done["verdict"]["headline"]


def test_a_comparator_that_runs_backwards_in_one_period_blocks_a_pass(api, shop):
    scores = shop.scores(1.5)["score"].to_numpy()
    old = shop.scored(np.where(in_month(shop, FEBRUARY), 1 - scores, scores))
    done = succeeded(api, shop.prepare(api, old, model=shop.scores(4)))
    assert done["verdict"]["criteria"][0]["reason"] == "comparator_looks_inverted"
    assert done["verdict"]["headline"].endswith("No mean could be taken over the 3 periods.")
    assert done["overall"] == "inconclusive"


def test_rules_slots_slices_and_money_are_pooled_too(api, shop):
    in_europe = np.repeat(np.arange(400) % 2 == 0, 3)
    label_id = sliced_label(api, shop.outcomes(region=np.where(in_europe, "EU", "US")))
    europe = {"column": "region", "value": "EU"}
    protocol_id = api.protocol(
        [label_id],
        [],
        metrics=["auc", "net_value@list"],
        comparator_slots=["vendor"],
        slices=["region"],
        value_model={"value_per_positive": 10, "cost_per_contact": 1},
        rules=[
            {"id": "eu", "kind": "equivalence", "metric": "auc", "margin": 0.01, "slice": europe}
        ],
    )
    old = shop.scores(0.5)
    model = shop.scored(np.where(in_europe, old["score"], shop.scores(8)["score"]))
    body = {"protocol_id": protocol_id, "dataset_id": api.build([label_id])["dataset_id"]}
    body |= {"model_id": api.model(csv(model)), "slots": {"vendor": api.comparator(csv(old))}}
    done = succeeded(api, body)
    _, sliced, money = done["verdict"]["criteria"]
    assert (sliced["slice"], sliced["slot"], sliced["delta_ci95"]) == (europe, "vendor", [0, 0])
    assert money["delta"] == pytest.approx(
        np.mean([p["criteria"][2]["delta"] for p in done["periods"]])
    )
    assert done["title"] == "Every rule passed"


def test_without_a_model_it_measures_the_bar_of_every_class_and_label(api, shop):
    tier = np.where(in_month(shop, MARCH), "c", "a").astype(object)
    tier[shop.outcome == 1] = "b"
    outcomes = shop.outcomes(tier=list(tier), hint=shop.hint)
    labels = [
        api.label_of(csv(outcomes), "tier", task="multiclass", features=["hint"]),
        api.label_of(csv(outcomes.filter(pl.col("observed_at") != FEBRUARY)), features=["hint"]),
    ]
    body = {
        "protocol_id": api.protocol(labels, [], metrics=["lift@10pct"], reference_checks=["linear"])
    }
    done = succeeded(api, body | {"dataset_id": api.build(labels)["dataset_id"]})
    assert follows_the_schema(api, done)
    pooled = done["verdict"]["criteria"]
    assert [(each.get("class"), each["n_periods"]) for each in pooled] == [
        *(("a", 1), ("b", 2), ("c", 1)),
        (None, 1),
    ]
    assert pooled[-1]["periods_left_out"][FEBRUARY] == "no_targets_in_period"
    assert (done["overall"], pooled[1]["arm_value"] > 1.5) == ("bar_only", True)


def test_a_repeat_is_the_same_backtest_and_is_metered_once(api, body):
    done = succeeded(api, body, origins=[JANUARY, MARCH])
    again = api.create("backtests", body | {"origins": [MARCH, "2026-01-01T01:00:00+01:00"]})
    assert (again["backtest_id"], again["status"]) == (done["backtest_id"], "succeeded")
    [usage] = api.get("usage")["items"]
    assert usage["subject"] == done["backtest_id"]
    others = [succeeded(api, body, origins=[JANUARY, MARCH], seed=1), succeeded(api, body)]
    assert [each["model_backtests"] for each in (done, *others)] == [1, 2, 3]


def test_a_failed_period_fails_it_and_a_relaunch_in_another_process_agrees(api, body, monkeypatch):
    expected = succeeded(api, body)
    Period.objects.all().delete()
    Backtest.objects.all().delete()
    UsageRecord.objects.all().delete()
    with monkeypatch.context() as patch:
        patch.setattr(timeline.Timeline, "cut", lambda *_: 1 / 0)
        assert backtest(api, body)["reason"] == "internal_error"

    class Forgetful(dict):
        def __setitem__(self, key, value):
            pass

    monkeypatch.setattr(running, "_timelines", Forgetful())
    assert succeeded(api, body)["fingerprint"] == expected["fingerprint"]


def test_a_period_that_another_engine_graded_is_graded_again(api, body):
    expected = succeeded(api, body)
    Backtest.objects.update(status=Backtest.Status.FAILED, failure={"reason": "internal_error"})
    Period.objects.update(result=msgspec.msgpack.encode(running.PeriodResult()))
    UsageRecord.objects.all().delete()
    assert succeeded(api, body)["fingerprint"] == expected["fingerprint"]


def test_a_deletion_between_two_periods_fails_it_and_leaves_no_draws(api, body, monkeypatch):
    grade_period, graded = running.grade_period, []

    def deleting_meanwhile(*arguments):
        graded.append(grade_period(*arguments))
        if len(graded) == 2:
            api.create("entities/customer/c-1001:delete")
            runner.run(Job.objects.latest("pk").pk)  # As another worker would.
        return graded[-1]

    monkeypatch.setattr(running, "grade_period", deleting_meanwhile)
    failed = backtest(api, body)
    assert failed["reason"] == "comparator_rewritten_by_erasure"
    assert not any(Period.objects.values_list("result", flat=True))
    run_jobs()
    again = succeeded(api, body)
    assert again["backtest_id"] != failed["backtest_id"]
    assert again["evaluation_basis"]["labels"][0]["n_entities"] == 399
    assert api.get(f"comparators/{again['comparator_ids'][0]}")["entity_count"] == 399


def test_bad_requests_say_why(api, connect, body):
    for origins in ([], ["2026-01-01"], [JANUARY, "2026-01-01T01:00:00+01:00"], MONTHS * 21):
        response = api.post("backtests", body | {"origins": origins})
        assert refusal(response) == invalid("invalid_value")
    for origins in ([JANUARY, APRIL], ["0001-01-02T00:00:00Z", JANUARY], ["9999-01-01T00:00:00Z"]):
        assert backtest(api, body, origins=origins)["reason"] == "period_without_targets"
    protocol = api.get(f"protocols/{body['protocol_id']}")
    late = api.protocol(protocol["labels"], protocol["comparator_ids"])
    response = api.post("backtests", body | {"protocol_id": late})
    assert refusal(response) == precondition("protocol_after_data")
    assert connect(role="viewer").post("backtests", body).status_code == 403


def test_targets_at_many_times_need_origins(api):
    shop = Shop(customers=3, times=[f"2026-01-01T{n // 6:02}:{n % 6}0:00Z" for n in range(61)])
    assert backtest(api, shop.prepare(api, shop.scores(1)))["reason"] == "origins_required"


@pytest.mark.parametrize("outsider", [{"project": "rival"}, {"environment": "test"}])
def test_another_scope_sees_and_can_use_nothing(api, connect, body, outsider):
    path, other = f"backtests/{succeeded(api, body)['backtest_id']}", connect(**outsider)
    assert other.get("backtests")["items"] == []
    answers = [other.request("GET", path), other.request("GET", f"{path}/export")]
    assert [each.status_code for each in (*answers, other.post("backtests", body))] == [404] * 3


def test_the_exports_hold_the_report_and_keep_a_name_as_text(api, shop):
    body = shop.prepare(api, model=shop.scores(2), comparator_slots=["vendor"])
    body["slots"] = {"vendor": api.comparator(csv(shop.scores(0.5)), name="=1+1")}
    path = f"backtests/{api.create('backtests', body)['backtest_id']}"
    assert refusal(api.request("GET", f"{path}/export")) == precondition("no_report")
    done = api.wait(path)
    assert fingerprint(api.get(f"{path}/export")) == done["fingerprint"]
    table = pl.read_csv(api.request("GET", f"{path}/export?format=csv").content)
    assert table["period"].to_list() == [*MONTHS, "mean"]
    assert table["delta_low"][-1] == done["verdict"]["criteria"][0]["delta_ci95"][0]
    assert set(table["reference"]) == {"'=1+1"}
    assert refusal(api.request("GET", f"{path}/export?format=pdf")) == invalid("invalid_value")
