import re
from datetime import timedelta

import polars as pl
import pytest
from django.utils import timezone

from foundation.projects.models import Role
from foundation.projects.services import create_user, ensure_project
from foundation.web.sign_in import sign_in_path
from tests.shop import csv

PASSWORD = "correct horse battery"


def member(name, project="shop", superuser=False):
    return create_user(
        name,
        password=PASSWORD,
        project=ensure_project(project, by="tests"),
        role=Role.VIEWER,
        superuser=superuser,
        by="tests",
    )


@pytest.fixture
def browser(db, client):
    client.force_login(member("ana"), backend="django.contrib.auth.backends.ModelBackend")
    return client


def page_of(browser, evaluation):
    response = browser.get(f"/reports/{evaluation['report_id']}")
    assert response.status_code == 200
    return response.text


def test_only_members_of_its_project_see_a_report(api, shop, client):
    report_id = api.evaluate(**shop.prepare(api, shop.scores(1)))["report_id"]
    path = f"/reports/{report_id}"
    assert client.get(path).url == f"/sign-in?next={path}"
    assert client.get("/").url == "/sign-in?next=/"
    for user, allowed in [
        (member("rival", "elsewhere"), False),
        (member("ana"), True),
        (member("root", "elsewhere", superuser=True), True),
    ]:
        client.post("/sign-in", {"username": user.username, "password": PASSWORD})
        assert client.get(path).status_code == (200 if allowed else 404)
        assert (report_id in client.get("/").text) == allowed
    client.post("/sign-out")
    assert client.get(path).status_code == 302


def test_guessing_passwords_is_paused_for_a_while(db, client, time_machine):
    member("ana")

    def sign_in(password):
        return client.post("/sign-in", {"username": "ana", "password": password})

    assert "do not match" in sign_in("wrong").text
    assert [sign_in("wrong").status_code for _ in range(4)] == [200, 200, 200, 429]
    assert "Too many attempts" in sign_in(PASSWORD).text
    time_machine.move_to(timezone.now() + timedelta(minutes=16))
    assert sign_in(PASSWORD).status_code == 302


def test_a_sign_in_link_expires_and_never_leads_off_the_site(db, client, time_machine):
    assert client.get(sign_in_path(member("ana"), then="//example.com")).url == "/"
    link = sign_in_path(member("ben"), then="/")
    time_machine.move_to(timezone.now() + timedelta(minutes=61))
    assert client.get(link).status_code == 403
    assert client.get(f"/sign-in/{10**30}/x").status_code == 403


def test_the_plot_places_an_interval_against_zero_and_the_margin(api, shop, browser):
    body = shop.prepare(api, shop.scores(0.5), model=shop.scores(2), margins={"auc": 0.05})
    evaluation = api.evaluate(**body)
    page = page_of(browser, evaluation)
    assert "Proven better" in page
    assert "new beats old1 on auc by 0.05." in page

    def position(pattern):
        return float(re.search(pattern + r'="([\d.]+)%"', page)[1])

    zero = position('class="zero" x1')
    per_unit = (position('class="margin" x1') - zero) / 0.05
    drawn = [position(mark) for mark in ('class="interval" x1', "cx", r'class="interval" \S+ x2')]
    [criterion] = evaluation["report"]["verdict"]["criteria"]
    low, high = criterion["delta_ci95"]
    assert [(x - zero) / per_unit for x in drawn] == pytest.approx(
        [low, criterion["delta"], high], abs=1e-3
    )


def test_every_state_of_an_evaluation_has_a_page(api, shop, browser):
    late = shop.scores(1).with_columns(scored_at=pl.lit("2026-04-01T00:00:00Z"))
    body = shop.prepare(api, shop.scores(1), late, shop.scores(1).head(100))
    assert "<progress" in page_of(browser, api.create("evaluations:baseline", body))
    bar = page_of(browser, api.evaluate(**body))
    for words in ("The bar to clear", "old2 could not be graded", "Row 100:", "covers only 100"):
        assert words in bar
    failed = api.evaluate(**body, model_id=api.model(csv(shop.scores(1).head(5))))
    assert "model_coverage_gap" in page_of(browser, failed)


def test_an_automatic_evaluation_leads_with_its_gate(api, shop, browser):
    dataset_id = shop.prepare(api, shop.scores(1), trainable=True)["dataset_id"]
    api.model(csv(shop.scores(0.2)), dataset_id=dataset_id)
    page = page_of(browser, api.get("evaluations")["items"][0])
    assert "<h1>G1 failed</h1>" in page
    assert "against the linear check" in page
    assert "G1 failed" in browser.get("/").text


def test_names_stay_text(api, shop, browser):
    markup = '<script>alert("x")</script>'
    label = api.label_of(csv(shop.outcomes()), name=markup)
    protocol = api.protocol(
        [label], [api.comparator(csv(shop.scores(1)), name=markup)], name=markup
    )
    evaluation = api.evaluate(
        protocol_id=protocol,
        dataset_id=api.build([label])["dataset_id"],
        model_id=api.model(csv(shop.scores(9)), name=markup),
    )
    for page in (page_of(browser, evaluation), browser.get("/").text):
        assert "<script" not in page
        assert "&lt;script&gt;" in page
    assert "default-src 'self'" in browser.get("/").headers["Content-Security-Policy"]
