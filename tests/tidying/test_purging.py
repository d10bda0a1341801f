"""What a purge removes, what it must leave, and what is left to say afterwards."""

import random
from datetime import timedelta

import polars as pl
import pytest
from django.apps import apps
from django.db import transaction
from django.utils import timezone

from comparators.models import Comparator
from tessera_core.jobs import relay
from tessera_core.projects.archivable import kinds
from tessera_core.purges import services
from tessera_core.uploads.models import Upload
from tessera_core.uploads.references import StorageKey, named_files
from tessera_site.client import JobFailed
from tests.client import SCORE_MAPPING, label_body, precondition, protocol_body, refusal
from tests.erasure.world import BYSTANDER, delete, plant
from tests.everything import one_of_everything
from tests.pages.member import Member, words
from tests.routes import PAGES
from tests.shop import csv
from tests.suites.support import BETTER, compared, register, request, suite
from tests.tidying.support import (
    archive,
    archive_everything,
    audited,
    going,
    preview,
    purge,
    retire_champions,
    stored,
    unarchive,
    why_not,
)

pytestmark = pytest.mark.usefixtures("root")
PURGED = precondition("files_purged")


@pytest.fixture
def body(api, shop):
    return shop.prepare(api, shop.scores(1), model=shop.scores(5), trainable=True)


def verified(api, report_id):
    started = api.create(f"evaluations/{report_id}:verify")
    return api.wait(f"verifications/{started['verification_id']}")


def test_every_stored_file_belongs_to_a_record_that_can_be_purged():
    keys = [f for m in apps.get_models() for f in m._meta.fields if isinstance(f, StorageKey)]
    assert keys
    for field in keys:
        owner = field.model
        for step in field.owner.split("__") if field.owner != "pk" else ():
            owner = owner._meta.get_field(step).related_model
        assert owner in kinds().values(), field


def test_a_preview_removes_nothing_and_its_confirmation_exactly_what_it_showed(
    api, shop, root, connect
):
    rival = connect("rival")
    archive(rival, rival.comparator(csv(shop.scores(1))))
    theirs = stored(root)
    ids = one_of_everything(api, shop)
    retire_champions()
    archive_everything(api)
    before, shown = stored(root), preview(api)
    api.run_jobs()
    assert (stored(root), shown["status"], shown["kept"]) == (before, "preview", [])
    later = api.comparator(csv(shop.scores(1)))
    archive(api, later)
    staying = theirs.keys() | (stored(root).keys() - before.keys())

    path = f"purges/{shown['purge_id']}"
    assert api.post(f"{path}:confirm").status_code == 202
    assert api.wait(path)["status"] == "completed"
    assert stored(root).keys() == staying == {each.key for each in named_files()}
    gone = [before[key] for key in {*before} - staying if key not in theirs]
    assert (shown["file_count"], shown["size_bytes"]) == (len(gone), sum(gone))
    assert api.post(f"{path}:confirm").status_code == 200
    assert {subject for _, subject in audited(".purged")} == going(shown)
    assert audited("purge.confirmed") == [("purge.confirmed", shown["purge_id"])]

    ana = Member("ana")
    for kind in ("sources", "comparators", "models", "datasets", "deliveries", "case-runs"):
        assert api.get(f"{kind}/{ids[kind]}")["purged_at"]
        assert "stored files were purged" in words(ana.open(f"/{kind}/{ids[kind]}"))
    for kind in ("reports", "comparisons"):
        assert "Inputs of this report were purged" in words(ana.open(f"/{kind}/{ids[kind]}"))

    for route in " ".join(PAGES.values()).split():  # None of them needs a file to be drawn.
        kind = route.partition("/")[0]
        path = route.replace("~", ana.home).format(id=ids.get(kind)).lstrip("/")
        like = ids.get(route.split("/")[1]) if route.endswith("/new") else ids["bakeoffs"]
        assert ana.client.get(f"/{path}", {"like": like or ""}).status_code < 500, route


def test_a_report_outlives_its_inputs_and_says_so(api, body):
    before = api.evaluate(**body)
    report_id = before["report_id"]
    backtest = api.wait(f"backtests/{api.create('backtests', body)['backtest_id']}")
    paths = [f"evaluations/{report_id}", f"backtests/{backtest['backtest_id']}"]

    def exports(format):
        return [api.request("GET", f"{each}/export?format={format}").text for each in paths]

    fingerprinted = exports("json")
    assert not any("purged" in each for each in exports("html") + exports("csv"))
    archive(api, body["model_id"])
    done = purge(api, body["model_id"], include_reported=True)
    assert done["report_ids"] == [backtest["backtest_id"], report_id]
    after = api.get(paths[0])
    assert after == before | {"purged_at": after["purged_at"]}
    assert api.get(paths[1])["purged_at"] == after["purged_at"]
    assert exports("json") == fingerprinted
    assert all("Inputs of this report were purged" in each for each in exports("html"))
    for each in exports("csv"):
        assert set(pl.read_csv(each.encode())["inputs_purged_at"]) == {after["purged_at"]}
    result = verified(api, report_id)
    assert (result["outcome"], body["model_id"] in result["explanation"]) == ("inputs_purged", True)


