"""What makes a list safe to send."""

import numpy as np
import polars as pl
import pytest

from metrics_core import drift
from metrics_core.monitoring import effect_of_contact
from tessera import File
from tessera_core.errors import Refusal
from tessera_site.client import JobFailed
from tests.monitors.support import Business, chance, delivered, month

SCORE, IS_A_SIXTH = pl.col("score"), pl.int_range(pl.len()) % 6 == 0
FAULTS = {
    "another_scale reversed": lambda rows: rows.with_columns((1 - SCORE).alias("score") * 1000),
    "another_scale": lambda rows: rows.with_columns(SCORE / 100),
    "reversed": lambda rows: rows.with_columns(score=1 - SCORE),
    "constant": lambda rows: rows.with_columns(
        score=pl.when(IS_A_SIXTH).then(0.5).otherwise(SCORE)
    ),
    "constant far_fewer_entities": lambda rows: rows.filter(IS_A_SIXTH).with_columns(score=0.5),
    "far_older_scores": lambda rows: rows.with_columns(pl.col("scored_at").dt.offset_by("-15y")),
}


def test_doubtful_scores_are_refused_until_each_finding_is_accepted(python, champion, business):
    for names, spoil in FAULTS.items():
        request = {"as_of": month(1), "scores": spoil(business.scores(1))}
        with pytest.raises(JobFailed) as refused:
            python.deliver(champion, **request, accept=["excludes_nobody"])
        [remedy] = refused.value.remedies
        assert remedy.settings == {"accept": ["excludes_nobody", *names.split()]}
        accepted = python.deliver(champion, **request, **remedy.settings)
        assert [each["name"] for each in accepted["findings"]] == names.split()
    with pytest.raises(JobFailed, match="far_older_scores"):
        python.deliver(champion, as_of=month(12))


def test_a_new_default_is_seen_beside_a_tie_that_was_there():
    rng = np.random.default_rng(0)
    graded, fresh = (np.where(np.arange(6000) < 600, 0.1, rng.random(6000)) for _ in "12")
    assert drift.new_tie(graded, fresh + 0.01) is None
    fresh[-1000:] = 0.5
    assert drift.new_tie(graded, fresh) == pytest.approx(1 / 6)


@pytest.mark.parametrize("size", [40, 400, 40_000])
def test_honest_scores_are_not_doubted(size):
    rng = np.random.default_rng(size)
    shapes = [chance, np.exp, np.round, lambda z: z, lambda z: np.exp(2 * z) * (z > 0)]
    for shape in shapes:
        for shift in (-0.3, 0, 0.3):
            before = rng.normal(size=max(size, 400))
            now = 0.6 * before[:size] + 0.8 * rng.normal(size=size) + shift
            graded, fresh = shape(before - 1), shape(now - 1)
            assert not drift.is_another_scale(graded, fresh) or size == 40
            assert not drift.new_tie(graded, fresh) or size == 40
            assert not drift.is_reversed(graded, fresh, (graded[:size], fresh))


def test_psi_and_turnover_are_as_defined():
    graded = np.arange(100_000.0)
    halves = np.repeat([0.15, 0.05], 5)
    fresh = np.concatenate([graded, graded[:50_000], graded[:50_000]])
    assert drift.psi(graded, fresh) == pytest.approx(
        ((halves - 0.1) * np.log(halves / 0.1)).sum(), 1e-3
    )
    assert drift.turnover(graded, np.roll(graded, -2500), 0.1) == 0.25


def test_new_entities_whose_scores_run_backwards_are_seen_by_their_shape():
    graded, fresh = (chance(np.random.default_rng(n).normal(-2, size=2000)) for n in (0, 1))
    nobody = np.empty(0), np.empty(0)
    assert [drift.is_reversed(graded, each, nobody) for each in (fresh, 1 - fresh)] == [False, True]


def test_a_control_group_is_drawn_afresh_and_is_off_the_list(python, champion):
    first, second = (
        delivered(python, python.deliver(champion, as_of=month(0), control=0.1)) for _ in "12"
    )
    held = first.filter("control")
    assert (held.height, held["rank"].max() <= 200, first["list"].sum()) == (20, True, 180)
    assert not (held["list"] | held["alert"]).any()
    assert not first["control"].equals(second["control"])


