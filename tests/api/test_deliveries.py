import polars as pl
import pytest

from tests.client import HALF, invalid, precondition, refusal
from tests.shop import FEBRUARY, JANUARY, MARCH, csv
from tests.stored import stored_targets

APRIL = "2026-04-01T00:00:00Z"
BY_SCORE = [{"band": "high", "min_score": 0.8}, {"band": "low", "min_score": 0.2}]
BY_SHARE = [{"band": "high", "top_fraction": 0.07}, {"band": "low", "top_fraction": 0.5}]

A_FEW = {"accept": ["far_fewer_entities"]}


def promoted(api, shop, model, bands=BY_SCORE):
    policy = {"bands": bands, "list_size": 3, "alert_budget": 1}
    body = shop.prepare(
        api, model=model, trainable=True, reference_checks=["gbdt"], banding_policy=policy
    )
    report = api.evaluate(**body)["report"]
    assert api.post(f"models/{body['model_id']}:promote").status_code == 200
    return {
        "model_id": body["model_id"],
        "protocol_id": body["protocol_id"],
        "as_of": MARCH,
    }, report


def deliver(api, body):
    delivery = api.wait(f"deliveries/{api.create('deliveries', body)['delivery_id']}")
    if delivery["status"] == "failed":
        return delivery, None
    return delivery, api.download(f"deliveries/{delivery['delivery_id']}/file")


@pytest.mark.parametrize("bands", [BY_SCORE, BY_SHARE])
def test_the_list_acted_on_is_the_list_that_was_measured(api, shop, bands):
    model = shop.scores(4).with_columns(pl.col("score").round(1))
    body, report = promoted(api, shop, model, bands)
    tested = stored_targets(api.get("datasets")["items"][0]).select(
        entity_id="entity", value="value"
    )
    fresh = model.filter(pl.col("customer_id").is_in(tested["entity_id"].implode())).reverse()
    delivery, ranked = deliver(api, body | {"upload_id": api.upload(csv(fresh))})

    assert delivery["banding_policy_fingerprint"] == report["banding_policy_fingerprint"]
    assert ranked.columns == ["rank", "entity_id", "score", "scored_at", "band", "list", "alert"]
    assert ranked.equals(ranked.sort(["score", "entity_id"], descending=[True, False]))
    assert ranked["rank"].to_list() == list(range(1, tested.height + 1))
    ranked = ranked.join(tested, on="entity_id", maintain_order="left")
    [measured] = report["decision_metrics"]["labels"]
    by_band = ranked.group_by("band", maintain_order=True).agg(
        count=pl.len(), positives=pl.sum("value")
    )
    assert by_band.to_dicts() == measured["band_counts"]["model"]
    for column, metric in (("list", "precision@list"), ("alert", "alert_precision@budget")):
        cut, chosen = measured["cuts"]["model"][metric], ranked.filter(column)
        assert (chosen.height, chosen["value"].sum()) == (cut["n_top"], cut["positives"])


def test_each_entity_is_ranked_by_its_latest_score_by_then(api, shop):
    body, _ = promoted(api, shop, shop.scores(4))
    rows = [
        ("a", JANUARY, 0.9),
        ("a", FEBRUARY, 0.1),
        ("a", APRIL, 1),
        ("b", MARCH, 0.5),
        ("c", APRIL, 1),
    ]
    fresh = pl.DataFrame(rows, ["customer_id", "scored_at", "score"], orient="row")
    delivery, ranked = deliver(api, body | {"upload_id": api.upload(csv(fresh))} | A_FEW)
    assert ranked.select("entity_id", "score", "band").rows() == [
        ("b", 0.5, "low"),
        ("a", 0.1, "unbanded"),
    ]
    counts = [
        delivery[name] for name in ("entities_without_score", "rows_after_as_of", "list_size")
    ]
    assert counts == [1, 2, 2]

    assert deliver(api, body)[0]["entity_count"] == 400
    assert deliver(api, body | {"as_of": JANUARY})[0]["reason"] == "no_scores_by_as_of"
    bad = api.upload(f"customer_id,scored_at,score\na,{MARCH},high\n".encode())
    failed, _ = deliver(api, body | {"upload_id": bad})
    assert failed["violations"][0]["row"] == 1
    response = api.request("GET", f"deliveries/{failed['delivery_id']}/file")
    assert refusal(response) == precondition("delivery_not_ready")


def test_fresh_scores_may_spell_their_times_in_their_own_way(api, shop):
    body, _ = promoted(api, shop, shop.scores(4))
    options = {"options": {"time_format": "%d/%m/%Y", "timezone": "UTC"}}
    assert refusal(api.post("deliveries", body | options)) == invalid("options_without_file")
    fresh = {"upload_id": api.upload(b"customer_id,scored_at,score\na,01/02/2026,1\n")}
    assert deliver(api, body | fresh | options | A_FEW)[1]["scored_at"][0].month == 2


def test_only_a_promoted_model_is_delivered_and_only_under_a_protocol_that_graded_it(api, shop):
    body, _ = promoted(api, shop, shop.scores(4))

    def refused(**fields):
        return refusal(api.post("deliveries", body | fields))

    assert refused(model_id=api.model(csv(shop.scores(4)))) == precondition("model_not_promoted")
    labels = api.get(f"protocols/{body['protocol_id']}")["labels"]
    other = api.protocol(labels, [], reference_checks=["gbdt"])
    assert refused(protocol_id=other) == precondition("model_not_graded_by_protocol")
    assert refused(label="lbl_other") == invalid("label_required")
    assert refused(**{"class": "gold"}) == invalid("class_required")
    assert api.get("deliveries")["items"] == []


def test_a_label_whose_gate_failed_is_not_delivered(api, shop):
    body, _ = promoted(api, shop, shop.scores(4))
    label = api.label_of(
        csv(shop.outcomes(outcome=1 - shop.outcome, hint=shop.hint)), features=["hint"]
    )
    protocol_id = api.protocol([label], [], reference_checks=["gbdt"])
    dataset_id = api.build([label], split=HALF)["dataset_id"]
    api.evaluate(model_id=body["model_id"], protocol_id=protocol_id, dataset_id=dataset_id)
    response = api.post("deliveries", body | {"protocol_id": protocol_id})
    assert refusal(response) == precondition("gate_not_passed")


def test_a_class_is_delivered_from_fresh_scores_with_no_time_column(api, shop):
    table = shop.outcomes(
        outcome=[["basic", "gold"][each] for each in shop.outcome], hint=shop.hint
    )
    label = api.label_of(csv(table), task="multiclass", features=["hint"])
    protocol = api.protocol([label], [], metrics=["macro_f1"], reference_checks=["gbdt"])
    scores = shop.scores(6).select("customer_id", gold="score", basic=1 - pl.col("score"))
    model = api.model(
        csv(scores),
        dataset_id=api.build([label], split=HALF)["dataset_id"],
        column_mapping={
            "entity_id": "customer_id",
            "scores": {label: {"gold": "gold", "basic": "basic"}},
        },
        options={"as_of_value": MARCH},
    )
    api.evaluate(model_id=model, protocol_id=protocol)
    api.post(f"models/{model}:promote")
    body = {"model_id": model, "protocol_id": protocol, "as_of": APRIL}
    assert refusal(api.post("deliveries", body)) == invalid("class_required")
    delivery, ranked = deliver(api, body | {"class": "basic", "upload_id": api.upload(csv(scores))})
    assert delivery["class"] == "basic"
    assert ranked["entity_id"][0] == scores.sort("basic")["customer_id"][-1]
    assert ranked["scored_at"][0].month == 4
