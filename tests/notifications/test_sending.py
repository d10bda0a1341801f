"""Retries, kills, restores, and sharing the worker."""

from datetime import timedelta
from itertools import count

import pytest
from django.db import connection, transaction
from django.utils import timezone

from tessera_core.jobs import queue, relay
from tessera_core.jobs.models import Job, Worker
from tessera_core.notifications import scheduling
from tessera_core.notifications.models import Notification
from tessera_core.notifications.services import notify
from tessera_core.projects.models import Environment
from tessera_site.backups import access
from tests.client import precondition, refusal
from tests.erasure.support import Killed
from tests.notifications.support import REPORT, add, happen, log, sent, work


def test_with_no_address_it_takes_one_query(api, django_assert_num_queries):
    environment = Environment.objects.first()
    with django_assert_num_queries(1):
        notify(environment, "monitor", REPORT, "It happened.")
    with pytest.raises(ValueError, match="not an event"):
        notify(environment, "test", REPORT, "It happened.")


def test_an_address_gets_only_its_own_environments_events_that_it_asked_for(api, connect):
    others = [connect("rival"), connect(environment="test")]
    wanting = {add(api)["webhook_id"], add(api, events=["monitor", "verdict"])["webhook_id"]}
    add(api, events=["promotion"])
    for each in others:
        add(each)
    happen("monitor")
    assert {each["webhook_id"] for each in log(api)} == wanting
    assert list(map(log, others)) == [[], []]


def test_it_is_tried_nine_times_in_a_day_under_one_id(api, receiver, time_machine):
    add(api)
    receiver.answer = 503
    entry = sent(api)
    while "next_attempt_at" in entry:
        work()
        assert len(receiver.requests) == entry["attempts"]
        time_machine.move_to(Notification.objects.get().next_attempt_at + timedelta(seconds=1))
        work()
        [entry] = log(api)
    assert (entry["status"], entry["attempts"], entry["http_status"]) == ("failed", 9, 503)
    assert len({(each.headers["webhook-id"], each.body) for each in receiver.requests}) == 1
    times = [int(each.headers["webhook-timestamp"]) for each in receiver.requests]
    assert (len(set(times)), (times[-1] - times[0]) // 3600) == (9, 24)


@pytest.mark.parametrize(("answer", "status"), [(204, "succeeded"), (410, "failed")])
def test_a_success_or_a_410_ends_the_retries(api, receiver, time_machine, answer, status):
    add(api)
    receiver.answer = 500
    sent(api)
    receiver.answer = answer
    for _ in range(2):
        time_machine.move_to(timezone.now() + timedelta(hours=1))
        work()
    [entry] = log(api)
    assert (entry["status"], entry["attempts"], entry["http_status"]) == (status, 2, answer)
    assert ("reason" in entry, "next_attempt_at" in entry) == (status == "failed", False)


def test_it_outlives_a_week_with_no_worker(api, time_machine):
    add(api)
    happen()
    scheduling.start_due()
    time_machine.move_to(timezone.now() + timedelta(days=7))
    queue.expire_overdue()
    work()
    assert log(api)[0]["status"] == "succeeded"


def test_a_backlog_takes_half_of_the_threads_and_keeps_each_addresss_order(api, receiver):
    for name in "abc":
        add(api, f"http://hooks.example.com/{name}")
    for number in range(4):
        happen(number=number)
    assert not Job.objects.exists()
    relay.upkeep.send(Worker)
    scheduling.start_due()
    under_way = Notification.objects.exclude(job=None).values_list("webhook")
    assert len(under_way) == len(set(under_way)) == 2
    api.run_jobs()
    for name in "abc":
        got = [each.json["data"]["number"] for each in receiver.requests if each.path[1:] == name]
        assert got == [0, 1, 2, 3]


def test_two_workers_start_one_attempt(api):
    add(api)
    happen()
    for as_read in [Notification.objects.get() for _ in range(2)]:
        scheduling.start_attempt(as_read)
    assert Job.objects.count() == 1


def test_a_kill_at_any_write_loses_no_verdict_and_makes_no_second(api, shop, receiver):
    add(api)
    body = shop.prepare(api, shop.scores(1), model=shop.scores(4))

    def dies_at(last):
        writes = count(1)

        def execute(run, sql, *arguments):
            if sql.startswith(("INSERT", "UPDATE")) and next(writes) >= last:
                raise Killed
            return run(sql, *arguments)

        try:
            with connection.execute_wrapper(execute):
                work()
                work()
        except Killed:
            return True
        return False

    repeats = 0
    for step in count(1):
        receiver.requests.clear()
        report_id = api.create("evaluations", body | {"seed": step})["report_id"]
        died = dies_at(step)
        relay.start_afresh()
        work()
        work()
        [entry] = Notification.objects.filter(subject_id=report_id)
        assert entry.status == "succeeded"
        assert {each.headers["webhook-id"] for each in receiver.requests} == {entry.id}
        repeats += len(receiver.requests) - 1
        if not died:
            break
    # Only a kill between the receiver's answer and its record sends it again.
    assert step > 10
    assert 1 <= repeats <= 2


def test_it_outlives_a_job_that_lost_its_worker_every_time(api, time_machine):
    add(api)
    happen()
    scheduling.start_due()
    for _ in range(queue.MAX_ATTEMPTS):
        queue.claim(Job.objects.get().pk)
        relay.start_afresh()
    assert log(api)[0]["reason"] == "worker_lost"
    time_machine.move_to(timezone.now() + timedelta(minutes=1))
    work()
    assert log(api)[0]["status"] == "succeeded"


def test_removing_an_address_cancels_what_is_unsent_and_keeps_its_log(api, receiver):
    path = f"webhooks/{add(api)['webhook_id']}"
    sent(api)
    happen()
    happen()
    scheduling.start_due()
    assert api.post(f"{path}:remove").json()["status"] == "removed"
    happen()
    work()
    assert [each["status"] for each in log(api)] == ["cancelled", "cancelled", "succeeded"]
    assert len(receiver.requests) == 1
    assert refusal(api.post(f"{path}:test")) == precondition("webhook_removed")


def test_a_restore_does_not_bring_a_removed_address_back(api, receiver, settings, tmp_path):
    files = settings.STORAGES["default"]
    own = files | {"OPTIONS": files["OPTIONS"] | {"location": tmp_path}}
    settings.STORAGES = settings.STORAGES | {"default": own}
    webhook_id = add(api)["webhook_id"]
    happen()
    with transaction.atomic():
        api.post(f"webhooks/{webhook_id}:remove")
        access.write_new_entries()
        transaction.set_rollback(True)
    assert access.reapply_changes() == [f"The address {webhook_id} is removed"]
    work()
    assert (log(api)[0]["status"], receiver.requests) == ("cancelled", [])


def test_a_restore_sends_only_the_last_days(api, time_machine):
    add(api)
    happen()
    time_machine.move_to(timezone.now() + timedelta(days=2))
    happen()
    scheduling.cancel_stale()
    work()
    assert [each["status"] for each in log(api)] == ["succeeded", "cancelled"]
