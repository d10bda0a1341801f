import errno
import threading
from datetime import timedelta
from importlib import import_module

import pytest
from botocore.exceptions import EndpointConnectionError
from django.db import OperationalError
from django.utils import timezone
from django.utils.module_loading import import_string
from polars.exceptions import PanicException

from tessera.data_folder import operator
from tessera_core.jobs import queue, relay, runner
from tessera_core.jobs.failures import JobFailure
from tessera_core.jobs.models import Job
from tessera_core.jobs.relay import WorkerPool
from tessera_core.projects.services import ensure_project
from tessera_core.uploads.services import open_upload
from tests.installation import eventually


def handler(subject, attempt):
    """Each test puts its own in this one's place."""


@pytest.fixture
def job_doing(db, monkeypatch):
    def job_doing(work):
        monkeypatch.setattr("tests.test_jobs.handler", work)
        actor = operator(ensure_project("shop", by="tests"))
        subject = open_upload(actor, file_name="a", format="csv")
        queue.enqueue(subject, "tests.test_jobs.handler")
        return subject

    return job_doing


def succeed(subject, attempt):
    attempt.succeed(status="synced", size_bytes=attempt.job.attempts)


def test_a_repeated_message_runs_nothing(job_doing):
    subject = job_doing(succeed)
    runner.run(subject.job_id)
    runner.run(subject.job_id)
    subject.refresh_from_db()
    assert (subject.status, subject.job.state, subject.job.attempts) == ("synced", "succeeded", 1)


@pytest.mark.parametrize(
    ("error", "reason", "attempts"),
    [
        (JobFailure("bad_input", "It is bad."), "bad_input", 1),
        (KeyError("c-1"), "internal_error", 3),
        (PanicException("c-1"), "internal_error", 3),
        (OSError(errno.ENOSPC, "No space left on device"), "disk_full", 1),
    ],
)
def test_only_an_unexpected_error_is_tried_again(job_doing, error, reason, attempts):
    def fail(subject, attempt):
        raise error

    subject = job_doing(fail)
    runner.finish(subject)
    assert (subject.status, subject.failure["reason"]) == ("failed", reason)
    assert subject.job.attempts == attempts
    assert "c-1" not in subject.failure["message"]


def test_a_job_that_keeps_killing_its_worker_ends(job_doing, time_machine):
    subject = job_doing(succeed)
    time_machine.move_to(timezone.now())
    for _ in range(queue.MAX_ATTEMPTS):
        assert queue.claim(subject.job_id)
        queue.recover_abandoned()
        assert queue.claim(subject.job_id) is None
        time_machine.shift(queue.PRESUMED_DEAD_AFTER)
        queue.recover_abandoned()
    subject.refresh_from_db()
    assert subject.failure["reason"] == "worker_lost"


def test_only_the_attempt_that_holds_the_row_records(job_doing):
    subject = job_doing(succeed)
    presumed_dead = queue.claim(subject.job_id)
    relay.start_afresh()
    successor = queue.claim(subject.job_id)
    with pytest.raises(runner.Superseded):
        succeed(subject, runner.Attempt(presumed_dead))
    queue.fail(presumed_dead, JobFailure("late", "Too late."))
    succeed(subject, runner.Attempt(successor))
    subject.refresh_from_db()
    assert (subject.status, subject.size_bytes, subject.failure) == ("synced", 2, None)


def test_nothing_is_recorded_after_the_deadline(job_doing, time_machine):
    def overrun(subject, attempt):
        time_machine.move_to(timezone.now() + timedelta(hours=6))
        succeed(subject, attempt)

    subject = job_doing(overrun)
    runner.finish(subject)
    assert (subject.failure["reason"], subject.size_bytes) == ("timeout", None)


def test_progress_shows_while_the_job_runs(job_doing):
    seen = []

    def halfway(subject, attempt):
        attempt.report_progress(0.5)
        subject.refresh_from_db()
        seen.append(subject.progress)
        succeed(subject, attempt)

    subject = job_doing(halfway)
    runner.finish(subject)
    assert (seen, subject.progress) == ([0.5], None)


