"""A project with one record of every kind."""

from tests.shop import MARCH, csv


def one_of_everything(api, shop):
    """Their ids, by the word that addresses use for each kind."""
    body = shop.prepare(api, shop.scores(1), model=shop.scores(5), trainable=True)
    api.evaluate(protocol_id=body["protocol_id"], dataset_id=body["dataset_id"])
    report = api.evaluate(**body)
    assert api.post(f"models/{body['model_id']}:promote").status_code == 200
    delivery = {"model_id": body["model_id"], "protocol_id": body["protocol_id"], "as_of": MARCH}
    scores = {"upload_id": api.upload(csv(shop.scores(1)))}
    synced = next(each for each in api.get("uploads")["items"] if each["status"] == "synced")
    ids = {
        "protocols": body["protocol_id"],
        "datasets": body["dataset_id"],
        "models": body["model_id"],
        "comparators": report["comparator_ids"][0],
        "evaluations": report["report_id"],
        "reports": report["report_id"],
        "uploads": scores["upload_id"],
        "synced": synced["upload_id"],
        "sources": synced["source_id"],
        "labels": api.get("labels")["items"][0]["label_id"],
        "usage": api.get("usage")["items"][0]["usage_id"],
        "deliveries": api.create("deliveries", delivery)["delivery_id"],
        "verifications": api.create(f"evaluations/{report['report_id']}:verify")["verification_id"],
        "backtests": api.create("backtests", body | {"origins": [MARCH]})["backtest_id"],
        "bakeoffs": api.create(
            "bakeoffs:check",
            {"labels": {"upload_id": api.upload(csv(shop.outcomes()))}, "comparators": [scores]},
        )["bakeoff_id"],
    }
    cases = {"upload_id": api.upload(b"case_id,ok\na,1\nb,0\n")}
    ids["case-runs"] = run_id = api.create("case-runs", cases)["run_id"]
    api.run_jobs()
    policy = {"version": 1, "rules": [{"id": "r", "kind": "superiority", "metric": "ok"}]}
    sides = dict.fromkeys(["candidate_run_id", "baseline_run_id"], run_id)
    ids["comparisons"] = api.create("comparisons", sides | {"policy": policy})["comparison_id"]
    api.run_jobs()
    ids["promotions"] = api.get("promotions")["items"][0]["promotion_id"]
    ids["monitors"] = api.create("monitors", {"report_id": report["report_id"]})["monitor_id"]
    fresh = {"model": {"upload_id": api.upload(csv(shop.scores(2)))}}
    [ids["batches"]] = api.create(f"monitors/{ids['monitors']}:add", fresh)["batch_ids"]
    api.run_jobs()
    ids["records"] = ids["comparators"]
    ids["purges"] = api.create("purges", {"archived_days": 0, "validate_only": True})["purge_id"]
    ids["webhooks"] = api.create("webhooks", {"address": "team@example.com"})["webhook_id"]
    ids["notifications"] = api.create(f"webhooks/{ids['webhooks']}:test")["notification_id"]
    ids["deletions"] = api.create("entities/device/1:delete")["deletion_id"]
    api.run_jobs()
    return ids
