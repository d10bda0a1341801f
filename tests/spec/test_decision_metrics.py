"""What the specification says of decision metrics and comparators, where no other test says it."""

import math
from collections import Counter

import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from tests.client import HALF, SCORE_MAPPING, protocol_body, refusal
from tests.erasure.support import again, scores, stored
from tests.erasure.world import PLANTED, delete, planted_shop
from tests.shop import FEBRUARY, JANUARY, MARCH, Shop, csv

BANDS = [{"band": "high", "min_score": 0.6}, {"band": "low", "min_score": 0}]
POLICY = {"bands": BANDS, "list_size": 70, "alert_budget": 9}


def test_a_report_ranks_each_entitys_latest_target_as_a_plain_sort_does(api):
    shop = Shop(250, (JANUARY, MARCH))
    arms = [shop.scores(skill).with_columns(pl.col("score").round(1)) for skill in (2, 1)]
    report = shop.report(api, arms[1], model=arms[0], banding_policy=POLICY)
    assert report["banding_policy"] == POLICY
    [label], [block] = report["evaluation_basis"]["labels"], report["decision_metrics"]["labels"]
    assert (label["n_targets"], block["n_entities"]) == (500, 250)

    latest = [
        arm.with_columns(outcome=shop.outcome).filter(scored_at=MARCH).to_dicts() for arm in arms
    ]
    for rows, measured in zip(latest, block["arms"].values(), strict=True):
        ranked = sorted(rows, key=lambda row: (-row["score"], row["customer_id"]))
        hits = [row["outcome"] for row in ranked]
        expected = {
            "precision@list": sum(hits[:70]) / 70,
            "recall@list": sum(hits[:70]) / sum(hits),
            "alert_precision@budget": sum(hits[:9]) / 9,
        }
        for k in (1, 5, 10):
            n_top = math.ceil(k * 250 / 100)
            expected[f"capture@{k}pct"] = sum(hits[:n_top]) / sum(hits)
            expected[f"lift@{k}pct"] = expected[f"capture@{k}pct"] * 250 / n_top
        assert {name: each["value"] for name, each in measured.items()} == pytest.approx(expected)

    [matrix] = block["band_matrices"]
    cells = [
        (a["score"] < 0.6, b["score"] < 0.6, a["outcome"]) for a, b in zip(*latest, strict=True)
    ]
    for name, counted in (("counts", cells), ("positives", [cell for cell in cells if cell[2]])):
        tally = Counter(cell[:2] for cell in counted)
        assert matrix[name] == [[tally[row, column] for column in (0, 1)] for row in (0, 1)]


@pytest.mark.parametrize(
    "fault",
    [{"alert_budget": 0}, {"bands": [BANDS[0], BANDS[1] | {"min_score": 0.6}]}],
    ids=["budget", "equal_bands"],
)
def test_a_policy_needs_a_budget_and_strictly_descending_bands(api, fault):
    body = protocol_body([api.label(api.source())], [api.comparator(scores("a"))])
    response = api.post("protocols", body | {"banding_policy": POLICY | fault})
    assert refusal(response)[:2] == (400, "invalid_argument")


def test_a_slightly_higher_value_whose_interval_spans_zero_is_no_win(api, shop):
    old = shop.scores(1)
    model = shop.scored(old["score"] + 0.001 * shop.outcome + shop.random.normal(0, 0.01, 400))
    pair = sorted((old, model), key=lambda arm: roc_auc_score(shop.outcome, arm["score"]))
    [criterion] = shop.report(api, pair[0], model=pair[1])["verdict"]["criteria"]
    assert criterion["delta_ci95"][0] < 0 < criterion["delta"] < 0.01
    assert criterion["beats_at_margin"] is False


