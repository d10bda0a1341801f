"""Bake-offs and their preflight, through the Python client."""

from io import BytesIO

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import roc_auc_score

from tessera_flows.bakeoffs.models import MadeRecord
from tessera_site.client import File, InvalidArgument, NotFound, Unauthenticated
from tests.api.support import failure
from tests.orders import day, orders
from tests.shop import FEBRUARY, JANUARY, MARCH, Shop, csv, valid_report

KINDS = ["sources", "labels", "comparators", "models", "protocols", "datasets", "evaluations"]


@pytest.fixture
def client(python):
    return python


@pytest.fixture
def files(shop):
    return {
        "labels": shop.outcomes(),
        "model": shop.scores(3),
        "against": {"old": shop.scores(0.5)},
    }


def counts(api):
    return [len(api.get(kind)["items"]) for kind in KINDS]


def chosen(outcome, file):
    return [choice.message for choice in outcome.choices if choice.file == file]


def test_frames_and_paths_give_the_same_exploratory_verdict(api, client, shop, files, tmp_path):
    outcome = client.bakeoff(**files)
    report = valid_report(api, outcome.evaluation)
    assert (outcome.overall, report["verdict"]["provenance"]) == ("pass", "exploratory")
    [criterion] = outcome.report.verdict.criteria
    assert criterion.model.value == pytest.approx(
        roc_auc_score(shop.outcome, files["model"]["score"])
    )
    assert chosen(outcome, "old") == [
        'as_of "scored_at"',
        'entity_id "customer_id"',
        'score "score"',
    ]

    indexed = pd.read_csv(BytesIO(csv(files["model"]))).set_index("customer_id")
    (tmp_path / "old.csv").write_bytes(csv(files["against"]["old"]))
    again = client.bakeoff(labels=files["labels"], model=indexed, against=tmp_path / "old.csv")
    assert again.report.verdict.criteria[0].delta_ci95 == criterion.delta_ci95


def test_a_rerun_reuses_what_is_held_and_a_new_protocol_gets_a_new_build(api, client, shop, files):
    first = client.bakeoff(**files)
    assert client.bakeoff(**files).evaluation == first.evaluation
    assert counts(api) == [1, 1, 1, 1, 1, 1, 1]
    client.bakeoff(**files | {"model": shop.scores(2)})
    assert counts(api) == [1, 1, 1, 2, 1, 1, 2]
    third = client.bakeoff(**files, margins={"auc": 0.01})
    assert counts(api) == [1, 1, 1, 2, 2, 2, 3]
    assert third.evaluation["attempts"] == {"model_evaluations": 3, "before_protocol": True}


def test_a_held_source_that_someone_added_to_is_not_reused(api, client, files):
    first = client.bakeoff(**files)
    [source] = api.get("sources")["items"]
    api.add_file(source["source_id"], f"customer_id,observed_at,outcome\nz,{MARCH},1\n".encode())
    again = client.bakeoff(**files, metrics=["auc", "brier"])
    fingerprints = {each.report.evaluation_basis.target_set_fingerprint for each in (first, again)}
    assert len(fingerprints) == 1


def test_only_the_event_sources_that_were_given_are_read(api, client, files):
    mapping = {"entity_id": "customer_id", "occurred_at": "occurred_at"}
    source = api.source(kind="events", entity_type="entity", column_mapping=mapping)
    api.add_file(source, csv(orders(0)))
    for given in ([], [source]):
        outcome = client.bakeoff(**files, event_source_ids=given)
        assert api.get(f"datasets/{outcome.evaluation['dataset_id']}")["event_source_ids"] == given


def test_one_file_can_hold_the_outcome_and_both_scores(client, shop):
    table = shop.outcomes(new=shop.scores(3)["score"], old=shop.scores(0.5)["score"])
    request = {"labels": table, "label": "outcome"}
    error = failure(client.bakeoff, **request, model=table, against=table)
    assert (error.reason, error.details["candidates"]) == ("ambiguous_column", ["new", "old"])
    scores = {name: File(table, {"score": name}) for name in ("new", "old")}
    assert client.bakeoff(**request, model=scores["new"], against=scores["old"]).overall == "pass"