def test_a_message_is_sent_once_and_again_if_it_seems_lost(job_doing, time_machine):
    subject, sent = job_doing(succeed), []
    relay.dispatch(sent.append, room=4)
    relay.dispatch(sent.append, room=4)
    assert sent == [subject.job_id]
    time_machine.move_to(timezone.now() + 2 * queue.PRESUMED_LOST_AFTER)
    relay.dispatch(sent.append, room=4)
    assert sent == [subject.job_id] * 2


@pytest.mark.django_db(transaction=True)
def test_a_silent_job_keeps_its_heartbeat(job_doing, monkeypatch):
    monkeypatch.setattr(runner, "HEARTBEAT_SECONDS", 0.01)

    def wait_for_a_beat(subject, attempt):
        beaten = Job.objects.filter(heartbeat_at__gt=attempt.job.heartbeat_at)
        for _ in range(500):
            if beaten.exists():
                return succeed(subject, attempt)
            threading.Event().wait(0.01)
        raise JobFailure("no_heartbeat", "The row was never touched.")

    subject = job_doing(wait_for_a_beat)
    runner.finish(subject)
    assert subject.status == "synced"


def test_an_outage_is_waited_out_but_not_for_ever(job_doing, time_machine):
    def read_the_bucket(subject, attempt):
        raise EndpointConnectionError(endpoint_url="nowhere")

    subject = job_doing(read_the_bucket)
    time_machine.move_to(timezone.now(), tick=False)
    for pause in queue.OUTAGE_PAUSES:
        runner.run(subject.job_id)
        assert not queue.waiting()
        time_machine.shift(pause)
        assert queue.waiting()
    runner.finish(subject)
    assert subject.failure["reason"] == "storage_unavailable"


def test_a_shutdown_uses_up_no_attempt(job_doing):
    def be_stopped(subject, attempt):
        if attempt.job.attempts <= queue.MAX_ATTEMPTS:
            runner.hand_back_all()
        elif attempt.job.attempts < 2 * queue.MAX_ATTEMPTS:
            raise KeyError
        succeed(subject, attempt)

    subject = job_doing(be_stopped)
    runner.finish(subject)
    assert (subject.status, subject.size_bytes) == ("synced", 2 * queue.MAX_ATTEMPTS)


def test_the_living_get_time_to_be_heard_after_an_outage(job_doing, time_machine, monkeypatch):
    clock = [1.0]
    monkeypatch.setattr("time.monotonic", lambda: clock[0])
    keeper = relay.Relay("a", WorkerPool(1), publish=print, broker_answers=bool)
    job = queue.claim(job_doing(succeed).job_id)
    keeper.keep_up()

    def fail():
        raise OperationalError

    with monkeypatch.context() as outage:
        outage.setattr(queue, "expire_overdue", fail)
        with pytest.raises(OperationalError):
            keeper.keep_up()
    time_machine.move_to(timezone.now() + timedelta(minutes=10))
    clock[0] += 600
    keeper.keep_up()
    assert queue.as_read(job).exists()
    clock[0] += 3 * runner.HEARTBEAT_SECONDS
    keeper.keep_up()
    assert not queue.as_read(job).exists()


@pytest.mark.django_db(transaction=True)
def test_a_busy_worker_keeps_no_message_and_goes_on_to_the_backlog(job_doing):
    go = threading.Event()
    subjects = [job_doing(lambda *given: go.wait(30) and succeed(*given)) for _ in range(3)]
    first, second, _ = (subject.job_id for subject in subjects)
    pool, sent = WorkerPool(1), []
    relay.dispatch(sent.append, room=2)
    assert sent == [first, second]
    for job_id in sent:
        relay.deliver(job_id, pool)
    relay.dispatch(sent.append, room=2)
    assert sent.count(second) == 2

    go.set()
    eventually(lambda: pool.is_idle)
    assert list(Job.objects.values_list("state", "attempts")) == [("succeeded", 1)] * 3


def test_every_handler_that_queued_jobs_are_moved_to_exists():
    moved = import_module("tessera_core.jobs.migrations.0004_moved_handlers").MOVED
    assert all(callable(import_string(handler)) for handler in moved.values())
