from datetime import timedelta

from django.utils import timezone

from tessera_core.projects.models import Membership, Role
from tessera_core.projects.services import ensure_project, grant_role, remove_member
from tessera_core.web.sign_in import sign_in_path
from tests.client import Api
from tests.pages.member import PASSWORD, Member, account, words


def test_guessing_passwords_is_paused_for_a_while(db, client, time_machine):
    account("ana")

    def sign_in(password):
        return client.post("/sign-in", {"username": "ana", "password": password})

    assert "do not match" in sign_in("wrong").text
    assert [sign_in("wrong").status_code for _ in range(4)] == [200, 200, 200, 429]
    assert "Too many attempts" in sign_in(PASSWORD).text
    time_machine.move_to(timezone.now() + timedelta(minutes=16))
    assert sign_in(PASSWORD).status_code == 302


def test_a_sign_in_link_expires_and_never_leads_off_the_site(db, client, time_machine):
    assert client.get(sign_in_path(account("ana"), then="//example.com")).url == "/"
    link = sign_in_path(account("ben"), then="/")
    time_machine.move_to(timezone.now() + timedelta(minutes=61))
    assert client.get(link).status_code == 403
    assert client.get(f"/sign-in/{10**30}/x").status_code == 403


def test_a_new_password_ends_other_sessions(ana, client):
    client.post("/sign-in", {"username": "ana", "password": PASSWORD})
    new = dict.fromkeys(["new_password1", "new_password2"], "another horse battery")
    assert "is changed" in words(ana.send("/password", old_password=PASSWORD, **new))
    assert client.get(ana.home).url.startswith("/sign-in")


def test_the_start_page_is_where_the_member_last_was_while_they_may_enter(ana):
    other = ensure_project("warehouse", by="tests")
    grant_role(ana.user, project=other, role=Role.VIEWER, by="tests")
    assert f'href="/{other.id}/live"' in ana.open("/").text
    ana.open(f"/{other.id}/test/models")
    assert ana.client.get("/").url == f"/{other.id}/test"
    assert ana.client.get(f"/{other.id}/test/keys").status_code == 403
    remove_member(ana.user, project=other, by="tests")
    assert ana.client.get("/").url == ana.home
    Membership.objects.all().delete()
    assert "You are in no project yet" in words(ana.open("/"))


def test_a_key_is_shown_once_and_works_until_it_is_revoked(ana, api):
    shown = ana.send("keys/new", name="nightly", role="viewer")
    assert "no-store" in shown.headers["Cache-Control"]
    key = shown.context["key"]
    pipeline = Api(api.http, key)
    assert pipeline.get("models")["items"] == []
    assert pipeline.post("uploads", {}).status_code == 403
    assert key not in ana.open("keys").text + str(dict(ana.client.session))
    ana.post(f"{ana.home}/keys/revoke", {"prefix": key.partition(".")[0]})
    assert pipeline.request("GET", "models").status_code == 401
    assert "key.revoked" in words(ana.open("audit?q=revoked+user:ana"))


def test_an_admin_manages_others_but_never_leaves_the_project_without_one(ana):
    account("ben", project="elsewhere")

    def change(**values):
        return words(ana.post(f"{ana.home}/members/change", values))

    def roles():
        members = Membership.objects.filter(project__name="shop")
        return dict(members.values_list("user__username", "role"))

    assert "not a member" in change(username="ben", role="admin")
    ana.send("members/new", username="ben", role="viewer")
    assert "member already" in words(ana.send("members/new", username="ana", role="viewer"))
    assert "Ask another admin" in change(username="ana", remove="")
    change(username="ben", role="analyst")
    assert roles() == {"ana": "admin", "ben": "analyst"}
    change(username="ben", remove="")
    assert roles() == {"ana": "admin"}


def test_only_a_superuser_makes_accounts(ana, client):
    asked = {"username": "cleo", "password": PASSWORD}
    assert "no user named" in words(ana.send("members/new", **asked))
    root = Member("root", superuser=True)
    assert "too short" in words(root.send("members/new", username="cleo", password="x"))
    root.send("members/new", **asked)
    assert client.post("/sign-in", asked).status_code == 302