def test_what_is_not_a_score_is_not_taken_for_one(client, shop, files, tmp_path):
    model = files["model"].with_columns(outcome=shop.outcome, region=pl.lit("north"))
    pd.read_csv(BytesIO(csv(model))).to_csv(tmp_path / "with_index.csv")
    text = (tmp_path / "with_index.csv").read_text().replace(",", ";").replace("0.", "0,")
    (tmp_path / "titled.csv").write_text(f"Scores;;;;;\nMarch export\n\n{text}", encoding="utf-16")
    for name in ("with_index", "titled"):
        outcome = client.bakeoff(**files | {"model": tmp_path / f"{name}.csv"})
        assert 'score "score"' in chosen(outcome, name)


@pytest.mark.parametrize(
    "name", ["Profile Created On", "Last Active", "date", "updated_at", "target_date"]
)
def test_a_time_that_does_not_say_it_is_the_scoring_time_is_never_taken_for_it(client, files, name):
    vendor = files["against"]["old"].rename({"scored_at": name})
    error = failure(client.bakeoff, **files | {"against": {"vendor": vendor}})
    possible = [name] if name in ("date", "updated_at", "target_date") else []
    assert (error.reason, error.details["candidates"]) == ("time_required", possible)
    dated = {"vendor": File(vendor, options={"as_of_value": FEBRUARY})}
    assert client.bakeoff(**files | {"against": dated}).overall == "pass"


@pytest.mark.parametrize("name", ["as_of", "AsOfDate", "Score Date", "predictedAt", "snapshot_ts"])
def test_a_time_that_says_so_is_taken(client, files, name):
    outcome = client.bakeoff(**files | {"model": files["model"].rename({"scored_at": name})})
    assert f'as_of "{name}"' in chosen(outcome, "model")


def test_files_with_no_times_are_one_moment_and_the_report_says_so(client, files):
    vendor = files["against"]["old"].rename({"scored_at": "Profile Created On"})
    untimed = {"labels": files["labels"].drop("observed_at"), "against": vendor}
    assert failure(client.bakeoff, **untimed, model=files["model"]).details["file"] == "labels"
    for request in (
        {"model": files["model"].drop("scored_at")},
        {"model": files["model"], "ignore_times": True},
    ):
        report = client.bakeoff(**untimed, **request).report
        assert [warning.reason for warning in report.warnings] == ["point_in_time_not_checked"]
        assert "was not checked" in report.evaluation_basis.point_in_time


def test_a_column_that_could_be_the_time_is_never_ignored_or_overridden_in_silence(client, files):
    dated = {
        "labels": files["labels"].rename({"observed_at": "date"}),
        "against": files["model"].rename({"scored_at": "date"}),
    }
    assert failure(client.bakeoff, **dated).details["role"] == "observed_at"
    hidden = File(files["model"], options={"as_of_value": JANUARY})
    assert failure(client.bakeoff, **files | {"model": hidden}).reason == "time_overridden"


@pytest.mark.parametrize(
    "columns",
    [
        {"score": pl.lit("High"), "orders": pl.int_range(pl.len()) % 7},
        {"score": pl.lit(None, pl.String), "orders": pl.int_range(pl.len()) % 7},
        {"score": pl.lit("n/k"), "y_true": 1},
    ],
)
def test_a_stray_number_is_not_taken_for_the_score(client, files, columns):
    error = failure(client.bakeoff, **files | {"model": files["model"].with_columns(**columns)})
    if "orders" in columns:
        assert error.details["candidates"] == ["score", "orders"]
    else:
        assert error.violations[0]["column"] == "score"


def test_a_row_number_is_not_taken_for_the_id(client, files):
    def numbered(table):
        return table.rename({"customer_id": "who"}).with_row_index("id")

    outcome = client.bakeoff(labels=numbered(files["labels"]), against=numbered(files["model"]))
    assert 'entity_id "who"' in chosen(outcome, "labels")


