"""The pages, the admin console, the command and Python."""

import re
import threading

import pytest
from django.utils import timezone

import tessera
from tessera_core.jobs.models import Worker
from tessera_core.notifications import network
from tessera_core.notifications.models import Notification, Webhook
from tessera_core.projects.models import AuditEntry
from tessera_site.client import JobFailed
from tests import command
from tests.console.support import act
from tests.installation import eventually
from tests.notifications.support import URL, add, happen, log
from tests.pages.member import Member, words


@pytest.fixture
def local(db, monkeypatch):
    monkeypatch.setattr("tessera_site.startup.set_up_django", lambda: None)
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "")


def test_an_admin_adds_tests_and_removes_an_address_in_the_pages(api, receiver):
    ana = Member("ana")
    assert "not found" in words(ana.send("webhooks/new", address="https://nowhere.invalid/"))
    shown = ana.send("webhooks/new", address=URL, name="<b>ops", events=["verdict"])
    [secret] = re.findall(r"whsec_\S+", words(shown))
    webhook_id = Webhook.objects.get(events=["verdict"]).id
    receiver.answer = 500
    assert "Sending it" in words(ana.post(f"/webhooks/{webhook_id}/test"))
    assert "The receiver answered 500" in ana.wait()
    pages = [ana.open(path) for path in (ana.address, "webhooks", f"notifications?q={webhook_id}")]
    assert "Test <b>ops Failed 1 500" in words(pages[-1])
    assert not any(each in page.text for page in pages for each in (secret, "hunter2", "<b>"))
    assert "None yet" in words(ana.post(f"/webhooks/{webhook_id}/remove"))
    assert "was removed" in words(ana.post(f"/webhooks/{webhook_id}/test"))
    actions = AuditEntry.objects.filter(subject=webhook_id).order_by("pk")
    assert [each.action[8:] for each in actions] == ["added", "tested", "removed"]
    assert "/webhooks" not in Member("bo", "analyst").open().text


def test_the_console_does_the_same_and_shows_no_secret(api):
    console, model = Member("root", superuser=True).client, "notifications/webhook"
    signed = Webhook.objects.get(id=add(api)["webhook_id"])
    act(console, model, "add", environment=signed.environment_id, address=URL, kind="slack")
    slack = Webhook.objects.get(kind="slack")
    act(console, model, "test", slack.id)
    api.run_jobs()
    assert log(api)[0]["status"] == "succeeded"
    for path in ("", f"{signed.id}/change/"):
        assert not re.search("hunter2|gAAAA|whsec", console.get(f"/admin/{model}/{path}").text)
    act(console, model, "remove", slack.id, signed.id)
    assert set(Webhook.objects.values_list("encrypted_address", "encrypted_secret")) == {("", "")}


def test_python_against_a_server(python, receiver):
    webhook_id = python.add_webhook(URL, events=["monitor"])["webhook_id"]
    assert python.test_webhook(webhook_id)["http_status"] == 200
    receiver.answer = 404
    with pytest.raises(JobFailed, match="answered 404"):
        python.test_webhook(webhook_id)
    failed, _ = python.notifications(webhook_id)
    assert "next_attempt_at" not in failed
    python.remove_webhook(webhook_id)
    assert python.webhooks() == []


def test_a_test_that_is_on_its_way_stands_for_another(api):
    path = f"webhooks/{add(api)['webhook_id']}:test"
    assert api.create(path)["notification_id"] == api.create(path)["notification_id"]


def test_the_command_with_no_server(local, receiver):
    added = command.tessera(f"webhooks add {URL} --event verdict --environment test")
    webhook_id = added.out.split()[0]
    assert added.out.split()[-1].startswith("whsec_")
    assert command.tessera("webhooks list --json").json == []
    [listed] = command.tessera("webhooks list --environment test --json").json
    assert (listed["events"], "secret" in listed) == (["verdict"], False)
    assert command.tessera(f"webhooks test {webhook_id}").code == 0
    receiver.answer = 500
    failed = command.tessera(f"webhooks test {webhook_id} --json")
    assert (failed.code, failed.json["http_status"]) == (2, 500)
    lines = command.tessera(f"webhooks log {webhook_id}").out.splitlines()
    assert [line.split()[3] for line in lines] == ["failed", "succeeded"]
    assert command.tessera(f"webhooks remove {webhook_id} --json").json["status"] == "removed"
    assert command.tessera("webhooks log whk_none").code == 2


def test_a_local_client_tries_each_once_as_it_closes_unless_a_worker_will(local, api, receiver):
    add(api)
    receiver.answer = 500
    worker = Worker.objects.create(name="worker", seen_at=timezone.now())
    with tessera.connect():
        happen()
    worker.delete()
    with tessera.connect():
        happen()
        assert receiver.requests == []
    with tessera.connect():
        assert [(each["attempts"], "next_attempt_at" in each) for each in log(api)] == [
            (1, True)
        ] * 2
    assert len(receiver.requests) == 2


def test_a_silent_address_holds_a_local_client_only_once(local, api, receiver, monkeypatch):
    add(api)
    receiver.answer = lambda _: threading.Event().wait(2)
    monkeypatch.setattr(network, "TIMEOUT_SECONDS", 0.3)
    with tessera.connect():
        for _ in range(3):
            happen()
    assert sorted(Notification.objects.values_list("attempts", flat=True)) == [0, 0, 1]


def test_a_server_sends_by_itself_and_the_command_reaches_it(installation, receiver, monkeypatch):
    monkeypatch.undo()  # This test is of no guard, and its one address is the receiver's own.
    address = "http://{}:{}/hook".format(*receiver.server_address)
    with installation.api(TESSERA_WEBHOOK_NETWORKS="127.0.0.1") as (_, api):
        remote = {"TESSERA_URL": str(api.http.base_url), "TESSERA_API_KEY": api.key}
        webhook_id = installation.run("webhooks", "add", address, **remote).stdout.split()[0]
        api.create("entities/device/1:delete")
        assert installation.run("webhooks", "test", webhook_id, **remote).returncode == 0
        eventually(lambda: len(receiver.requests) == 2)
    assert {each.json["type"] for each in receiver.requests} == {"deletion_review", "test"}
