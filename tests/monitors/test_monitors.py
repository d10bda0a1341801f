from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from tessera import File
from tessera_core.errors import Refusal
from tessera_core.notifications.models import Notification
from tessera_flows.monitors import services
from tessera_flows.monitors.models import Monitor
from tessera_site.client import JobFailed
from tests.conftest import run_jobs
from tests.monitors.support import Business, column, delivered, month, reasons


def auc(outcomes, scores, **options):
    return roc_auc_score(outcomes["churned"], scores["score"], **options)


def delta(period):
    return period["result"]["references"][0]["criterion"]["delta"]


def test_from_collecting_to_holding_to_degraded_and_back(python, monitor_id, business, clock):
    def add(number, **changes):
        clock.move_to(month(number + 1))
        return python.add_to_monitor(monitor_id, **business.month(number, **changes))

    assert python.monitor(monitor_id)["state"] == "collecting"
    monitor = add(1)
    outcomes = business.outcomes(1)
    expected = auc(outcomes, business.scores(1)) - auc(outcomes, business.rules(1))
    assert (monitor["state"], delta(monitor["periods"][0])) == ("holding", pytest.approx(expected))
    assert add(2, model=business.scores(2, noise=1.5))["state"] == "holding"
    monitor = add(3, model=business.scores(3, noise=5))
    assert monitor["state"] == "degraded"
    assert "proven worse than rules in the period from 2024-04-01" in monitor["headline"]
    assert add(4, model=business.scores(4, noise=1.5))["state"] == "degraded"
    assert column(add(5), "times_graded") == [1] * 5
    assert python.monitor(monitor_id)["state"] == "holding"
    assert len(list(python.records("models"))) == len(list(python.records("comparators"))) == 1


def test_a_fall_that_every_scorer_shares_is_only_a_notice(python, monitor_id, business):
    noisy = {"model": business.scores(1, noise=3), "against": business.scores(1, noise=6, seed=3)}
    monitor = python.add_to_monitor(monitor_id, **business.month(1, **noisy))
    assert (monitor["state"], reasons(monitor)[0]) == ("holding", "level_fell")


def test_a_margin_that_the_protocol_allows_is_no_alarm(python, business, clock):
    rule = {"id": "close", "kind": "non_inferiority", "metric": "auc", "margin": 0.3}
    monitor_id = python.create_monitor(business.verdict(python, rules=[rule]))["monitor_id"]
    files = business.month(1, model=business.scores(1, noise=5))
    assert python.add_to_monitor(monitor_id, **files)["state"] == "holding"


def test_repeats_change_nothing_and_a_correction_grades_again(python, monitor_id, business, clock):
    clock.move_to(month(3))
    first = python.add_to_monitor(monitor_id, **business.month(1))
    again = python.add_to_monitor(monitor_id, **business.month(1))
    assert (again["periods"], again["batches"]) == (first["periods"], first["batches"])
    both = {
        part: pl.concat([business.month(n)[part] for n in (2, 1)]) for part in business.month(1)
    }
    assert column(python.add_to_monitor(monitor_id, **both), "times_graded") == [1, 1]

    flipped = business.outcomes(1).with_columns(~pl.col("churned"))
    monitor = python.add_to_monitor(monitor_id, labels=flipped.head(1500))
    outcomes = pl.concat([flipped.head(1500), business.outcomes(1).tail(500)])
    expected = auc(outcomes, business.scores(1)) - auc(outcomes, business.rules(1))
    assert delta(monitor["periods"][0]) == pytest.approx(expected)
    assert column(monitor, "times_graded") == [2, 1]
    python.withdraw(monitor["batches"][0]["batch_id"])
    assert delta(python.monitor(monitor_id)["periods"][0]) == delta(first["periods"][0])


def test_last_months_scores_never_stand_in(python, monitor_id, business, clock):
    clock.move_to(month(3))
    python.add_to_monitor(monitor_id, **business.month(1))
    monitor = python.add_to_monitor(monitor_id, labels=business.outcomes(2))
    assert column(monitor, "status") == ["graded"]
    monitor = python.add_to_monitor(monitor_id, model=business.scores(2))
    assert column(monitor, "status") == ["graded", "not_judged"]
    assert "nothing to hold the model against" in monitor["notices"][0]["message"]
    assert monitor["headline"].startswith("The period from 2024-03-01 tells nothing.")
    monitor = python.add_to_monitor(monitor_id, against=business.rules(2))
    assert column(monitor, "status") == ["graded", "graded"]


