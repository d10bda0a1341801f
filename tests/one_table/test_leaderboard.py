"""Candidates that are judged together."""

import numpy as np
import polars as pl
import pytest

import tessera
from evaluations.models import Evaluation
from tessera_site.client import JobFailed
from tests import command
from tests.client import invalid, refusal
from tests.one_table.support import ASKED, criterion, ids, table, warned

NOISE = {"poor": 9, "good": 0.2, "close": 0.22, "fair": 1.2, "today": 3}
FOUR = ASKED | {"model": ["poor", "good", "close", "fair"]}
FLAGS = "--table t.csv --label churned --against today --model poor --model good --json"


def width(found):
    return found.delta_ci95[1] - found.delta_ci95[0]


def test_it_orders_them_and_says_which_cannot_be_told_from_the_first():
    outcome = tessera.bakeoff(table(1500, **NOISE), **FOUR)
    first, second, *rest = outcome.leaderboard
    assert {first.model, second.model} == {"good", "close"}
    assert [(each.model, each.overall) for each in rest] == [("fair", "pass"), ("poor", "fail")]
    assert [each.is_behind for each in outcome.leaderboard] == [False, False, True, True]
    assert (outcome.winner, outcome.report_id) == (first.model, first.report_id)
    assert outcome.evaluation["attempts"]["model_evaluations"] == 4

    with tessera.connect() as client:
        brief = client.outcome(rest[0].report_id)
        full = outcome.of("fair")
        for each in (outcome, brief, full):
            assert client.verify(each.report_id).outcome == "verified"
    assert brief.report.verdict.criteria == full.report.verdict.criteria
    assert (brief.report.worth, len(full.report.worth)) == ([], 1)
    assert full.evaluation["attempts"]["model_evaluations"] == 4
    assert outcome.arms["fair"]["auc"] == rest[0].value


def test_bounds_widen_with_the_candidates_but_not_for_twins():
    rows = table(**NOISE).with_columns(twin=pl.col("fair") / 2)
    alone, twins, among = (
        tessera.bakeoff(rows, **ASKED | {"model": models}).of("fair")
        for models in ("fair", ["fair", "twin"], FOUR["model"])
    )
    assert criterion(twins).delta_ci95 == criterion(alone).delta_ci95
    assert 1.1 < criterion(among).allowance < 1.28  # Bonferroni's for four
    assert width(criterion(among)) == pytest.approx(
        criterion(among).allowance * width(criterion(alone))
    )
    assert len({each.report_id for each in (alone, twins, among)}) == 3


def test_the_order_of_the_request_changes_nothing():
    rows = table(**NOISE)
    first = tessera.bakeoff(rows, **FOUR)
    again = tessera.bakeoff(rows, **FOUR | {"model": FOUR["model"][::-1]})
    assert (again.report_id, Evaluation.objects.count()) == (first.report_id, 4)


def test_more_candidates_never_hide_a_proven_loss():
    rows = table(3000, **NOISE)
    on_top = pl.col("good").rank() > 2850
    rows = rows.with_columns(blunt=pl.when(on_top).then(0.45).otherwise("good"))
    rows = rows.with_columns(blunt=pl.when(pl.col("good").rank() < 200).then(1).otherwise("blunt"))
    alone, among = (
        tessera.bakeoff(rows, **ASKED | {"model": models}).of("blunt").report.verdict.criteria[-1]
        for models in ("blunt", ["blunt", *FOUR["model"]])
    )
    assert (alone.metric, alone.is_loss) == ("precision@list", True)
    assert (among.delta_ci95, among.is_loss) == (alone.delta_ci95, True)


def test_the_command_gives_the_board_and_the_first_ones_exit_code():
    times = pl.Series(["2026-01-01T00:00:00Z", "2026-02-01T00:00:00Z"] * 500)
    table(1000, **NOISE).with_columns(customer_id=ids(1000, 2), as_of=times).write_csv("t.csv")
    for action in ("bakeoff", "backtest"):
        ran = command.tessera(f"{action} {FLAGS}")
        board = [(each["model"], each["overall"]) for each in ran.json["leaderboard"]]
        assert (ran.code, ran.json["winner"], board[0]) == (0, "good", ("good", "pass"))
    assert ran.json["verdict"]["criteria"][0]["allowance"] > 1.05
    none = command.tessera(f"bakeoff {FLAGS} --margin auc=0.4")
    assert (none.code, none.json["winner"]) == (1, None)
    printed = command.tessera(f"bakeoff {FLAGS.removesuffix(' --json')}").out
    assert "is proven worse than good on auc." in printed


