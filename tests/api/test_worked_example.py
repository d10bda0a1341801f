"""An online store's churn bar, with the request bodies that the specification shows."""

from datetime import UTC, datetime

import pytest
from sklearn.metrics import roc_auc_score

from tests.shop import Shop, csv, valid_report
from tests.stored import stored_targets


def test_a_churn_bar_before_any_model(api, time_machine):
    time_machine.move_to(datetime(2026, 4, 2, 9, tzinfo=UTC))
    shop = Shop(30_000, ["2026-03-01T00:00:00Z"])
    source_id = api.source()
    api.add_file(source_id, csv(shop.outcomes().rename({"outcome": "churned"})))
    scores = shop.scores(0.75).rename({"score": "churn_score"})

    label_id = api.create(
        "labels",
        {
            "name": "churned_30d",
            "entity_type": "customer",
            "task": "binary",
            "source": {
                "kind": "label_table",
                "source_id": source_id,
                "entity_id_column": "customer_id",
                "value_column": "churned",
                "observed_at_column": "observed_at",
            },
            "maturation_days": 30,
        },
    )["label_id"]
    comparator_id = api.create(
        "comparators",
        {
            "name": "email-tool churn score 2026-03",
            "upload_id": api.upload(csv(scores)),
            "column_mapping": {
                "entity_id": "customer_id",
                "as_of": "scored_at",
                "score": "churn_score",
            },
        },
    )["comparator_id"]
    comparator = api.wait(f"comparators/{comparator_id}")
    protocol = api.create(
        "protocols",
        {
            "name": "churn bar before any model",
            "provenance": "production",
            "labels": [label_id],
            "metrics": ["auc", "lift@10pct"],
            "comparator_ids": [comparator_id],
            "margins": {"auc": 0.01},
            "banding_policy": {
                "bands": [
                    {"band": "high", "min_score": 0.7},
                    {"band": "medium", "min_score": 0.4},
                    {"band": "low", "min_score": 0},
                ],
                "list_size": 2000,
                "alert_budget": 500,
            },
        },
    )
    dataset_id = api.create(
        "datasets",
        {
            "entity_type": "customer",
            "labels": [label_id],
            "window": {
                "max_events_per_entity": 1024,
                "time_range": {"start": "2025-09-01T00:00:00Z", "end": "2026-03-01T00:00:00Z"},
            },
            "split": {"method": "entity_hash", "train": 0.8, "val": 0.1, "test": 0.1, "seed": 7},
        },
    )["dataset_id"]
    dataset = api.wait(f"datasets/{dataset_id}")
    request = {"dataset_id": dataset_id, "protocol_id": protocol["protocol_id"], "seed": 0}
    response = api.post("evaluations:baseline", request)

    row = response.json()
    assert response.status_code == 202
    assert (row["basis"], row["status"], row["environment"]) == ("baseline_eval", "running", "live")
    assert row["project_id"].startswith("proj_")
    assert row["created_at"] == row["updated_at"]
    assert row["created_at"].startswith("2026-04-02T09:00:")
    assert "model_id" not in row

    report = valid_report(api, api.wait(f"evaluations/{row['report_id']}"))
    assert not {"model", "model_id", "gates", "beats_baseline_at_margin"} & set(report)
    assert report["decision_metrics"]["decision_unit"] == "entity_latest_target"
    verdict = report["verdict"]
    assert (verdict["overall"], verdict["provenance"]) == ("bar_only", "production")
    assert verdict["protocol_fingerprint"] == protocol["fingerprint"]

    tested = stored_targets(dataset, "test").join(scores, left_on="entity", right_on="customer_id")
    auc, lift = verdict["criteria"]
    low, high = auc.pop("arm_ci95")
    assert low < auc["arm_value"] < high
    assert auc == {
        "label": label_id,
        "metric": "auc",
        "arm": comparator_id,
        "arm_value": pytest.approx(
            roc_auc_score(tested["value"], tested["churn_score"]), abs=1e-12
        ),
        "margin": 0.01,
        "rule": "paired_delta_ci_lower_gt_margin",
        "model": "absent",
    }
    assert (lift["metric"], lift["margin"]) == ("lift@10pct", 0)
    assert verdict["recompute"] == {
        "fingerprints": {
            "banding_policy": report["banding_policy_fingerprint"],
            comparator_id: comparator["fingerprint"],
            "dataset": dataset["fingerprint"],
            "protocol": protocol["fingerprint"],
            "target_set": report["evaluation_basis"]["target_set_fingerprint"],
        },
        "seeds": {"report": 0},
        "api_calls": [
            {
                "method": "POST",
                "path": "/v1/evaluations:baseline",
                "body": request | {"comparator_ids": [comparator_id]},
            },
            {"method": "GET", "path": f"/v1/evaluations/{row['report_id']}"},
        ],
    }
