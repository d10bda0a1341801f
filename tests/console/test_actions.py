"""Each action asks first, calls its service, and leaves who did it in the audit log."""

import pytest
from axes.models import AccessAttempt
from django.contrib.admin.models import LogEntry
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.test import Client

from evaluations import running
from evaluations.models import Evaluation
from tessera_core.projects.models import ApiKey, AuditEntry, Environment, Membership, Project
from tests.console.support import act
from tests.erasure.support import again, scores, stored
from tests.erasure.world import PLANTED
from tests.shop import csv

PHRASE = "a long and odd phrase"


def audited():
    entries = AuditEntry.objects.filter(actor="root (admin console)").order_by("pk")
    return list(entries.values_list("action", "subject"))


def test_failed_files_are_revalidated_from_the_list_and_sound_ones_refused(console, api, settings):
    settings.TESSERA_MAX_SCORE_FILE_ROWS = 1
    failed, sound = (api.register("comparator", scores(*ids)) for ids in ("ab", "a"))
    settings.TESSERA_MAX_SCORE_FILE_ROWS = 2
    ids = [failed["comparator_id"], sound["comparator_id"]]
    ticked = {"action": "revalidate", "index": 0, "_selected_action": ids[:1]}
    for across, asked_about in (("0", [True, False]), ("1", [True, True])):
        asking = console.post("/admin/comparators/comparator/", ticked | {"select_across": across})
        assert [f'name="id" value="{each}"' in asking.text for each in ids] == asked_about
    assert again(api, failed)["status"] == "failed"

    html = act(console, "comparators/comparator", "revalidate", *ids).text
    assert "started for 1 of 2" in html
    assert f"Refused for {ids[1]}: It is ready" in html
    api.run_jobs()
    assert (again(api, failed)["row_count"], again(api, sound)) == (2, sound)
    assert audited() == [("comparator.revalidated", ids[0])]


def test_a_failed_evaluation_is_relaunched_and_a_report_never_changes(
    console, api, shop, monkeypatch
):
    body = shop.prepare(api, shop.scores(1), model=shop.scores(2), comparator_slots=["vendor"])
    body["slots"] = {"vendor": api.comparator(csv(shop.scores(0)))}
    with monkeypatch.context() as patch:
        patch.setattr(running, "evaluate", lambda *arguments: 1 / 0)
        report_id = api.evaluate(**body, seed=7)["report_id"]
    act(console, "evaluations/evaluation", "relaunch", report_id)
    assert api.wait(f"evaluations/{report_id}")["status"] == "succeeded"

    before = list(Evaluation.objects.values())
    assert "Refused" in act(console, "evaluations/evaluation", "relaunch", report_id).text
    console.post(f"/admin/evaluations/evaluation/{report_id}/change/", {"overall": "fail"})
    verification = act(console, "evaluations/evaluation", "verify", report_id).request["PATH_INFO"]
    api.run_jobs()
    assert "state-verified" in console.get(verification).text
    assert list(Evaluation.objects.values()) == before
    assert audited() == [("evaluation.relaunched", report_id), ("report.verified", report_id)]


def test_a_deleted_id_reaches_no_log_message_session_or_address(console, api, caplog):
    comparator = api.register("comparator", scores(PLANTED, "b", "c"))
    form = {"environment": Environment.objects.get(name="live").id, "entity_type": "customer"}
    url = "/admin/entities/deletion/do/delete/"
    refused = console.post(url, form | {"entity_ids": f"{PLANTED}\n5.8E+17", "confirmed": "yes"})
    assert "Id number 2" in refused.text
    assert "no-store" in refused["Cache-Control"]
    sent = console.post(url, form | {"entity_ids": f"{PLANTED}\r\n\r\n c\r\n", "confirmed": "yes"})
    session = str(Session.objects.get().get_decoded())
    api.run_jobs()
    assert stored(comparator) == scores("b")
    [(action, deletion_id)] = audited()
    assert (action, sent.url) == (
        "entities.deleted",
        f"/admin/entities/deletion/{deletion_id}/change/",
    )
    kept = [
        session,
        console.get(sent.url).text,
        str(list(AuditEntry.objects.values())),
        caplog.text,
    ]
    assert "Kestrel" not in "".join(kept)
    assert not LogEntry.objects.exists()


