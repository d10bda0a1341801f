"""Whom a table's rows are about, and when."""

import duckdb
import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import tessera
from evaluations.models import Evaluation
from tessera_site.client import JobFailed
from tests import command
from tests.erasure.world import files_holding
from tests.one_table.support import ASKED, criterion, ids, table, warned
from tests.pages.member import Member, file, words

FLAGS = "bakeoff --table t.csv --label churned --model lgbm --against today --json"


def basis(outcome):
    [label] = outcome.report.evaluation_basis.labels
    return label.n_targets, label.n_entities


@pytest.mark.parametrize(
    "given", [pl.DataFrame.to_pandas, pl.DataFrame.lazy, lambda rows: duckdb.sql("FROM rows")]
)
def test_with_no_id_each_row_is_an_entity_and_the_report_says_so(given):
    rows = table().with_columns(age=np.arange(600) % 60, income=np.arange(600) * 7 % 500)
    outcome = tessera.bakeoff(given(rows), **ASKED)
    assert (outcome.overall, outcome.winner, basis(outcome)) == ("pass", "lgbm", (600, 600))
    assert "rows_are_entities" in warned(outcome)
    for name in ("lgbm", "today"):
        expected = roc_auc_score(rows["churned"], rows[name])
        assert outcome.arms[name]["auc"].value == pytest.approx(expected)


def test_an_id_that_repeats_is_one_entity_in_any_order():
    once = table(150)
    rows = pl.concat([once.with_columns(customer_id=ids(150))] * 4)
    alone, repeated = (tessera.bakeoff(each, **ASKED) for each in (rows.head(150), rows))
    assert basis(repeated) == (600, 150)
    assert {"repeated_ids", "point_in_time_not_checked"} <= warned(repeated)
    assert criterion(repeated).delta_ci95 == pytest.approx(criterion(alone).delta_ci95)

    varied = table().with_columns(customer_id=ids(600, 3))
    first, second = (tessera.bakeoff(each, **ASKED) for each in (varied, varied.sort("lgbm")))
    assert first.arms["lgbm"] == second.arms["lgbm"]
    assert criterion(first).model.value == pytest.approx(
        roc_auc_score(varied["churned"], varied["lgbm"])
    )
    wider = tessera.bakeoff(varied.with_columns(other=pl.col("today") / 2), **ASKED)
    assert wider.evaluation["attempts"]["model_evaluations"] == 3


@pytest.mark.parametrize(
    ("columns", "entities"),
    [
        ({"id": range(600), "customer_id": ids(600, 2)}, 300),
        ({"household_id": ids(600, 3)}, 200),
        ({"donor": ids(600), "region_id": np.arange(600) % 4}, 600),
        ({"donor": ids(600, 3)}, None),
        ({"id": range(600), "branch_id": ids(600, 20)}, None),
    ],
)
def test_a_column_that_could_be_the_id_is_taken_or_asked_about(columns, entities):
    table().with_columns(**{k: pl.Series(v) for k, v in columns.items()}).write_csv("t.csv")
    ran = command.tessera(FLAGS)
    if entities is None:
        assert (ran.code, "are not independent" in ran.err) == (2, True)
        [choices] = ran.remedies
        ends = choices[0], choices[-1]
        reports = [command.tessera(f"{FLAGS} {each}").json["report"] for each in ends]
    else:
        reports = [ran.json["report"]]
    counts = [each["evaluation_basis"]["labels"][0]["n_entities"] for each in reports]
    assert counts == [entities] if entities else counts[0] < counts[1] == 600


def test_a_table_reads_as_its_columns_would_from_separate_files():
    rows = table().with_columns(
        customer_id=ids(600, 2), as_of=pl.Series(["2026-01-01", "2026-02-01"] * 300)
    )
    rows[599, "churned"] = None
    rows.write_csv("t.csv", separator=";", decimal_comma=True)
    whole = command.tessera(f"{FLAGS} --timezone UTC").json["report"]
    for name in ("churned", "lgbm", "today"):
        rows.head(599).select("customer_id", "as_of", name).write_csv(f"{name}.csv")
    files = "--labels churned.csv --model lgbm.csv --against today.csv"
    apart = command.tessera(f"bakeoff {files} --timezone UTC --json").json["report"]
    assert whole["model"]["labels"][0]["metrics"] == apart["model"]["labels"][0]["metrics"]
    assert whole["warnings"] == []