def test_a_period_is_sealed_by_timely_scores_before_any_outcome(
    python, monitor_id, business, clock
):
    def add(number, *parts, hours=0, **changes):
        clock.move_to(max(month(number) + timedelta(hours=hours), add.last + timedelta(seconds=9)))
        add.last = max(month(number) + timedelta(hours=hours), add.last + timedelta(seconds=9))
        files = business.month(number)
        return python.add_to_monitor(monitor_id, **{n: files[n] for n in parts} | changes)

    add.last = month(1)
    assert column(add(1, "model", "against", hours=23), "sealed") == [True]
    add(1, "labels", hours=600)
    add(2, "model", "against", hours=25)
    add(2, "labels", hours=600)
    add(3, "labels")
    add(3, "model", "against", hours=1)
    sealed = [True, False, False]
    assert column(python.monitor(monitor_id), "sealed") == sealed

    python.delete("customer", "c-1001")
    again = pl.concat([business.scores(1), business.scores(3)])
    monitor = add(3, hours=2, model=again, labels=business.outcomes(1).tail(1990))
    assert (column(monitor, "sealed"), monitor["periods"][0]["result"]["n_targets"]) == (
        sealed,
        1999,
    )
    hindsight = business.scores(1, noise=0).head(5)
    assert column(add(3, hours=3, model=hindsight), "sealed") == [False] * 3


def test_time_alone_grades_a_period_and_says_what_is_overdue(python, business, clock):
    clock.move_to(month(1) + timedelta(hours=1))
    labels = File(business.outcomes(0), options={"maturation_days": 20})
    monitor_id = python.create_monitor(business.verdict(python, labels=labels))["monitor_id"]
    monitor = python.add_to_monitor(monitor_id, **business.month(1))
    assert column(monitor, "status") == ["awaiting_outcomes"]

    def later(days):
        clock.shift(timedelta(days=days))
        services.run_those_due()
        run_jobs()
        stored = Monitor.objects.get()
        return stored.state, [each["reason"] for each in stored.notices]

    assert later(19) == ("collecting", [])
    assert later(1) == ("holding", [])
    assert later(20) == ("holding", ["scores_overdue"])
    python.add_to_monitor(monitor_id, model=business.scores(2))
    assert later(18) == ("holding", ["outcomes_overdue"])
    python.archive(monitor_id)
    assert later(90) == ("holding", ["outcomes_overdue"])


def test_drift_is_told_before_any_outcome(python, monitor_id, business):
    turned = business.scores(1).with_columns(score=1 - pl.col("score")).head(900)
    monitor = python.add_to_monitor(monitor_id, model=turned)
    [drift] = monitor["batches"][0]["drift"]
    assert (drift["coverage"], drift["psi"] > 0.25, drift["turnover"] > 0.9) == (0.45, True, True)
    assert (monitor["state"], reasons(monitor)) == (
        "collecting",
        ["reversed", "far_fewer_entities"],
    )


def test_a_bad_file_is_refused_by_name_and_spoils_nothing(python, monitor_id, business):
    bad = business.outcomes(1).with_columns(churned=pl.lit("perhaps"))
    with pytest.raises(JobFailed, match=r"^labels: "):
        python.add_to_monitor(monitor_id, **business.month(1, labels=bad))
    with pytest.raises(Refusal, match="no column of times"):
        python.add_to_monitor(monitor_id, labels=business.outcomes(1).drop("observed_at"))
    others = business.outcomes(1).with_columns(pl.col("customer_id").str.to_uppercase())
    monitor = python.add_to_monitor(monitor_id, labels=others)
    assert (monitor["state"], column(monitor, "status")) == ("collecting", ["not_judged"])


def test_a_challenger_runs_beside_it_and_raises_no_alarm(python, monitor_id, business):
    files = business.month(1, model=business.scores(1, noise=1))
    monitor = python.add_to_monitor(monitor_id, **files, challenger={"v2": business.scores(1)})
    [challenger] = monitor["periods"][0]["result"]["challengers"]
    assert (challenger["name"], challenger["criterion"]["delta"] > 0) == ("v2", True)
    assert (monitor["state"], "challenger_ahead" in reasons(monitor)) == ("holding", True)


def test_a_new_budget_is_announced(python, report_id, business, clock):
    clock.move_to(month(3))
    monitor_id = python.create_monitor(report_id, looks=2)["monitor_id"]
    found = [reasons(python.add_to_monitor(monitor_id, **business.month(n))) for n in (1, 2)]
    assert ["new_budget" in each for each in found] == [False, True]


