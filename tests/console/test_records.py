"""What holds for the admin of every model, present or future."""

import re
from html import unescape

import pytest
from django.apps import apps
from django.contrib import admin
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from evaluations.models import Evaluation
from tessera_core.console import RecordAdmin
from tessera_core.console.values import page_url
from tessera_core.entities.models import Deletion, Tombstone
from tessera_core.projects.models import ApiKey, Project, Role
from tessera_core.projects.services import create_user
from tests.erasure.world import PLANTED, plant
from tests.shop import csv

# Libraries' tables that Tessera never fills, or whose very key is a secret.
WITHOUT_ADMIN = {
    *("admin.LogEntry", "auth.Group", "auth.Permission", "contenttypes.ContentType"),
    *("sessions.Session", "rest_framework_api_key.APIKey", "axes.AccessAttemptExpiration"),
}
MARKUP = "<img src=x onerror=alert(1)>"


def admins():
    reverse("admin:index")  # Loading the addresses loads the admins.
    return admin.site._registry


def page(console, url):
    response = console.get(url)
    assert response.status_code == 200, url
    return response.text


def links(html):
    content = html.partition("<main")[2]
    return {unescape(url) for url in re.findall(r'<a [^>]*href="(/admin/[^"]*)"', content)}


def first_page_of(model):
    record = model._default_manager.first()
    return record and page_url(model, "change", getattr(record, admins()[model].address_field))


def test_every_model_has_an_admin_that_cannot_save_or_delete(rf):
    assert {m._meta.label for m in apps.get_models() if m not in admins()} == WITHOUT_ADMIN
    for model, owner in admins().items():
        assert isinstance(owner, RecordAdmin), model
        assert {url.name.rpartition("_")[2] for url in owner.urls} == {
            *("changelist", "change", "action")
        }
        assert "delete_selected" not in owner.get_actions(rf.get("/"))


def test_every_page_opens_links_to_records_and_shows_no_secret(console, api, shop):
    world = plant(api)
    api.comparator(csv(shop.scores(1)), name=MARKUP)
    api.create("entities/customer:batchDelete", {"entity_ids": [PLANTED]})  # Left running.
    project = Project.objects.get()
    ada = create_user(
        "ada", password="a long phrase", project=project, role=Role.VIEWER, superuser=False, by="t"
    )
    pages = {"/admin/": page(console, "/admin/")}
    for model in admins():
        the_list = page_url(model, "changelist")
        for url in filter(None, [the_list, f"{the_list}?q=x&o=1", first_page_of(model)]):
            pages[url] = page(console, url)
    report = page_url(Evaluation, "change", world.report_id)
    pages[report] = page(console, report)
    assert all(record_id in "".join(links(pages[report])) for record_id in world.body.values())
    # One link of each kind is enough.
    kinds = {re.sub(r"_\w{26}|\d+", "", url): url for each in pages.values() for url in links(each)}
    pages |= {url: page(console, url) for url in kinds.values() if url not in pages}

    everything = "".join([*pages, *pages.values()])
    secrets = [
        ApiKey.objects.get().hashed_key[-40:],
        ada.password[-20:],
        Deletion.objects.get().encrypted_ids[:40],
        Tombstone.objects.get().digest,
        Session.objects.get().session_key,
        "Kestrel",
        MARKUP,
    ]
    assert [secret for secret in secrets if secret in everything] == []
    assert "&lt;img src=x" in everything
    assert not re.search(r"<style|\sstyle=|<script(?![^>]* src=)", everything)


def test_lists_take_the_same_queries_however_long_and_load_no_report(console, api, connect):
    def queries():
        found = {}
        for model in admins():
            if model._default_manager.exists():
                with CaptureQueriesContext(connection) as captured:
                    page(console, page_url(model, "changelist"))
                assert "report_json" not in str(captured.captured_queries)
                found[model] = len(captured)
        return found

    plant(api)
    before = queries()
    plant(connect("rival"))
    assert queries() == before
    assert max(before.values()) <= 9


def test_search_and_filters_narrow_a_list(console, connect, shop):
    ours = connect().comparator(csv(shop.scores(1)), name="today")
    theirs = connect("rival", "test").comparator(csv(shop.scores(1)), name="legacy")
    rival = Project.objects.get(name="rival").id
    for query in ("q=LEGA", f"q={theirs}", f"in_project={rival}", "environment__name__exact=test"):
        html = page(console, f"/admin/comparators/comparator/?{query}")
        assert (theirs in html, ours in html) == (True, False), query


@pytest.mark.parametrize(
    "url",
    [
        "projects/apikey/?hashed_key__startswith=s",
        "projects/apikey/?id__contains=s",
        "projects/apikey/?pk__contains=s",
        "auth/user/?password__startswith=m",
        "entities/deletion/?encrypted_ids__startswith=g",
    ],
)
def test_a_hidden_field_cannot_be_filtered_on(console, url):
    assert console.get(f"/admin/{url}").status_code == 400


@pytest.mark.parametrize(
    "url",
    [
        *("auth/user/x/change/", "auth/user/99/change/", "projects/project/%00/change/"),
        f"auth/user/{10**30}/change/",
        *("auth/user/add/", "auth/user/1/delete/", "auth/user/do/nothing/", "password_change/"),
    ],
)
def test_what_is_not_there_is_not_found(console, url):
    assert console.get(f"/admin/{url}").status_code == 404


def test_only_superusers_get_in_and_only_by_the_sites_sign_in(console):
    urls = ["/admin/", "/admin/auth/user/", "/admin/entities/deletion/do/delete/", "/admin/x"]
    User.objects.update(is_superuser=False, is_staff=True)
    assert {console.get(url, follow=True).status_code for url in urls} == {403}
    User.objects.update(is_superuser=True)
    console.logout()
    for url in urls:
        assert console.get(url, follow=True).redirect_chain[-1][0] == f"/sign-in?next={url}"

    User.objects.create_superuser("ada", password="a long phrase")
    credentials = {"username": "ada", "password": "a long phrase"}
    assert console.post("/admin/login/", credentials).url == "/sign-in?next=/admin/"
    assert console.get("/admin/").status_code == 302
    assert console.post("/sign-in", credentials | {"next": "/admin/"}).url == "/admin/"
    assert console.get("/admin/").status_code == 200