@pytest.mark.parametrize(
    ("own", "scored"),
    [("snapshot_date", "scored_at"), ("as_of", "lgbm_scored_at"), ("date", "scored_at")],
)
def test_scores_from_after_their_rows_time_are_refused(own, scored):
    times = {own: pl.lit("2026-01-01T00:00:00Z"), scored: pl.lit("2026-06-01T00:00:00Z")}
    table().with_columns(**times).write_csv("t.csv")
    line = FLAGS
    if own == "date":
        line += f" {command.tessera(line).remedies[0][0]}"
    ran = command.tessera(line)
    assert (ran.code, "scored after the row's own time" in ran.err) == (2, True)
    assert command.tessera(f"{line} {ran.remedies[0][0]}").code == 0


def test_a_score_that_was_made_ahead_still_serves_its_own_row():
    months = pl.Series([1, 2, 3] * 200)
    times = {"observed_at": months + 1, "scored_at": months}
    rows = table().with_columns(
        customer_id=ids(600, 3),
        **{name: pl.datetime(2026, pl.lit(e), 1, time_zone="UTC") for name, e in times.items()},
    )
    auc = tessera.bakeoff(rows, **ASKED).arms["today"]["auc"].value
    assert auc == pytest.approx(roc_auc_score(rows["churned"], rows["today"]))


@pytest.mark.parametrize(
    "columns",
    [
        {"x7": "person"},
        {"account_id": "row", "grp": "person"},
        {"loan_id": "row", "cust_no": "odd"},
    ],
)
def test_a_column_by_which_rows_are_scored_alike_is_asked_about_whatever_its_name(columns):
    random = np.random.default_rng(0)
    rows = pl.concat([table(150)] * 4).with_columns(pl.col("lgbm") + random.normal(0, 0.05, 600))
    people = np.tile(random.permutation(150), 4)
    cells = {"row": np.arange(600), "person": people, "odd": random.permutation(people)}
    with pytest.raises(JobFailed, match=f'"{list(columns)[-1]}" repeats'):
        tessera.bakeoff(rows.with_columns(**{k: cells[v] for k, v in columns.items()}), **ASKED)
    with pytest.raises(JobFailed, match='"index" repeats'):
        tessera.bakeoff(rows.to_pandas().set_axis(people), **ASKED)


def test_features_and_folds_are_no_ids_and_reordering_hides_no_attempt():
    rows = table(2000).with_columns(points=(pl.col("lgbm") * 400).cast(int)).to_pandas()
    rows = rows.set_axis(np.arange(2000) % 400).rename(columns={"churned": 0, "lgbm": 1})
    for tries, order in enumerate((1, "today"), start=1):
        outcome = tessera.bakeoff(rows.sort_values(order), label=0, model=1, against="today")
        assert basis(outcome) == (2000, 2000)
        assert (outcome.evaluation["attempts"]["model_evaluations"], outcome.winner) == (tries, "1")


@pytest.mark.parametrize(("column", "n_rows"), [("customer_id", 599), ("cust_no", 600)])
def test_someone_who_was_deleted_is_cut_or_listed_though_rows_are_the_entities(
    python, column, n_rows
):
    python.bakeoff(table=table(seed=1), **ASKED, entity_type="customer")
    deletion = python.delete("customer", "c-00007")
    rows = table().with_columns(ids(600).alias(column))
    outcome = python.bakeoff(table=rows, **ASKED, id="", entity_type="customer")
    assert basis(outcome) == (n_rows, n_rows)
    assert python.get(f"deletions/{deletion['deletion_id']}")["needs_review"] == (n_rows == 600)