@pytest.mark.parametrize("control", [0.3, None])
def test_a_list_that_works_is_not_taken_for_decay(python, clock, control):
    business = Business(6000)
    policy = {"list_size": 1800}
    report_id = business.verdict(python, banding_policy=policy)
    python.promote(report_id)
    monitor_id = python.create_monitor(report_id)["monitor_id"]
    delivery = python.deliver(report_id, as_of=month(1), scores=business.scores(1), control=control)
    rows = delivered(python, delivery)
    python.add_to_monitor(monitor_id, against=business.rules(1))
    outcomes = business.outcomes(1, saved=rows.filter("list")["entity_id"])
    monitor = python.add_to_monitor(monitor_id, labels=outcomes)
    [period] = monitor["periods"]
    result = period["result"]
    assert (monitor["state"], period["sealed"]) == ("holding", True)
    if not control:
        assert (result["contact"], reasons(monitor)) == ("contacted", ["contacted"])
        assert "nothing is proven" in monitor["headline"]
        python.add_to_monitor(monitor_id, model=business.scores(1))
        python.withdraw(delivery["delivery_id"])
        assert python.monitor(monitor_id)["periods"][0]["result"]["contact"] == "none"
        return
    both = rows.join(outcomes, left_on="entity_id", right_on="customer_id").filter(~pl.col("list"))
    weights = 1 + both["control"] * (1 / control - 1)
    assert result["level"]["value"] == pytest.approx(auc(both, both, sample_weight=weights))
    [effect] = result["effects"]
    assert effect["difference"]["value"] == pytest.approx(-both.filter("control")["churned"].mean())


@pytest.mark.parametrize(
    ("days", "contact"), [(-31, "none"), (-3, "controlled"), (25, "controlled")]
)
def test_a_list_counts_from_a_horizon_before_to_one_after(
    python, champion, monitor_id, business, clock, days, contact
):
    clock.move_to(month(4))
    sent = month(3) + timedelta(days)
    scores = business.scores(3).with_columns(scored_at=min(sent, month(3)))
    python.deliver(champion, as_of=sent, scores=scores, control=0.3)
    *earlier, period = python.add_to_monitor(monitor_id, **business.month(3))["periods"]
    is_near = contact != "none"
    assert (period["result"]["contact"], len(period["result"]["effects"])) == (contact, is_near)
    assert len(earlier) == (not is_near)


def test_the_reports_own_time_is_not_graded_again(python, monitor_id, business, clock):
    clock.move_to(month(2))
    so_far = {
        part: pl.concat([business.month(n)[part] for n in (0, 1)]) for part in ("model", "against")
    }
    monitor = python.add_to_monitor(monitor_id, **so_far)
    assert (monitor["state"], column(monitor, "status")) == ("collecting", ["awaiting_outcomes"])
    with pytest.raises(JobFailed, match="has judged that time already"):
        python.add_to_monitor(monitor_id, labels=business.outcomes(0))


def test_a_withdrawn_list_takes_its_scores_along(python, champion, monitor_id, business):
    python.add_to_monitor(monitor_id, model=business.scores(1), against=business.rules(1))
    noise = business.scores(1, noise=5)
    trial = python.deliver(champion, as_of=month(1), scores=noise, accept=["reversed"])
    python.monitor(monitor_id)
    python.withdraw(trial["delivery_id"])
    monitor = python.add_to_monitor(monitor_id, labels=business.outcomes(1))
    [period] = monitor["periods"]
    assert period["result"]["level"]["value"] == pytest.approx(
        auc(business.outcomes(1), business.scores(1))
    )
    assert period["sealed"]


def test_choosing_among_scores_with_hindsight_unseals(python, monitor_id, business):
    python.add_to_monitor(monitor_id, model=business.scores(1), against=business.rules(1))
    [other] = python.add_to_monitor(monitor_id, model=business.scores(1, noise=5))["batches"]
    assert column(python.add_to_monitor(monitor_id, labels=business.outcomes(1)), "sealed") == [
        True
    ]
    python.withdraw(other["batch_id"])
    assert column(python.monitor(monitor_id), "sealed") == [False]


def test_scores_that_came_in_the_file_of_outcomes_are_not_sealed(python, monitor_id, business):
    table = business.scores(1).join(business.outcomes(1), on="customer_id")
    python.add_to_monitor(monitor_id, model=table, against=business.rules(1))
    assert column(python.add_to_monitor(monitor_id, labels=table), "sealed") == [False]


def test_a_rival_that_is_left_out_is_named(python, business, clock):
    against = {"rules": business.rules(0), "old": business.scores(0, noise=1.5, seed=5)}
    monitor_id = python.create_monitor(business.verdict(python, against=against))["monitor_id"]
    late = business.scores(1, seed=5).with_columns(pl.col("scored_at") + timedelta(hours=2))
    files = business.month(1, against={"rules": business.rules(1), "old": late})
    monitor = python.add_to_monitor(monitor_id, **files)
    assert monitor["headline"].endswith("It was not compared with old.")
    assert reasons(monitor) == ["reference_not_judged"]