def test_blank_outcomes_are_never_left_out_in_silence(client, shop, files):
    request = files | {"labels": shop.outcomes(outcome=[None, None, *map(int, shop.outcome[2:])])}
    assert '"outcome" leaves out 2 targets with no outcome' in chosen(
        client.bakeoff(**request), None
    )
    assert list(problems(client.check(**request))) == [(None, "masked_targets")]


@pytest.mark.parametrize(
    ("terms", "check"),
    [
        ({"metrics": ["precision@list"], "banding_policy": {"list_size": 400}}, "support"),
        ({"metrics": ["brier"]}, "scores_not_probabilities"),
        ({"reference_checks": ["gbdt"]}, "reference_checks"),
    ],
)
def test_a_preflight_fails_when_no_verdict_is_possible(client, files, terms, check):
    preflight = client.check(
        **files | {"model": files["model"].with_columns(pl.col("score") * 9)}, **terms
    )
    assert [each.check for each in preflight.findings if each.severity == "error"] == [check]


def test_the_id_is_the_column_that_every_file_has(client, files):
    def each_file(change):
        return {
            key: change(table)
            for key, table in (files | {"against": files["against"]["old"]}).items()
        }

    two_ids = each_file(lambda table: table.with_columns(user_id="customer_id"))
    error = failure(client.bakeoff, **two_ids, label="outcome")
    assert error.details["candidates"] == ["customer_id", "user_id"]
    oddly_named = each_file(lambda table: table.rename({"customer_id": "Kundennummer"}))
    assert client.bakeoff(**oddly_named).overall == "pass"

    renamed = files["model"].rename({"customer_id": "who"})
    assert 'entity_id "who"' in chosen(client.bakeoff(**files | {"model": renamed}), "model")


@pytest.mark.parametrize(
    ("spellings", "options", "reason"),
    [
        (["No", "YES"], {}, None),
        (["0.0", "1.0"], {}, None),
        (["1", "2"], {}, "task_required"),
        (["stayed", "left"], {}, "task_required"),
        (["stayed", "left"], {"positive_value": "left"}, None),
        (["0", "1", "140"], {}, "invalid_rows"),
        (["0", "1", "maybe"], {}, "invalid_rows"),
    ],
)
def test_the_task_is_taken_from_the_cells_only_when_they_are_plain(
    client, shop, files, spellings, options, reason
):
    cells = [*(spellings[each] for each in shop.outcome[:-1]), spellings[-1]]
    request = files | {"labels": File(shop.outcomes(outcome=cells), options=options)}
    if reason:
        assert failure(client.bakeoff, **request).reason == reason
    else:
        assert client.bakeoff(**request).overall == "pass"


def test_several_labels_each_get_their_primary_metric_and_their_own_scores(client, shop):
    spend = shop.random.normal(50, 10, 400)
    model = shop.scores(3).with_columns(value=spend + shop.random.normal(size=400))
    outcome = client.bakeoff(
        labels=shop.outcomes(spend=spend),
        label=["outcome", "spend"],
        model=File(model, {"scores": {"outcome": "score", "Spend": "value"}}),
        against=shop.scored(spend + shop.random.normal(0, 8, 400)),
    )
    judged = [each.metric for each in outcome.report.verdict.criteria if each.decision]
    assert (judged, outcome.overall) == (["auc", "r2"], "pass")


def test_a_hold_out_needs_its_ids_and_the_error_says_so(client, files):
    request = files | {"model": files["model"].head(200)}
    error = failure(client.bakeoff, **request)
    [remedy] = error.record["remedies"]
    assert (error.reason, list(remedy["settings"])) == ("model_coverage_gap", ["test_ids"])
    for test_ids in (request["model"], request["model"].select(id="customer_id")):
        outcome = client.bakeoff(**request, test_ids=test_ids)
        assert (outcome.overall, outcome.report.evaluation_basis.labels[0].n_targets) == (
            "pass",
            200,
        )