def test_a_report_still_verifies_once_only_its_source_is_purged(api, body):
    report_id = api.evaluate(**body)["report_id"]
    [source] = api.get("sources")["items"]
    archive_everything(api)
    assert purge(api, source["source_id"])["report_ids"] == []
    assert verified(api, report_id)["outcome"] == "verified"


def test_a_bakeoff_can_be_repeated_after_a_purge_and_attempts_still_count(api, python, shop, root):
    files = {"labels": shop.outcomes(), "model": shop.scores(3), "against": shop.scores(0.5)}
    first = python.bakeoff(**files)
    for attempt, prefix in enumerate(("src", "mdl", "cmp", ""), start=2):
        archive_everything(api)
        ids = kinds()[prefix].objects.filter(purged_at=None) if prefix else ()
        purge(api, *(each.id for each in ids))
        assert prefix or stored(root) == {}
        again = python.bakeoff(**files)
        assert again.evaluation["attempts"]["model_evaluations"] == attempt
        assert again.report.verdict.criteria[0].delta == first.report.verdict.criteria[0].delta
    assert python.verify(again.report.report_id).outcome == "verified"
    archive_everything(api)
    purge(api, again.evaluation["dataset_id"])
    assert python.bakeoff(**files).overall == first.overall


@pytest.mark.parametrize("is_named", [False, True])
def test_a_reports_inputs_go_with_the_spare_copies_of_them(api, python, shop, root, is_named):
    files = {"labels": shop.outcomes(), "model": shop.scores(3), "against": shop.scores(0.5)}
    python.check(**files)
    [report_id] = {python.bakeoff(**files).report.report_id for _ in range(2)}
    archive(api, report_id, with_inputs=True)
    before = stored(root)
    shown = preview(api, report_id, with_inputs=True) if is_named else preview(api)
    assert (shown["file_count"], shown["size_bytes"]) == (len(before), sum(before.values()))
    python.confirm_purge(shown["purge_id"])
    assert stored(root) == {}
    assert python.bakeoff(**files).evaluation["attempts"]["model_evaluations"] == 2


def test_attempts_still_count_when_someone_is_deleted_after_the_purge(api, python, shop):
    files = {"labels": shop.outcomes(), "model": shop.scores(3), "against": shop.scores(0.5)}
    python.bakeoff(**files, entity_type="customer")
    archive_everything(api)
    purge(api)
    delete(api, BYSTANDER)
    again = python.bakeoff(**files, entity_type="customer").evaluation
    assert api.get(f"models/{again['model_id']}")["entity_count"] == len(shop.outcome) - 1
    assert again["attempts"]["model_evaluations"] == 2


def test_each_use_keeps_a_record_and_is_named(api, body):
    dataset, model, protocol = (body[f"{kind}_id"] for kind in ("dataset", "model", "protocol"))
    [comparator] = api.get(f"protocols/{protocol}")["comparator_ids"]
    assert why_not(api, model) == ("not_archived", None)
    archive(api, dataset, model, comparator)
    assert why_not(api, comparator, include_reported=True) == ("needed_by_record", protocol)

    report_id = api.create("evaluations", body)["report_id"]
    archive(api, report_id, protocol)
    for each in (dataset, model, comparator):
        assert why_not(api, each, include_reported=True) == ("job_running", report_id)
    api.run_jobs()
    verification = api.create(f"evaluations/{report_id}:verify")["verification_id"]
    assert why_not(api, dataset) == ("job_running", verification)
    api.run_jobs()
    assert going(preview(api)) == {dataset, model, comparator}
    assert why_not(api, report_id) == ("no_files", None)

    unarchive(api, report_id)
    assert why_not(api, dataset) == ("needed_by_report", report_id)
    assert why_not(api, report_id, with_inputs=True)[0] == "needed_by_report"
    assert api.post(f"models/{model}:promote").status_code == 200
    archive(api, report_id)
    archive_everything(api)
    for each in (dataset, model, comparator):
        assert why_not(api, each, include_reported=True) == ("model_promoted", model)
    assert purge(api)["records"] == []