def test_a_key_is_revoked_by_its_prefix(console, api):
    key = ApiKey.objects.get()
    ticked = {"action": "revoke", "index": 0, "_selected_action": key.prefix}
    asking = console.post("/admin/projects/apikey/", ticked).text
    assert (key.prefix in asking, key.hashed_key[-20:] in asking) == (True, False)
    act(console, "projects/apikey", "revoke", key.prefix)
    assert api.request("GET", "usage").status_code == 401
    assert audited() == [("key.revoked", key.prefix)]


def test_a_source_file_is_withdrawn(console, api):
    upload_id = api.add_file(api.source(), b"customer_id\na\n")["upload_id"]
    act(console, "datasets/sourcefile", "withdraw", upload_id)
    assert api.get(f"uploads/{upload_id}")["status"] == "withdrawn"


def test_every_change_to_users_and_members_is_audited(console):
    act(console, "projects/project", "add", name="shop")
    project = Project.objects.get().id
    user = {"username": "ada", "project": project, "role": "viewer", "password": PHRASE}
    assert "passwords differ" in act(console, "auth/user", "add", **user, again="other").text
    act(console, "auth/user", "add", **user, again=PHRASE)
    ada = User.objects.get(username="ada")
    act(console, "projects/membership", "change_role", Membership.objects.get().pk, role="admin")
    act(console, "projects/membership", "remove", Membership.objects.get().pk)
    act(console, "projects/membership", "add", user=ada.pk, project=project, role="analyst")
    weak = act(console, "auth/user", "set_password", ada.pk, password="hunter2", again="hunter2")
    assert ("too short" in weak.text, "hunter2" in weak.text) == (True, False)
    act(console, "auth/user", "set_password", ada.pk, password=PHRASE * 2, again=PHRASE * 2)
    for action in ("deactivate", "activate", "grant_superuser", "revoke_superuser"):
        act(console, "auth/user", action, ada.pk)
    ada.refresh_from_db()
    assert (ada.check_password(PHRASE * 2), ada.is_active, ada.is_superuser) == (True, True, False)
    assert [action for action, subject in audited() if subject == "ada"] == [
        *("user.created", "member.made_viewer", "member.made_admin", "member.removed"),
        *("member.made_analyst", "user.password_set", "user.deactivated", "user.activated"),
        *("superuser.granted", "superuser.revoked"),
    ]


@pytest.mark.parametrize("action", ["deactivate", "revoke_superuser"])
def test_the_last_superuser_stays(console, action):
    assert "Make a superuser first" in act(console, "auth/user", action, User.objects.get().pk).text


def test_a_lockout_is_lifted(console):
    User.objects.create_user("ada", password=PHRASE)

    def sign_in(password):
        form = {"username": "ada", "password": password}
        return Client(SERVER_NAME="localhost").post("/sign-in", form).status_code

    assert [sign_in(each) for each in ["wrong"] * 5 + [PHRASE]][-1] == 429
    act(console, "axes/accessattempt", "lift", AccessAttempt.objects.get().pk)
    assert (sign_in(PHRASE), audited()) == (302, [("lockout.lifted", "ada")])


def test_an_action_needs_the_forms_token(console, api):
    console.handler.enforce_csrf_checks = True
    prefix = ApiKey.objects.get().prefix
    response = console.post("/admin/projects/apikey/do/revoke/", {"id": prefix, "confirmed": "yes"})
    assert (response.status_code, ApiKey.objects.get().revoked) == (403, False)