def test_the_pages_leave_the_id_of_a_lone_table_to_be_chosen_from_all_its_rows():
    ana = Member("ana")
    ana.send(
        "bakeoffs/new",
        labels=file(table().with_columns(loan_id=ids(600), household_id=ids(600, 4))),
    )
    ticked = {"model_columns": ["lgbm"], "comparator_columns": ["today"]}
    ana.send(labels__column_mapping__labels=["churned"], entity_type="customer", **ticked)
    assert '"household_id" repeats' in ana.wait()


def test_rows_of_one_entity_at_one_time_have_a_remedy():
    moment = pl.lit("2026-01-01T00:00:00Z")
    table().with_columns(customer_id=ids(600, 2), as_of=moment).write_csv("t.csv")
    [[remedy]] = command.tessera(FLAGS).remedies
    label = command.tessera(f"{FLAGS} {remedy}").json["report"]["evaluation_basis"]["labels"][0]
    assert (label["n_targets"], label["n_entities"]) == (600, 300)


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ({"model": "churned"}, "is the outcome"),
        ({"model": "lgmb"}, "'score': 'lgbm'"),
        ({"id": "nobody"}, "nobody"),
    ],
)
def test_a_wrong_column_is_named(asked, words):
    with pytest.raises(JobFailed, match=words):
        tessera.bakeoff(table(), **ASKED | asked)


def test_a_row_of_totals_is_no_entity():
    rows = table().with_columns(pl.col("churned") * pl.col("logit") * 50, note=pl.lit("a b"))
    pl.concat([rows, rows.sum().with_columns(note=pl.lit("Total"))]).write_csv("t.csv")
    assert "looks like totals" in command.tessera(FLAGS).err


@pytest.mark.parametrize("rows_each", [1, 3])
def test_a_deletion_cuts_a_person_from_the_table_now_and_when_it_comes_again(
    python, settings, rows_each
):
    rows = table().with_columns(customer_id=ids(600, rows_each))
    asked = ASKED | {"model": ["lgbm", "logit"], "entity_type": "customer"}
    first = python.bakeoff(table=rows, **asked)
    folder = settings.TESSERA_DATA_DIR / "files" / Evaluation.objects.first().environment_id
    assert files_holding(folder, "c-00007")
    assert not python.delete("customer", "c-00007")["needs_review"]
    assert files_holding(folder, "c-00007") == []
    assert python.verify(first.leaderboard[1].report_id).outcome == "changed_by_erasure"
    for again in (rows, rows.reverse()):
        outcome = python.bakeoff(table=again, **asked)
        assert basis(outcome) == (600 - rows_each, 600 // rows_each - 1)
        assert "deleted_targets" in warned(outcome)
        assert files_holding(folder, "c-00007") == []


def test_no_customers_number_deletes_a_row():
    tessera.bakeoff(table(), **ASKED, entity_type="customer")
    with tessera.connect() as client:
        client.delete("customer", [1, 7, 42])
    assert basis(tessera.bakeoff(table(), **ASKED, entity_type="customer")) == (600, 600)


def test_the_pages_take_a_table_and_a_remedy_for_one_of_its_columns():
    ana = Member("ana")
    ana.send("bakeoffs/new", labels=file(table().with_columns(back=1 - pl.col("today"))))
    ticked = {"model_columns": ["lgbm", "logit"], "comparator_columns": ["back"]}
    ana.send(labels__column_mapping__labels=["churned"], entity_type="customer", **ticked)
    assert "may run backwards" in ana.wait()
    form = ana.form(f"bakeoffs/columns?like={ana.record_id}&remedy1=0")
    assert {name: form[name] for name in ticked} == ticked
    assert form["comparators.0.options.score_transform"] == "complement"
    ana.send()
    assert "The files are ready" in ana.wait()
    ana.send(f"{ana.address}/terms")
    page = ana.wait()
    assert "Proven better" in page
    assert "each row is an entity" in page
    [_, second] = ana.open().context["report"].leaderboard.standings
    assert "It is number 2 of 2" in words(ana.open(f"/reports/{second.report_id}"))
    ana.post(f"/reports/{second.report_id}/in-full")
    assert "Each score's metrics" in ana.wait()
    assert ana.open().context["report"].worth