def test_a_running_bakeoff_keeps_what_it_may_take_up(api, python, shop):
    python.bakeoff(labels=shop.outcomes(), against=shop.scores(1))
    archive_everything(api)
    files = {"labels": {"upload_id": api.upload(csv(shop.outcomes()))}}
    files["comparators"] = [{"upload_id": api.upload(csv(shop.scores(1)))}]
    running = api.create("bakeoffs", files)["bakeoff_id"]
    kept = {each["kind"]: each["used_by"] for each in preview(api)["kept"]}
    assert kept.items() >= dict.fromkeys(["source", "comparator", "dataset"], running).items()


def test_an_upload_of_two_records_goes_only_with_both(api, shop, root):
    fields = {"name": "a", "upload_id": api.upload(csv(shop.scores(1)))}
    fields["column_mapping"] = SCORE_MAPPING
    first, second = api.create("comparators", fields), api.create("models", fields)
    first, second = first["comparator_id"], second["model_id"]
    api.run_jobs()
    archive(api, first, fields["upload_id"])
    assert why_not(api, first) == ("file_shared", second)
    assert why_not(api, fields["upload_id"]) == ("needed_by_record", second)
    archive(api, second)
    assert why_not(api, first) == ("file_shared", second)
    assert purge(api, first, second)["file_count"] == 1
    assert stored(root) == {}


def test_a_file_of_two_uploads_goes_with_the_last(api, shop, root):
    first, second = (api.comparator(csv(shop.scores(1).with_columns(score=1))) for _ in "ab")
    uploads = [Comparator.objects.get(id=each).upload for each in (first, second)]
    (root / uploads[1].storage_key).unlink()
    Upload.objects.update(storage_key=uploads[0].storage_key)
    archive(api, first, second)
    [record] = purge(api, first)["records"]
    assert (record["size_bytes"], record["shared_with"]) == (0, [uploads[1].id])
    assert list(stored(root)) == [uploads[0].storage_key]
    assert (purge(api, second)["size_bytes"], stored(root)) == (uploads[0].size_bytes, {})


def test_a_withdrawn_file_can_go_alone_and_a_synced_one_cannot(api, shop, root):
    source = api.source()
    kept, wrong = (api.add_file(source, csv(shop.outcomes()))["upload_id"] for _ in "ab")
    api.post(f"uploads/{wrong}:withdraw")
    archive(api, kept, wrong)
    assert why_not(api, kept) == ("needed_by_record", source)
    assert going(purge(api)) == {wrong}
    assert api.build([api.label(source)])["status"] == "ready"


def test_a_preview_is_refused_once_something_in_it_is_wanted_again(api, body, root):
    archive_everything(api)
    before, path = stored(root), f"purges/{preview(api)['purge_id']}:confirm"
    for change in (
        lambda: unarchive(api, body["model_id"]),
        lambda: api.create("evaluations", body),
    ):
        with transaction.atomic():
            change()
            assert refusal(api.post(path)) == precondition("preview_outdated")
            transaction.set_rollback(True)
    assert stored(root) == before


def test_whatever_needs_a_purged_file_is_refused(api, shop):
    world = plant(api)
    retire_champions()
    body, run = world.body, register(api, suite(9))
    comparison = compared(api, request(run, run, BETTER))["comparison_id"]
    protocol = api.get(f"protocols/{body['protocol_id']}")
    [label] = protocol["labels"]
    source = api.get(f"labels/{label}")["source"]["source_id"]
    upload = api.get(f"models/{body['model_id']}")["upload_id"]
    unarchive_later = archive_everything(api)
    purge(api)
    unarchive(api, *unarchive_later)
    fresh = api.upload(csv(shop.outcomes()))
    scores = {"name": "a", "upload_id": upload, "column_mapping": SCORE_MAPPING}
    split = {"method": "entity_hash", "test": 1.0}
    for path, asked in [
        ("evaluations", body),
        ("backtests", body),
        (f"models/{body['model_id']}:promote", {}),
        ("models", scores | {"upload_id": fresh, "dataset_id": body["dataset_id"]}),
        ("comparators", scores),
        ("protocols", protocol_body([label], protocol["comparator_ids"])),
        ("labels", label_body(source)),
        ("datasets", {"entity_type": "customer", "labels": [label], "split": split}),
        ("uploads", {"file_name": "a", "format": "csv", "source_id": source}),
        (f"uploads/{fresh}:complete", {"source_id": source}),
        ("bakeoffs", {"labels": {"upload_id": fresh}, "comparators": [{"upload_id": upload}]}),
        ("comparisons", request(run, run, BETTER)),
    ]:
        assert refusal(api.post(path, asked)) == PURGED, path
    for path in (
        f"datasets/{body['dataset_id']}/targets?split=test",
        f"deliveries/{world.delivery_id}/file",
        f"comparisons/{comparison}/changes",
    ):
        assert refusal(api.request("GET", path)) == PURGED, path
    # A purged source of events is no longer among those that a build takes by itself.
    assert api.build([api.label_of(csv(shop.outcomes()))])["status"] == "ready"


