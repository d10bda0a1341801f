"""A slice value or a class can be an id, and then a deletion must point at the report."""

import numpy as np
import pytest

from tests.backtests.support import MONTHS, sliced_label, succeeded
from tests.client import HALF
from tests.pages.member import Member
from tests.shop import Shop, csv

OWNER = 'Ann "A" Zoë <ann@example.org>'


@pytest.fixture
def body(api):
    shop = Shop(times=MONTHS)
    regions = np.repeat(np.resize(["c-1001", OWNER, "5 or more", "7"], 400), 3)
    label = sliced_label(api, shop.outcomes(region=regions))
    rule = {"id": "referred", "kind": "superiority", "metric": "auc"}
    rule["slice"] = {"column": "region", "value": "c-1001"}
    old = api.comparator(csv(shop.scores(1)))
    return {
        "protocol_id": api.protocol([label], [old], slices=["region"], rules=[rule]),
        "dataset_id": api.build([label])["dataset_id"],
        "model_id": api.model(csv(shop.scores(2))),
    }


def delete(api, entity_id, entity_type="customer"):
    deletion = api.create(f"entities/{entity_type}:batchDelete", {"entity_ids": [entity_id]})
    return f"deletions/{deletion['deletion_id']}"


def kept(api, path):
    deletion = api.wait(path)
    assert deletion["status"] == "completed"
    return {each["id"] for each in deletion["records"] if each["outcome"] == "kept"}


def test_reports_and_backtests_that_name_it_join_the_deletion_before_and_after(api, connect, body):
    before = {api.evaluate(**body)["report_id"], succeeded(api, body)["backtest_id"]}
    rival = connect(project="rival")
    sliced_label(rival, Shop().outcomes(region=["a"] * 400))
    elsewhere = delete(rival, "c-1001")
    assert kept(rival, elsewhere) == set()

    path = delete(api, "c-1001")
    assert (kept(api, path), api.get(path)["needs_review"]) == (before, True)
    after = {api.evaluate(**body)["report_id"], succeeded(api, body)["backtest_id"]}
    assert (len(before | after), kept(api, path)) == (4, before | after)
    assert kept(rival, elsewhere) == set()
    page = Member("ana").open(f"/{path}").text
    assert all(f'/{each}"' in page for each in before | after)


def test_an_id_of_any_type_counts_inside_a_value_unless_it_is_a_common_word(api, body):
    report_id = api.evaluate(**body)["report_id"]
    for entity_id, named in {OWNER: 1, "ann@example.org": 1, "7": 1, "5": 0, "c-100": 0}.items():
        assert len(kept(api, delete(api, entity_id, "employee")) & {report_id}) == named, entity_id


def test_a_class_is_a_cell_too(api):
    shop = Shop()
    outcomes = shop.outcomes(outcome=np.where(shop.outcome, "agent-7", "agent-8"), hint=shop.hint)
    label = api.label_of(csv(outcomes), task="multiclass", features=["hint"])
    protocol = api.protocol([label], [], metrics=["macro_f1"], reference_checks=["linear"])
    dataset = api.build([label], split=HALF)["dataset_id"]
    report_id = api.evaluate(protocol_id=protocol, dataset_id=dataset)["report_id"]
    assert kept(api, delete(api, "agent-7", "agent")) == {report_id}