def test_test_from_tests_the_later_targets(client):
    shop = Shop(200, (JANUARY, MARCH))
    report = client.bakeoff(
        labels=shop.outcomes(), against=shop.scores(1), test_from=FEBRUARY
    ).report
    assert (report.verdict.overall, report.evaluation_basis.labels[0].n_targets) == (
        "bar_only",
        200,
    )


def test_orders_alone_give_the_bar_and_with_a_model_a_verdict_on_the_same_targets(client):
    events = orders(0, customers=600, rows=5000).with_columns(order_id=pl.int_range(pl.len()))
    events = events.drop("kind").with_columns(pl.col("amount").abs())
    request = {"events": [events.head(3000), events.tail(2000)]}
    request["window"] = {"horizon_days": 10, "anchors": {"at": [day(40)]}}
    bar = client.bakeoff(**request)
    assert chosen(bar, "events") == [
        'entity_id "customer_id"',
        'occurred_at "occurred_at"',
        'values "amount"',
    ]
    assert bar.report.evaluation_basis.labels[0].name == "churned_10d"
    assert [each.arm for each in bar.report.verdict.criteria if each.arm_value > 0.7] == [
        "recency",
        "linear",
        "gbdt",
    ]

    guesses = events.select(pl.col("customer_id").unique().sort()).with_columns(
        as_of=day(40), p=0.5
    )
    verdict = client.bakeoff(**request, model=guesses)
    assert verdict.overall == "fail"
    targets = {each.report.evaluation_basis.target_set_fingerprint for each in (bar, verdict)}
    assert len(targets) == 1


def test_a_bad_file_is_named_with_its_rows(client, files):
    old = files["against"]["old"].with_columns(pl.col("scored_at").str.head(10))
    error = failure(client.bakeoff, **files | {"against": {"vendor": old}})
    assert str(error).startswith("vendor: ")
    assert (error.details["file"], error.violations[0]["reason"]) == ("vendor", "missing_timezone")


def test_a_file_without_a_header_gives_none_of_its_cells_away(client, files, tmp_path):
    files["model"].write_csv(tmp_path / "model.csv", include_header=False)
    error = failure(client.bakeoff, **files | {"model": tmp_path / "model.csv"})
    assert "header" in str(error)
    assert "c-1001" not in str(error.record)


def test_an_unmapped_column_that_expands_enormously_is_never_decoded(client, files, tmp_path):
    table = files["model"].to_arrow()
    huge = pa.DictionaryArray.from_arrays(pa.array([0] * len(table)), pa.array(["x" * 20_000_000]))
    pq.write_table(
        table.append_column("notes", huge), tmp_path / "model.parquet", store_schema=False
    )
    assert client.bakeoff(**files | {"model": tmp_path / "model.parquet"}).overall == "pass"


def test_outcomes_past_their_row_limit_are_refused_before_they_are_read(client, files, settings):
    settings.TESSERA_MAX_TABLE_ROWS = 399
    error = failure(client.bakeoff, **files)
    assert (error.reason, error.details["file"]) == ("too_many_rows", "labels")


def test_refusals_are_typed(api, client, files, tmp_path):
    with pytest.raises(InvalidArgument, match="Unknown metric") as caught:
        client.bakeoff(**files, metrics=["accuracy"])
    assert (caught.value.reason, caught.value.facts["field"]) == ("unknown_metric", "metrics[0]")
    with pytest.raises(InvalidArgument, match="Cannot read"):
        client.bakeoff(labels=tmp_path / "absent.csv")
    with pytest.raises(NotFound):
        client.verify("rpt_none")
    assert failure(client.bakeoff, labels=files["labels"]).reason == "no_applicable_criterion"
    api.http.headers["Authorization"] = "Bearer wrong"
    with pytest.raises(Unauthenticated):
        client.get("uploads")


def problems(preflight):
    return {(each.file, each.check): each for each in preflight.findings if each.severity != "ok"}


