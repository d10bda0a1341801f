"""Verdicts and deletions are each told once, and with nothing from a file."""

import numpy as np
import pytest

from tests.backtests.support import MONTHS, sliced_label, succeeded
from tests.erasure.support import scores, start_deleting
from tests.erasure.world import PLANTED, delete
from tests.notifications.support import add, work
from tests.shop import Shop, csv


@pytest.fixture
def told(api, receiver):
    """The data of the events of one type since it was last asked."""
    add(api)

    def told(event):
        work()
        work()
        requests, receiver.requests = receiver.requests, []
        assert not any(b"Kestrel" in each.body or b"c-1" in each.body for each in requests)
        return [each.json["data"] for each in requests if each.json["type"] == event]

    return told


@pytest.fixture
def sliced(api):
    """A request whose headline names a customer, and more candidates for it."""
    shop = Shop(times=MONTHS)
    label = sliced_label(api, shop.outcomes(region=np.repeat(np.resize(["c-1001", "b"], 400), 3)))
    rule = {"id": "referred", "kind": "superiority", "metric": "auc"}
    rule["slice"] = {"column": "region", "value": "c-1001"}
    old = api.comparator(csv(shop.scores(1)))
    models = [api.model(csv(shop.scores(skill)), name=f"m{skill}") for skill in (3, 2, 1)]
    body = {"protocol_id": api.protocol([label], [old], slices=["region"], rules=[rule])}
    return body | {"dataset_id": api.build([label])["dataset_id"], "model_id": models[0]}, models


def test_an_evaluation_and_a_backtest_are_told_without_their_headlines(api, told, sliced):
    body, _ = sliced
    evaluation, backtest = api.evaluate(**body), succeeded(api, body)
    assert "c-1001" in evaluation["report"]["verdict"]["headline"]
    first, second = told("verdict")
    assert first["text"] == "Every rule passed: the evaluation of the model “m3”."
    assert (first["subject_id"], first["overall"]) == (evaluation["report_id"], "pass")
    assert (second["subject_id"], second["kind"]) == (backtest["backtest_id"], "backtest")

    api.evaluate(**body)
    api.create(f"evaluations/{evaluation['report_id']}:verify")
    api.create(
        f"models/{body.pop('model_id')}/signals-evaluations", {"dataset_id": body["dataset_id"]}
    )
    api.evaluate(**body)
    assert told("verdict") == []


def test_a_leaderboard_is_told_once_by_its_first_place(api, told, sliced):
    body, models = sliced
    delete(api, "c-1001")
    told("deletion_review")
    last, second = (body | {"model_id": models[n], "candidate_ids": models} for n in (2, 1))
    for each in (last, second):  # Each has a job of its own.
        api.create("evaluations", each)
    api.evaluate(**last, in_full=True)
    events = sorted(each["event"] for each in api.get("notifications?status=pending")["items"])
    assert events == ["deletion_review", "verdict"]
    [verdict] = told("verdict")
    assert (verdict["model_id"], verdict["n_candidates"]) == (models[0], 3)


def test_deletions_of_one_pass_are_told_if_they_need_review(api, told):
    for _ in range(2):
        api.comparator(scores(PLANTED, "b", "c", referrer=PLANTED), name=PLANTED)
    api.create("entities/customer:batchDelete", {"entity_ids": [PLANTED], "validate_only": True})
    named, _ = start_deleting(api, PLANTED), start_deleting(api, "b")
    [review] = told("deletion_review")
    assert (review["subject_id"], review["cause"]) == (named["deletion_id"], "ended")


def test_a_doubtful_type_is_told_and_not_quoted(api, told):
    assert delete(api, "1", "Kestrel")["needs_review"]
    assert len(told("deletion_review")) == 1


def test_a_later_file_is_told(api, told):
    api.comparator(scores(PLANTED, "b"))
    deletion = delete(api)
    assert told("deletion_review") == []
    api.comparator(scores(PLANTED, "b", referrer=PLANTED))
    [review] = told("deletion_review")
    assert (review["subject_id"], review["cause"]) == (deletion["deletion_id"], "later_file")


def test_a_later_report_is_told(api, told, sliced):
    deletion = delete(api, "c-1001")
    told("deletion_review")
    api.evaluate(**sliced[0])
    [review] = told("deletion_review")
    assert (review["subject_id"], review["cause"]) == (deletion["deletion_id"], "later_report")
