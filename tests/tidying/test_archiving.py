"""Archiving takes a record out of lists and choices, and changes nothing else."""

from datetime import timedelta

import pytest
from django.utils import timezone

from tessera_core.projects.archivable import kinds
from tests.client import invalid, refusal
from tests.everything import one_of_everything
from tests.pages.member import Member, words
from tests.routes import COLLECTIONS
from tests.shop import csv
from tests.suites.support import BETTER, compared, register, request, suite
from tests.tidying.support import archive, archive_everything, audited, unarchive

KINDS = [*COLLECTIONS.split(), "verifications"]


def test_every_kind_leaves_its_list_opens_by_id_and_comes_back_unchanged(api, shop):
    ids, ana = one_of_everything(api, shop), Member("ana", "analyst")
    for kind in KINDS:
        path = f"{kind}/{ids[kind]}"
        before, everything = api.get(path), api.get(kind)["items"]
        answer = api.post(f"{path}:archive").json()
        assert api.post(f"{path}:archive").json() == answer
        assert api.get(path) == before | {"archived_at": answer["archived_at"]}
        assert len(api.get(kind)["items"]) == len(everything) - 1
        assert api.get(f"{kind}?archived=true")["items"] == [answer]
        assert len(api.get(f"{kind}?archived=all")["items"]) == len(everything)
        if kind not in ("uploads", "deliveries", "verifications"):
            assert ids[kind] not in ana.open(kind).text
            assert ids[kind] in ana.open(f"{kind}?archived=true").text
        if kind != "uploads":
            page = ana.open(f"/{kind.replace('evaluations', 'reports')}/{ids[kind]}")
            assert "left out of lists" in words(page)
            assert f"/records/{ids[kind]}/unarchive" in page.text
        api.post(f"{path}:unarchive")
        assert (api.get(path), api.get(kind)["items"]) == (before, everything)
    for ending in (".archived", ".unarchived"):
        assert [subject for _, subject in audited(ending)] == [ids[kind] for kind in KINDS]


def test_an_archived_record_is_offered_only_when_a_link_asks_for_it(api, shop):
    body, ana = shop.prepare(api, shop.scores(1), model=shop.scores(2)), Member("ana")
    forms = ["protocols/new", "datasets/new", "labels/new", "evaluations/new"]
    forms.append(f"/protocols/{body['protocol_id']}/evaluate")

    def offered():
        pages = "".join(ana.open(each).text for each in forms)
        return {prefix for prefix in kinds() if f'value="{prefix}_' in pages}

    assert offered() == {"src", "lbl", "cmp", "prt", "ds", "mdl"}
    archive_everything(api)
    assert offered() == set()
    assert ana.form(f"{forms[-1]}?model_id={body['model_id']}")["model_id"] == body["model_id"]


def test_a_report_is_the_same_after_archiving_and_asking_for_it_brings_it_back(api, shop):
    body = shop.prepare(api, shop.scores(1), model=shop.scores(3))
    before = api.evaluate(**body)
    archive_everything(api)
    started = api.create(f"evaluations/{before['report_id']}:verify")
    assert api.wait(f"verifications/{started['verification_id']}")["outcome"] == "verified"
    assert api.evaluate(**body, seed=1)["attempts"]["model_evaluations"] == 2
    assert api.evaluate(**body)["fingerprint"] == before["fingerprint"]
    assert before["report_id"] in [each["report_id"] for each in api.get("evaluations")["items"]]


def test_a_repeated_bakeoff_brings_back_its_records_and_makes_no_more(api, python, shop):
    files = {"labels": shop.outcomes(), "model": shop.scores(3), "against": shop.scores(0.5)}
    first = python.bakeoff(**files).evaluation
    archive_everything(api)
    assert python.bakeoff(**files).evaluation == first
    for kind in ("sources", "labels", "comparators", "models", "protocols", "datasets"):
        assert len(api.get(kind)["items"]) == len(api.get(f"{kind}?archived=all")["items"]) == 1


def test_a_comparison_is_found_by_its_fingerprint_when_archived(api, python):
    runs = register(api, suite(40, 2)), register(api, suite(40, 20))
    comparison = compared(api, request(*runs, BETTER))
    archive_everything(api)
    assert python.comparison(comparison["fingerprint"]).comparison_id == comparison["comparison_id"]


def test_inputs_go_with_the_last_record_that_needs_them(api, shop):
    body = shop.prepare(api, shop.scores(1), model=shop.scores(3))
    other_model = api.model(csv(shop.scores(2)))
    first = api.evaluate(**body)["report_id"]
    second = api.evaluate(**body | {"model_id": other_model})["report_id"]
    api.create(f"evaluations/{first}:verify")
    api.run_jobs()
    own = {first, body["model_id"], api.get(f"models/{body['model_id']}")["upload_id"]}
    assert archive(api, first, with_inputs=True) == own
    rest = archive(api, second, with_inputs=True)
    assert [kind for kind in KINDS if api.get(kind)["items"]] == ["verifications"]
    assert unarchive(api, second, with_inputs=True) == rest


def test_old_records_stay_while_a_newer_one_or_a_promotion_needs_them(api, shop):
    body = shop.prepare(api, shop.scores(1), model=shop.scores(5), trainable=True)
    api.evaluate(**body)
    assert api.post(f"models/{body['model_id']}:promote").status_code == 200
    spare, used = api.comparator(csv(shop.scores(0))), api.comparator(csv(shop.scores(0)))
    growing = api.source()
    for kind in kinds().values():
        kind.objects.update(created_at=timezone.now() - timedelta(days=31))
    api.protocol([api.get("labels")["items"][0]["label_id"]], [used])
    api.add_file(growing, csv(shop.outcomes()))
    assert archive(api, older_than_days=32) == set()
    assert archive(api, older_than_days=30) == {spare, api.get(f"comparators/{spare}")["upload_id"]}


def test_one_foreign_id_refuses_the_whole_request(api, connect):
    own, foreign = api.source(), connect("rival").source()
    for path in ("records:archive", "records:unarchive", "purges"):
        response = api.post(path, {"record_ids": [own, foreign]})
        assert refusal(response) == (404, "not_found", "source_not_found")
    assert api.post(f"labels/{own}:archive").status_code == 404
    assert audited("archived") == []
    assert archive_everything(api) == {own}


@pytest.mark.parametrize(
    ("path", "days"), [("records:archive", "older_than_days"), ("purges", "archived_days")]
)
def test_a_request_must_say_which_records(api, path, days):
    for body in ({}, {"record_ids": []}, {"record_ids": [api.source()], days: 0}, {days: -1}):
        assert refusal(api.post(path, body))[:2] == invalid("")[:2]
    assert refusal(api.post(path, {"record_ids": ["del_1"]}))[2] == "record_not_found"


def test_a_request_that_is_sent_again_gets_its_first_answer(api):
    body, headers = {"record_ids": [api.source()]}, {"Idempotency-Key": "one"}
    assert [api.post("records:archive", body, headers=headers).json() for _ in "ab"] == [body] * 2
