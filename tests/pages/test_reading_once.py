"""How often a bake-off reads its files, and that what it keeps of them is never stale."""

from collections import Counter
from datetime import timedelta
from pathlib import Path

import charset_normalizer
import pytest
from django.core.files.storage import default_storage

from protocols.models import Protocol
from tessera_core.datasets import building
from tessera_core.datasets.models import Dataset, Occasion, SourceFile, TargetFile
from tessera_core.entities.models import Change, Deletion, Part
from tessera_core.entities.services import count_erasure
from tessera_core.tables import preview
from tessera_core.tables.csv_file import CsvFile
from tessera_core.tables.reader import ROWS_PER_PART
from tessera_core.uploads.models import Upload
from tessera_core.uploads.reading import memo_of, reading_once
from tessera_core.uploads.references import forget_files
from tests.erasure.support import scores
from tests.erasure.world import delete
from tests.orders import orders
from tests.pages.member import file
from tests.shop import csv


@pytest.fixture
def frames(shop):
    return {"labels": shop.outcomes(), "model": shop.scores(3), "comparator": shop.scores(1)}


@pytest.fixture
def counts(frames, monkeypatch):
    """By file and then by what was done to it. `builds` counts those that were computed."""
    parts = {csv(frame): part for part, frame in frames.items()}
    found = {part: Counter() for part in frames} | {"builds": 0}

    def watch(owner, name, note):
        original = getattr(owner, name)

        def watched(*arguments, **options):
            note(*arguments)
            return original(*arguments, **options)

        monkeypatch.setattr(owner, name, watched)

    def count(data, what):
        if data in parts:
            found[parts[data]][what] += 1

    def stored(key):
        if (path := Path(default_storage.path(key))).exists():
            count(path.read_bytes(), "reads")

    watch(default_storage, "open", stored)
    watch(preview, "_csv_columns", lambda data, _: count(data, "previews"))
    watch(charset_normalizer, "from_bytes", lambda data: count(data, "detections"))
    watch(CsvFile, "parts", lambda file, _, rows: setattr(file, "is_whole", rows >= ROWS_PER_PART))
    watch(CsvFile, "_blocks", lambda file, _: file.is_whole and count(file._data, "parses"))
    watch(building, "split_targets", lambda *_: found.update(builds=found["builds"] + 1))
    return found


def test_a_bakeoff_reads_each_file_once(python, frames, counts, tmp_path):
    labels, model, old = paths = [tmp_path / f"{part}.csv" for part in frames]
    for path in paths:
        path.write_bytes(csv(frames[path.stem]))
    python.bakeoff(labels=labels, model=model, against=old)
    # A preview finds the header by its shape, and the reader finds it again by its names.
    of_scores = {"reads": 1, "previews": 1, "detections": 2, "parses": 1}
    assert counts == dict.fromkeys(frames, of_scores) | {"builds": 1}


def test_the_pages_read_each_file_once_at_each_step_and_build_once(ana, frames, counts):
    ana.send("bakeoffs/new", **{part: file(each, f"{part}.csv") for part, each in frames.items()})
    for part in frames:
        counts[part].clear()  # Sending a form opens its page again.
    ana.send()
    assert "The files are ready" in ana.wait()
    ana.send(f"{ana.address}/terms")
    ana.wait()
    assert ana.address.startswith("/reports/")
    # To show the columns, to confirm them, to check and to grade.
    of_scores = {"reads": 4, "previews": 4, "detections": 8, "parses": 2}
    assert counts == dict.fromkeys(frames, of_scores) | {"builds": 1}


def test_nothing_is_kept_past_an_erasure_or_the_end_of_the_work(api):
    api.upload(b"id\n1\n")
    upload = Upload.objects.get()
    with reading_once([upload]):
        memo_of(upload)["ids"] = ["1"]
        assert memo_of(upload) == {"ids": ["1"]}
        count_erasure(upload.environment_id)
        assert memo_of(upload) == {}
        memo_of(upload)["ids"] = []
    assert memo_of(upload) == {}