def test_separate_files_are_candidates_too_and_one_with_a_gap_is_named(python):
    rows = table(**NOISE).with_columns(customer_id=ids(600))
    files = {name: rows.select("customer_id", name) for name in NOISE}
    given = {"labels": rows.select("customer_id", "churned"), "against": files.pop("today")}
    assert python.bakeoff(**given, model=files).leaderboard[-1].model == "poor"
    files["fair"] = files["fair"].head(590)
    with pytest.raises(JobFailed, match="fair has no score at or before 10 of"):
        python.bakeoff(**given, model=files)
    errors = [
        each for each in python.check(**given, model=files).findings if each.severity == "error"
    ]
    assert [(each.file, each.check) for each in errors] == [("fair", "model_coverage_gap")]


def test_candidates_are_of_one_project_and_at_most_fifty(python, api, connect):
    ours = python.bakeoff(table=table(), **ASKED).evaluation
    body = python.inputs_of(ours)
    stranger = connect(project="rival").model(
        b"id,score\na,1\n",
        column_mapping={"entity_id": "id", "score": "score"},
        options={"as_of_value": "2026-01-01T00:00:00Z"},
    )
    assert api.post("evaluations", body | {"candidate_ids": [stranger]}).status_code == 404
    many = {"candidate_ids": [f"mdl_{number}" for number in range(50)]}
    assert refusal(api.post("evaluations", body | many)) == invalid("too_many_candidates")


def test_the_attempts_line_says_whether_a_pass_survives():
    rows = table()
    clear = tessera.bakeoff(rows, **ASKED)
    assert "model evaluations" not in repr(clear)
    barely = {"margins": {"auc": round(criterion(clear).delta_ci95[0] - 0.001, 4)}}
    narrow = tessera.bakeoff(rows, **ASKED, **barely)
    assert (narrow.overall, narrow.evaluation["pass_survives_attempts"]) == ("pass", False)
    assert "2 model evaluations" in repr(narrow)
    assert "would not hold" in repr(narrow)
    assert "The pass holds" in repr(tessera.bakeoff(rows, **ASKED))


def test_a_backwards_model_fails_with_the_hint_that_a_comparator_gets():
    table().with_columns(pl.col("lgbm").neg()).write_csv("t.csv")
    line = "bakeoff --table t.csv --label churned --model lgbm --against today"
    ran = command.tessera(line)
    assert (ran.code, "may run backwards" in ran.out) == (1, True)
    [[remedy]] = ran.remedies
    assert command.tessera(f"{line} {remedy}").code == 0
    backwards = tessera.bakeoff(table().with_columns(pl.col("today").neg()), **ASKED)
    assert "may run backwards" in repr(backwards)
    assert "'score_transform': 'negate'" in repr(backwards)
    assert "model_looks_inverted" not in warned(tessera.bakeoff(table(), **ASKED))


def test_a_tie_on_the_first_metric_goes_to_the_next_and_the_unjudged_are_not_tied():
    random = np.random.default_rng(0)
    mean = np.exp(random.normal(size=2000))
    scores = {"half": mean / 2, "true": mean, "zeros": mean * (mean > 1), "today": mean**0.1}
    rows = pl.DataFrame({"spend": random.poisson(mean) * 1.0, **scores})
    rows = rows.with_columns(today=pl.lit(np.exp(random.normal(size=2000)) + mean / 4))
    asked = {"label": "spend", "model": ["half", "true", "zeros"], "against": "today"}
    outcome = tessera.bakeoff(rows, **asked, metrics=["normalized_gini", "poisson_deviance"])
    assert (outcome.winner, outcome.of("half").winner) == ("true", None)
    assert "on normalized_gini: half." in repr(outcome)


def test_a_leaderboard_is_tidied_from_any_of_its_reports():
    outcome = tessera.bakeoff(table(**NOISE), **FOUR)
    outcome.of("poor")
    with tessera.connect() as client:
        archived = client.archive(outcome.report_id, with_inputs=True)
        assert sum(each.startswith("rpt_") for each in archived) == 5
        assert client.purge(outcome.report_id, with_inputs=True, include_reported=True)
        assert client.verify(outcome.report_id).outcome == "inputs_purged"