def test_a_purged_case_run_is_read_again_when_its_file_comes_again(api):
    runs = register(api, suite(40, 2)), register(api, suite(40, 20))
    before = compared(api, request(*runs, BETTER))
    archive_everything(api)
    purge(api)
    path = f"comparisons/{before['comparison_id']}"
    assert [each["reason"] for each in api.get(path)["warnings"]][-1] == "inputs_purged"
    again = register(api, suite(40, 2)), register(api, suite(40, 20))
    assert [each["run_id"] for each in again] == [each["run_id"] for each in runs]
    assert compared(api, request(*again, BETTER)) | {"updated_at": 0} == before | {"updated_at": 0}
    assert api.download(f"{path}/changes").height == 18


def test_whatever_is_archived_the_rest_keeps_its_files(api, shop, root):
    """Against an obvious rule: a record that is not archived loses nothing that it reads."""
    plant(api)
    retire_champions()
    ids = [each.id for kind in kinds().values() for each in kind.objects.order_by("id")]
    before, chance, sizes = stored(root), random.Random(0), set()
    for _ in range(25):
        with transaction.atomic():
            left = set(chance.sample(ids, chance.randrange(4)))
            archive(api, *(each for each in ids if each not in left))
            needed = {n for each in left for n in uploads_and_builds_read_by(each)}
            had = {each for each in named_files() if each.record_id in needed}
            done = api.create("purges", {"archived_days": 0})
            assert had <= set(named_files())
            freed = before.keys() - {each.key for each in named_files()}
            assert done["size_bytes"] == sum(before[key] for key in freed)
            for each in done["records"]:
                assert not {f.record_id for f in named_files()} & {
                    each["record_id"],
                    *each["part_ids"],
                }
            sizes.add(done["size_bytes"])
            transaction.set_rollback(True)
    assert len(sizes) > 5


def uploads_and_builds_read_by(record_id):
    prefix = record_id.partition("_")[0]
    record = kinds()[prefix].objects.get(id=record_id)
    synced = Upload.objects.filter(source_id=record_id, status="synced")
    inputs = {
        "src": lambda: [each.id for each in synced],
        "lbl": lambda: [record.source_id],
        "ds": lambda: [each.id for each in record.uploads.all()],
        "cmp": lambda: [record.upload_id],
        "mdl": lambda: [record.upload_id],
        "prt": lambda: record.label_ids + record.comparator_ids,
        "rpt": lambda: [record.dataset_id, record.model_id, *record.comparator_ids],
        "dlv": lambda: [record.model_id, record.scores.upload_id],
    }.get(prefix, list)()
    own = [record_id] if prefix in ("ds", "dlv") else []
    uploads = [each for each in inputs if each.startswith("upl_")]
    return {*own, *uploads, *(n for each in inputs for n in uploads_and_builds_read_by(each))}


def test_the_retention_period_is_off_by_default_and_counts_from_archiving(
    api, body, settings, monkeypatch
):
    def upkeep():
        monkeypatch.setattr(services, "_next_check", 0.0)
        relay.upkeep.send(None)
        api.run_jobs()
        return [going(each) for each in api.get("purges")["items"]]

    def age(days, *prefixes):
        for prefix in prefixes:
            kinds()[prefix].objects.update(archived_at=timezone.now() - timedelta(days=days))

    api.evaluate(**body)
    age(400, *kinds())
    assert upkeep() == []
    settings.TESSERA_RETENTION_DAYS = 30
    age(29, "rpt")
    assert upkeep() == []
    age(31, "rpt")
    age(29, "mdl")
    [purged] = upkeep()
    assert sorted(each[:3] for each in purged) == ["cmp", "ds_", "src"]
    assert upkeep() == [purged]


def test_a_source_that_gets_a_file_is_no_longer_archived(api, shop):
    source = api.source()
    archive(api, source)
    api.add_file(source, csv(shop.outcomes()))
    assert purge(api)["records"] == []


def test_a_bakeoff_on_a_purged_source_of_events_says_so(api, python, shop):
    source = api.events(b"customer_id,occurred_at\nc-1001,2026-01-01T00:00:00Z\n")
    archive(api, source)
    purge(api)
    files = {"labels": shop.outcomes(), "against": shop.scores(1), "entity_type": "customer"}
    with pytest.raises(JobFailed) as failed:
        python.bakeoff(**files, event_source_ids=[source])
    assert failed.value.reason == "files_purged"