def test_corrected_weights_and_blanked_outcomes_count(python, business, clock):
    def labels(number, weight=1.0):
        return business.outcomes(number).with_columns(w=weight)

    report_id = business.verdict(python, labels=File(labels(0), {"weight": "w"}))
    monitor_id = python.create_monitor(report_id)["monitor_id"]
    python.add_to_monitor(monitor_id, **business.month(1, labels=labels(1)))
    place = pl.int_range(pl.len())
    weighted = labels(1, place % 3 + 1.0)
    blanked = weighted.with_columns(churned=pl.when(place < 1500).then("churned"))
    for rows, known in ((weighted, 2000), (blanked, 1500)):
        [period] = python.add_to_monitor(monitor_id, labels=rows)["periods"]
        rows, scores = rows.head(known), business.scores(1).head(known)
        assert period["result"]["level"]["value"] == pytest.approx(
            auc(rows, scores, sample_weight=rows["w"])
        )


def test_a_placeholder_date_is_refused(python, champion, monitor_id, business):
    never = datetime(9999, 12, 31, tzinfo=UTC)
    scores = business.scores(1).with_columns(scored_at=never)
    with pytest.raises(JobFailed, match="dated 9999-12-31"):
        python.add_to_monitor(monitor_id, model=scores)
    python.deliver(champion, as_of=never, scores=scores)
    assert reasons(python.monitor(monitor_id)) == ["file_not_read"]


def test_a_list_that_flatters_the_model_does_not_end_an_alarm(
    python, champion, monitor_id, business, clock
):
    clock.move_to(month(3))
    python.add_to_monitor(monitor_id, **business.month(1, model=business.scores(1, noise=5)))
    python.deliver(champion, as_of=month(2), scores=business.scores(2))
    monitor = python.add_to_monitor(monitor_id, **business.month(2))
    assert (monitor["state"], delta(monitor["periods"][1]) > 0) == ("degraded", True)


def from_events(python, business):
    return python.create_monitor(business.verdict_from_events(python, 12))["monitor_id"]


def test_outcomes_come_from_events_with_no_gap(python, business, clock):
    clock.move_to(month(16))
    monitor_id = from_events(python, business)
    for number in (13, 14):
        python.add_to_monitor(
            monitor_id, model=business.scores(number), against=business.rules(number)
        )
    monitor = python.add_to_monitor(monitor_id, events=business.orders(14))
    assert monitor["periods"][0]["status"] == "awaiting_outcomes"
    assert "without a gap only to 2025-01-31" in monitor["periods"][0]["why"]
    python.add_to_monitor(monitor_id, events=business.orders(13))
    everything = pl.concat(business.orders(n) for n in range(9, 16))
    monitor = python.add_to_monitor(monitor_id, events=everything)
    known = everything.filter(pl.col("occurred_at") < month(14))["customer_id"].implode()
    rows = business.outcomes(14).join(business.scores(14), on="customer_id")
    rows = rows.filter(pl.col("customer_id").is_in(known))
    assert monitor["periods"][1]["result"]["level"]["value"] == pytest.approx(auc(rows, rows))
    assert (monitor["state"], monitor["periods"][0]["times_graded"]) == ("holding", 1)


def test_with_no_rival_the_checks_raise_the_alarm(python, business, clock):
    clock.move_to(month(16))
    monitor_id = from_events(python, business)
    states = []
    for number, noise in {13: 0.3, 14: 30}.items():
        events = [business.orders(each) for each in (number, number + 1)]
        files = {"model": business.scores(number, noise), "events": events}
        states.append((monitor := python.add_to_monitor(monitor_id, **files))["state"])
    assert states == ["holding", "degraded"]
    assert "check" in monitor["headline"]
    files = {"model": business.scores(15), "against": business.rules(15)}
    assert python.add_to_monitor(monitor_id, **files)["state"] == "holding"


def test_checks_learn_from_a_tables_features(python, business, clock):
    def labels(number):
        return business.outcomes(number).with_columns(visits=business.risk(number))

    report_id = business.verdict(python, labels=File(labels(0), {"features": ["visits"]}))
    monitor_id = python.create_monitor(report_id)["monitor_id"]
    monitor = python.add_to_monitor(monitor_id, model=business.rules(1), labels=labels(1))
    assert monitor["state"] == "degraded"


def test_changes_are_told_once(python, report_id, business, settings):
    settings.TESSERA_EMAIL_FROM = "tessera@example.com"
    python.add_webhook("team@example.com")
    python.promote(report_id)
    monitor_id = python.create_monitor(report_id)["monitor_id"]
    for _ in "12":
        python.add_to_monitor(monitor_id, **business.month(1))
    assert list(Notification.objects.order_by("id").values_list("text", flat=True)) == [
        "new is the champion of churned.",
        "The monitor new on churned is now holding.",
    ]
