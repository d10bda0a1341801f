import re

import polars as pl
import pytest
from django.urls import reverse

from evaluations.backtests.contents import contents_of
from evaluations.backtests.models import Backtest
from tessera_core.projects.models import Environment, Role
from tessera_core.projects.services import create_user, ensure_project
from tests.backtests.support import MONTHS, backtest, succeeded
from tests.conftest import run_jobs
from tests.shop import Shop, csv

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def shop():
    return Shop(times=MONTHS)


@pytest.fixture
def sign_in(client, api, settings):
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]

    def sign_in(role=Role.ANALYST, project="shop"):
        user = create_user(
            f"{project}-{role}",
            password="a long phrase",
            project=ensure_project(project, by="tests"),
            role=role,
            superuser=False,
            by="tests",
        )
        client.force_login(user, "django.contrib.auth.backends.ModelBackend")

    sign_in()
    return sign_in


def page(client, name, *arguments):
    response = client.get(reverse(name, args=arguments))
    assert response.status_code == 200
    return response.text


def test_from_the_form_to_the_plot(client, sign_in, api, shop):
    rule = {"id": "holds", "kind": "non_inferiority", "metric": "auc", "margin": 0.01}
    body = shop.prepare(api, model=shop.scores(2), comparator_slots=["vendor"], rules=[rule])
    scope = Environment.objects.get(name="live")
    assert "None yet" in page(client, "backtests", scope)
    form = client.post(reverse("backtests-new", args=[scope]), {"id": body["protocol_id"]}).url
    values = body | {"slots.0": api.comparator(csv(shop.scores(1)), name=MARKUP)}

    refused = client.post(form, values | {"origins": "1/2/2026"})
    assert ("2026-01-02 or 2026-02-01" in refused.text, Backtest.objects.count()) == (True, 0)
    address = client.post(form, values | {"origins": "2026-03-01\r\n2026-01-01 01:00+01:00"}).url
    assert "Grading each period" in client.get(address).text
    run_jobs()

    shown = client.get(address).text
    assert re.findall(r'<th scope="row"><time .*?>(.*?)<', shown) == ["2026-01-01", "2026-03-01"]
    assert all(each in shown for each in ("Proven no worse", "Mean of 2 periods", "Margin -0.01"))
    assert (MARKUP in shown, "&lt;img" in shown, "<polygon" in shown) == (False, True, True)
    assert "Proven no worse" in page(client, "backtests", scope)
    exported = b"".join(client.get(f"{address}/export?format=html")).decode()
    assert ("Mean of 2 periods" in exported, MARKUP in exported) == (True, False)


def test_a_baseline_and_a_criterion_with_no_value_have_pages(client, sign_in, api, shop):
    body = shop.prepare(api, shop.scores(1), reference_checks=["linear"])
    shown = page(client, "bkt", succeeded(api, body)["backtest_id"])
    assert all(each in shown for each in ("The bar to clear", "No value", "<polygon"))


def test_a_period_that_is_not_judged_is_not_on_the_plot(api, shop):
    old = shop.scores(1).filter((pl.col("scored_at") != MONTHS[0]) | (pl.int_range(1200) < 300))
    done = succeeded(api, shop.prepare(api, old, model=shop.scores(2)))
    [card] = contents_of(Backtest.objects.get())["cards"]
    assert "delta" in done["periods"][0]["criteria"][0]
    assert [text for _, text in card.chart["x_ticks"]] == ["2026-02-01", "2026-03-01"]


def test_only_an_analyst_of_its_project_relaunches_a_failed_one(client, sign_in, api, shop):
    body = shop.prepare(api, shop.scores(1))
    failed = backtest(api, body, origins=["2030-01-01T00:00:00Z"])["backtest_id"]
    assert "has no test target" in page(client, "bkt", failed)
    relaunch = reverse("bkt-relaunch", args=[failed])
    assert (client.post(relaunch).status_code, Backtest.objects.get().status) == (302, "running")
    sign_in(Role.VIEWER)
    assert client.post(relaunch).status_code == 403
    sign_in(project="rival")
    addresses = [reverse(name, args=[failed]) for name in ("bkt", "bkt-export")]
    assert [client.get(each).status_code for each in addresses] == [404, 404]