def test_a_preflight_reveals_no_result(api, client, shop, files):
    good = client.check(**files)
    assert (good.ok, problems(good)) == (True, {})
    shuffled = files["model"].with_columns(pl.col("score").shuffle(0))
    assert client.check(**files | {"model": shuffled}).findings == good.findings
    assert api.get("evaluations")["items"] == api.get("protocols")["items"] == []
    assert client.bakeoff(**files).overall == "pass"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (pl.col("customer_id").str.to_uppercase(), "case"),
        (pl.col("customer_id").str.strip_chars_start("0"), "leading zeros"),
        (
            pl.col("customer_id").str.strip_chars_start("0").str.to_uppercase(),
            "case and leading zeros",
        ),
        (pl.col("customer_id") + "x", None),
    ],
)
def test_a_preflight_says_what_explains_a_poor_match(client, shop, change, cause):
    padded = "00" + pl.col("customer_id")
    labels, old = (
        shop.outcomes().with_columns(customer_id=padded),
        shop.scores(1).with_columns(customer_id=padded),
    )
    found = problems(client.check(labels=labels, against={"old": old.with_columns(change)}))
    assert found["old", "id_overlap"].facts["differ_by"] == cause
    assert found["old", "coverage"].severity == "error"


def test_a_preflight_reports_every_problem_at_once(client):
    shop = Shop(60, (MARCH, "2999-01-01T00:00:00Z"))
    current = shop.scores(1).filter(scored_at=MARCH)
    preflight = client.check(
        labels=shop.outcomes(),
        model=current.head(50),
        against={
            "leaky": shop.scores(1),
            "stale": current.head(40).with_columns(scored_at=pl.lit(JANUARY)),
            "dollars": current.with_columns(pl.col("score") * 100 + 1),
            "broken": current.with_columns(score=pl.lit("high")),
        },
        banding_policy={
            "bands": [{"band": "high", "min_score": 0.5}, {"band": "low", "min_score": 0}]
        },
    )
    found = problems(preflight)
    assert {key: each.severity for key, each in found.items()} == {
        ("broken", "invalid_rows"): "error",
        (None, "immature_targets"): "warning",
        (None, "support"): "error",
        ("model", "model_coverage_gap"): "error",
        ("leaky", "point_in_time_violation"): "error",
        ("stale", "coverage"): "warning",
        ("stale", "support"): "error",
        ("stale", "stale_scores"): "warning",
        ("dollars", "bands"): "warning",
    }
    assert found["leaky", "point_in_time_violation"].facts["violation_count"] == 60
    assert found["dollars", "bands"].facts["counts"] == {"high": 60, "low": 0, "unbanded": 0}
    assert not preflight.ok


def test_a_bakeoff_that_is_cut_short_leaves_no_spare_record(api, shop, monkeypatch):
    hold, cuts = MadeRecord.objects.update_or_create, [RuntimeError, RuntimeError]

    def cut_short(**place):
        if cuts:
            raise cuts.pop()
        return hold(**place)

    monkeypatch.setattr(MadeRecord.objects, "update_or_create", cut_short)
    body = {
        "labels": {"upload_id": api.upload(csv(shop.outcomes()))},
        "comparators": [{"upload_id": api.upload(csv(shop.scores(1)))}],
    }
    assert api.wait(f"bakeoffs/{api.create('bakeoffs', body)['bakeoff_id']}")["report_id"]
    assert len(api.get("sources")["items"]) == 1


def test_a_bakeoff_does_not_advise_withdrawing_an_upload(client, files):
    labels = files["labels"]
    files["labels"] = pl.concat(
        [labels, labels.head(1).with_columns(outcome=1 - pl.col("outcome"))]
    )
    [finding] = [each for each in client.check(**files).findings if each.severity == "error"]
    assert finding.message.endswith("disagree about one entity at one time.")
    assert (finding.file, "fault" in finding.facts) == ("labels", False)
    assert "withdraw" not in str(failure(client.bakeoff, **files))
