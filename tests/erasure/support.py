"""Small files to delete from, and a way to interrupt a deletion at any step."""

import polars as pl
from django.db import connection

from tessera_core.jobs import runner
from tessera_core.jobs.models import Job
from tessera_core.uploads import storage
from tessera_core.uploads.models import Upload
from tessera_core.uploads.reading import bytes_of
from tests.erasure.world import bakeoff
from tests.shop import MARCH, Shop

HEADER = "customer_id,scored_at,score,referrer\n"


def scores(*ids, referrer=""):
    return (HEADER + "".join(f"{each},{MARCH},0.5,{referrer}\n" for each in ids)).encode()


def stored(record):
    return bytes_of(Upload.objects.get(id=record["upload_id"]))


def again(api, comparator):
    return api.get(f"comparators/{comparator['comparator_id']}")


class Killed(BaseException):
    """The worker's death: nothing after it runs, not even the cleaning up."""


class Steps:
    """Calls `action` at the nth step of any job: around each write, purge and record.

    With `outside_of`, no step is in a deeper transaction, for which another connection would wait.
    """

    def __init__(self, monkeypatch, number, action, *, outside_of=None, spares_passes=False):
        self.depth, self.spares_passes = outside_of, spares_passes
        self.left, self.action, self.dead = number, action, False
        # `_update` runs inside the transaction of the other two.
        records = ["_update"] if outside_of is None else ["report_progress", "succeed"]
        hooks = [(storage, "store"), (storage, "discard")]
        for owner, name in [*hooks, *((runner.Attempt, each) for each in records)]:
            monkeypatch.setattr(owner, name, self.around(getattr(owner, name)))

    def around(self, function):
        def stepping(*arguments, **options):
            # Before a record is as after whatever came last, and dying inside one undoes it.
            if function.__name__ in ("store", "discard"):
                self.step()
            result = function(*arguments, **options)
            self.step()
            return result

        return stepping

    def step(self):
        if self.dead:
            raise Killed
        passes = Job.objects.filter(state="running", subject_type="entities.Deletion")
        is_inside = self.depth is not None and len(connection.atomic_blocks) > self.depth
        if is_inside or (self.spares_passes and passes.exists()):
            return
        self.left -= 1
        if self.left == 0:
            self.action(self)

    def kill(self):
        self.dead = True
        raise Killed


def start_deleting(api, *ids):
    return api.create("entities/customer:batchDelete", {"entity_ids": ids})


def numbered_shop(*others):
    shop = Shop(300)
    ids = [*others, *(f"{number:05}" for number in range(1, 301 - len(others)))]
    shop.keys = shop.keys.with_columns(customer_id=pl.Series(ids))
    return shop


def graded(api, record):
    report = api.get(f"evaluations/{record['report_id']}")["report"]
    return report["evaluation_basis"]["labels"][0]["n_entities"]


def deleted_counts(api, shop, **request):
    findings = bakeoff(api, shop, path="bakeoffs:check", **request)["findings"]
    assert "No target is left out" not in str(findings)
    [facts] = [each["facts"] for each in findings if each["check"] == "deleted_targets"]
    return facts["n_deleted_entities"], facts["n_deleted_targets"]