def test_nothing_is_kept_of_a_file_that_is_cut_as_it_is_registered(api):
    delete(api, "c-1001")
    upload = Upload.objects.get(id=api.upload(scores("c-1001", "b")))
    with reading_once([upload]):
        assert api.register("comparator", b"unused", upload_id=upload.id)["row_count"] == 1
        assert memo_of(upload) == {}


def content(dataset):
    files = TargetFile.objects.filter(dataset=dataset)
    return (
        dataset.fingerprint,
        dataset.manifest | {"created_at": None},
        dataset.features_fingerprint,
        list(files.values_list("label", "file_fingerprint", "test_fingerprint")),
        set(Occasion.objects.filter(target_file__in=files).values_list("key", flat=True)),
    )


@pytest.fixture
def checked(python, frames):
    """The arguments of a bake-off whose preflight has run. Its build has features."""
    events = orders(0, customers=50, rows=200).select("customer_id", "occurred_at")
    terms = {"labels": frames["labels"], "model": frames["model"], "against": frames["comparator"]}
    terms |= {"events": events, "reference_checks": []}
    assert python.check(**terms).ok
    return terms


def test_a_run_gets_its_own_copy_of_the_preflights_build(python, checked, counts):
    python.bakeoff(**checked)
    trial, graded = Dataset.objects.order_by("created_at")
    assert (counts["builds"], content(graded)) == (0, content(trial))
    assert trial.created_at < Protocol.objects.get().created_at < graded.created_at
    keys = [graded.features_key, graded.target_files.get().storage_key]
    assert all(f"/{graded.id}/" in key and default_storage.exists(key) for key in keys)


def lose_a_file(api, trial):
    default_storage.delete(trial.features_key)


def delete_someone(api, trial):
    delete(api, "c-1001")


def date_an_event_after_it(api, trial):
    SourceFile.objects.update(last_event_at=trial.created_at + timedelta(seconds=1))


def purge_it(api, trial):
    forget_files({trial.id})


def fail_to_delete_from_it(api, trial):
    """As a deletion leaves a build that it could not even look into."""
    delete(api, "nobody")
    Part.objects.update_or_create(
        environment=trial.environment,
        deletion=Deletion.objects.get(),
        subject_id=trial.id,
        defaults={"is_owed": True},
    )


@pytest.mark.parametrize(
    "meanwhile",
    [lose_a_file, purge_it, delete_someone, fail_to_delete_from_it, date_an_event_after_it],
)
def test_a_build_that_could_differ_is_computed_again(api, python, checked, counts, meanwhile):
    meanwhile(api, Dataset.objects.get())
    assert python.bakeoff(**checked).overall == "pass"
    assert counts["builds"] == 1


def test_a_build_that_is_cut_while_it_is_copied_is_computed_again(
    python, checked, counts, monkeypatch
):
    trial, save = Dataset.objects.get(), default_storage.save

    def cut_meanwhile(key, *arguments):
        if "/dataset/" in key:
            Change.objects.get_or_create(subject_id=trial.id)
        return save(key, *arguments)

    monkeypatch.setattr(default_storage, "save", cut_meanwhile)
    python.bakeoff(**checked)
    assert counts["builds"] == 1


@pytest.mark.django_db(transaction=True)
def test_large_files_give_the_report_that_small_ones_do(python, frames, monkeypatch, tmp_path):
    for part, frame in frames.items():
        (tmp_path / part).write_bytes(csv(frame))
    files = {"labels": tmp_path / "labels", "model": tmp_path / "model"}
    with monkeypatch.context() as large:
        large.setattr("comparators.scores._FEWEST_BYTES_IN_PARTS", 0)
        large.setattr("comparators.scores._ROWS_PER_PART", 99)
        large.setattr("tessera_core.uploads.reading._WORTH_FREEING", 0)
        large.setattr("tessera_flows.bakeoffs.running.MOST_BYTES_KEPT", 0)
        large.setattr("tessera_flows.bakeoffs.running._SIDE_BY_SIDE", range(1 << 30))
        outcome = python.bakeoff(**files, against=tmp_path / "comparator")
    assert python.verify(outcome.report_id).outcome == "verified"