def test_a_class_that_is_nobodys_latest_has_no_lift_and_a_real_zero_precision(api):
    shop = Shop(300, (JANUARY, MARCH))
    tier = shop.random.choice(["gold", "none"], 600)
    tier[::4] = "new"  # Only ever in January.
    table = shop.outcomes(outcome=tier, hint=shop.hint)
    label = api.label_of(csv(table), task="multiclass", features=["hint"])
    protocol = api.protocol([label], [], metrics=["lift@10pct"], reference_checks=["linear"])
    dataset = api.build([label], split=HALF)["dataset_id"]
    report = api.evaluate(protocol_id=protocol, dataset_id=dataset)["report"]
    [block] = (each for each in report["decision_metrics"]["labels"] if each["class"] == "new")
    values = {metric: each["value"] for metric, each in block["arms"]["linear"].items()}
    assert block["n_positive_entities"] == 0
    assert values == {"precision@list": 0, "alert_precision@budget": 0}
    reasons = {each["class"]: each.get("reason") for each in report["verdict"]["criteria"]}
    assert reasons == {"gold": None, "new": "no_positive_entities", "none": None}


def test_a_target_takes_the_last_score_before_it_and_is_uncovered_without_one(api):
    shop = Shop(200, (JANUARY, MARCH))
    used = shop.scores(2).with_columns(outcome=shop.outcome).filter(scored_at=MARCH)
    history = pl.concat(
        [
            used.with_columns(scored_at=pl.lit(FEBRUARY)),
            used.with_columns(scored_at=pl.lit("2026-01-02T00:00:00Z"), score=-pl.col("score")),
        ]
    )
    [block] = shop.report(api, history.drop("outcome"))["comparators"]
    [entry] = block["labels"]
    assert (block["status"], entry["n_targets"], entry["n_covered"]) == ("graded", 400, 200)
    expected = roc_auc_score(used["outcome"], used["score"])
    assert entry["metrics"]["auc"]["value"] == pytest.approx(expected)


def test_a_comparators_file_is_neither_ingested_nor_served(api, settings):
    comparator = api.register("comparator", scores(PLANTED))
    assert api.get("comparators")["items"] == [comparator]
    assert api.get("sources")["items"] == []
    upload = f"uploads/{comparator['upload_id']}"
    for path in (upload, f"{upload}/content", f"comparators/{comparator['comparator_id']}/file"):
        assert "Kestrel" not in api.request("GET", path).text
    assert settings.TESSERA_MAX_SCORE_FILE_BYTES >= 64 * 2**20


def test_a_deletion_moves_the_time_range_and_holds_only_in_its_environment(api, connect):
    data = f"customer_id,scored_at,score\n{PLANTED},{JANUARY},1\nb,{MARCH},1\n".encode()
    comparator = api.register("comparator", data)
    delete(api)
    assert (comparator["as_of_min"][:7], again(api, comparator)["as_of_min"][:7]) == (
        "2026-01",
        "2026-03",
    )
    later = [each.register("comparator", data) for each in (api, connect(environment="test"))]
    assert [each["row_count"] for each in later] == [1, 2]


def test_a_file_whose_identifiers_are_not_text_stays_and_is_reported(api, tmp_path):
    frame = pl.DataFrame({"customer_id": [[PLANTED]], "scored_at": MARCH, "score": 1.0})
    frame.write_parquet(tmp_path / "file")
    data = (tmp_path / "file").read_bytes()
    comparator = api.register("comparator", data, format="parquet", column_mapping=SCORE_MAPPING)
    deletion = delete(api)
    assert (deletion["status"], deletion["files"][0]["needs_review"]) == ("completed", True)
    assert (comparator["status"], again(api, comparator), stored(comparator)) == (
        *("failed", comparator, data),
    )


def test_replaying_the_appendix_after_a_deletion_gives_a_new_report_and_keeps_the_old(api):
    shop = planted_shop()
    old = shop.report(api, shop.scores(1))
    delete(api)
    post, get = old["verdict"]["recompute"]["api_calls"]
    replayed = api.create(post["path"].removeprefix("/v1/"), post["body"])["report_id"]
    new = api.wait(f"evaluations/{replayed}")["report"]
    assert (replayed != old["report_id"], new["comparators"][0]["labels"][0]["n_covered"]) == (
        True,
        299,
    )
    assert api.get(get["path"].removeprefix("/v1/"))["report"] == old