def test_the_excluded_are_not_in_the_file_and_others_take_their_places(python, champion, tmp_path):
    def deliver(text):
        (tmp_path / "ids.csv").write_text(text)
        return python.deliver(champion, as_of=month(0), exclude=tmp_path / "ids.csv")

    whole = delivered(python, python.deliver(champion, as_of=month(0)))["entity_id"]
    rest = delivered(python, deliver(f"Email\n{whole[0]}\n{whole[1].upper()}\nstranger\n"))
    assert rest["entity_id"].to_list() == whole[2:].to_list()
    assert rest["list"].sum() == 200
    with pytest.raises(Refusal, match="add a header line") as headless:
        deliver(f"{whole[0]}\n{whole[1]}\n")
    assert whole[0] not in str(headless.value)
    for text in ("email\nana@example.com\n", "customer_id\n"):
        with pytest.raises(JobFailed, match="excludes_nobody"):
            deliver(text)


def test_deleting_an_excluded_id_does_not_put_its_other_spelling_on_the_list(python, champion):
    python.delete("customer", "C-01001")
    exclude = pl.DataFrame({"customer_id": ["C-01001", "c-1002"]})
    delivery = python.deliver(champion, as_of=month(0), exclude=exclude)
    assert delivered(python, delivery)["entity_id"].min() == "c-1003"


@pytest.mark.parametrize("is_calibrated", [True, False])
def test_expected_values_need_calibrated_scores(python, is_calibrated):
    business = Business(5000)
    scores = business.scores(0, noise=0).with_columns(SCORE ** (1 if is_calibrated else 3))
    money = {"value_per_positive": 40, "cost_per_contact": 2}
    report_id = business.verdict(python, model=scores, value_model=money)
    python.promote(report_id)
    delivery = python.deliver(report_id, as_of=month(0))
    rows = delivered(python, delivery)
    assert ("expected_value" in rows) == is_calibrated == ("no_values_because" not in delivery)
    if is_calibrated:
        assert rows["expected_value"].equals(rows["score"] * 40 - 2)


def test_amounts_have_lists(python, business):
    spend = business.outcomes(0).drop("churned").with_columns(spend=10 + business.risk(0))
    new, old = (
        business.scores(0).with_columns(score=10 + business.risk(0) + each * business.risk(9))
        for each in (0.1, 0.6)
    )
    report_id = business.verdict(python, labels=spend, model=new, against=old)
    python.promote(report_id)
    rows = delivered(python, python.deliver(report_id, as_of=month(0)))
    assert rows["entity_id"][0] == new.sort("score")["customer_id"][-1]


def test_a_table_with_no_ids_or_times_gets_a_list_and_a_monitor(python, business, clock):
    def table(number):
        scores = {"new": business.scores(number)["score"], "old": business.rules(number)["score"]}
        return business.outcomes(number).drop("observed_at").with_columns(**scores)

    columns = {"label": "churned", "model": "new", "against": "old"}
    report_id = python.bakeoff(table=table(0).drop("customer_id"), **columns).report_id
    python.promote(report_id)
    with pytest.raises(Refusal, match="without ids"):
        python.deliver(report_id, as_of=month(1))
    with pytest.raises(Refusal) as asked:
        python.deliver(report_id, as_of=month(1), scores=table(1))
    fresh = File(table(1), asked.value.remedies[0].settings)
    assert python.deliver(report_id, as_of=month(1), scores=fresh, control=0.5)["list_size"] == 200
    monitor_id = python.create_monitor(report_id)["monitor_id"]
    monitor = python.add_to_monitor(monitor_id, against=fresh, labels=fresh, as_of=month(1))
    assert monitor["state"] == "holding"


@pytest.mark.parametrize("times", [0.5, 1, 1.3])
def test_the_effect_on_skewed_amounts_is_covered(times):
    rng, is_control, covered = np.random.default_rng(0), np.arange(600) < 120, []
    for _ in range(1500):
        spend = rng.lognormal(0, 0.8, 600) * np.where(is_control, 1, times)
        effect = effect_of_contact(spend, is_control, np.ones(600))
        covered.append(effect.lower <= np.exp(0.32) * (times - 1) <= effect.upper)
    assert 0.93 <= np.mean(covered) <= 0.97
