"""What the first release recorded keeps its people deleted."""

import json
from importlib import import_module
from types import SimpleNamespace

from django.apps import apps
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage

from comparators.models import ScoreFile
from tessera_core.entities import ledger
from tessera_core.entities.crypto import tombstone_digests
from tessera_core.entities.models import Change, Deletion, Part, Tombstone
from tessera_core.jobs.queue import enqueue
from tessera_core.projects.ids import new_id
from tests.backups.support import reapplied
from tests.erasure.support import (
    deleted_counts,
    graded,
    numbered_shop,
    scores,
    start_deleting,
    stored,
)
from tests.erasure.world import bakeoff, delete_many, files_holding, settled


def upgrade():
    import_module("tessera_core.entities.migrations.0004_earlier_deletions").convert(apps, None)


def test_its_ledger_still_reaches_data_with_no_type_and_keeps_an_addresses_case(api, folder):
    bakeoff(api, shop := numbered_shop("Ann@Example.org"))
    entry = {
        "deletion_id": new_id("del"),
        "environment_id": folder.name,
        "entity_type": "user",
        "requested_at": "2026-01-01T00:00:00Z",
        "digests": tombstone_digests(folder.name, ["00007", "Ann@Example.org"]),
    }
    key = ledger.key_of(folder.name, entry["deletion_id"])
    default_storage.save(key, ContentFile(json.dumps(entry).encode()))
    assert [(each["status"], each["needs_review"]) for each in reapplied(api)] == [
        ("completed", False)
    ]
    assert files_holding(folder, "Ann@Example.org") == []
    assert graded(api, bakeoff(api, shop, strength=2)) == 298


def test_its_tombstones_keep_their_reach(api):
    delete_many(api, ["00007"], "user")
    upgrade()
    assert Tombstone.objects.get().include_untyped
    assert graded(api, bakeoff(api, numbered_shop())) == 299


def test_a_deletion_that_it_left_unfinished_is_finished(api):
    comparator = api.register("comparator", scores("a", "b"))
    started = start_deleting(api, "a")
    deletion = Deletion.objects.get()
    part = deletion.parts.create(
        environment=deletion.environment, subject_id=comparator["upload_id"]
    )
    enqueue(part, "tessera_core.entities.rewriting.erase_upload")
    upgrade()
    assert (settled(api, started)["status"], stored(comparator)) == ("completed", scores("b"))
    assert list(Part.objects.values_list("status", "rows_removed", "is_owed")) == [
        ("completed", 1, False)
    ]


def test_what_it_cut_is_counted(api):
    bakeoff(api, shop := numbered_shop(), path="bakeoffs:check")
    delete_many(api, ["00007", "00008"])
    Change.objects.update(rows=0, digests=[])
    upgrade()
    assert deleted_counts(api, shop, test_from="2020-01-01T00:00:00Z") == (2, 2)


def test_the_score_files_of_its_preflights_are_not_cut_for_another_type(api):
    bakeoff(api, numbered_shop(), path="bakeoffs:check")
    ScoreFile.objects.update(graded_entity_types=[])
    renamed = {"Holding": "MadeRecord"}  # By a later migration.
    then = SimpleNamespace(get_model=lambda app, name: apps.get_model(app, renamed.get(name, name)))
    import_module("tessera_flows.bakeoffs.migrations.0003_types_of_score_files").convert(then, None)
    assert {each["rows_removed"] for each in delete_many(api, ["00007"], "order")["files"]} == {0}
