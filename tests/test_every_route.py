"""Every route and page, as every kind of caller. A route that is not listed here fails."""

import re

import pytest
from django.db import transaction
from django.test import Client
from django.urls import get_resolver

from tests.everything import one_of_everything
from tests.pages.member import Member
from tests.routes import COLLECTIONS, PAGES

ROLES = ["viewer", "analyst", "admin"]
READ_ONLY = "verifications deletions purges usage promotions batches"
API = {
    ("get", "viewer"): [
        *(name + end for name in f"{COLLECTIONS} {READ_ONLY}".split() for end in ("", "/{id}")),
        *("datasets/{id}/targets", "deliveries/{id}/file", "comparisons/{id}/changes"),
        *("evaluations/{id}/export", "backtests/{id}/export"),
    ],
    ("post", "analyst"): [
        *COLLECTIONS.split(),
        *("uploads/{id}:complete", "uploads/{id}:withdraw", "models/{id}/signals-evaluations"),
        *("evaluations:baseline", "evaluations/{id}:verify", "bakeoffs:check"),
        *("deliveries/{id}:withdraw", "monitors/{id}:add", "batches/{id}:withdraw"),
        *(
            f"{name}:{verb}"
            for name in [
                "records",
                "verifications/{id}",
                *(f"{n}/{{id}}" for n in COLLECTIONS.split()),
            ]
            for verb in ("archive", "unarchive")
        ),
    ],
    ("get", "admin"): ["webhooks", "webhooks/{id}", "notifications", "notifications/{id}"],
    ("post", "admin"): [
        *("webhooks", "webhooks/{id}:test", "webhooks/{id}:remove"),
        *("models/{id}:promote", "purges", "purges/{id}:confirm"),
        *("promotions/{id}:rollback", "promotions/{id}:retire"),
        "entities/{entity_type}/{entity_id}:delete",
        "entities/{entity_type}:batchDelete",
    ],
}
# What someone with no key and no session gets from the rest.
OTHERS = {
    ("get", "", "/"): 302,
    ("get", "admin", "/admin"): 302,
    ("get", "password", "/password"): 302,
    ("get", "sign-in", "/sign-in"): 200,
    ("get", "sign-in/{user_id}/{token}", "/sign-in/1/guess"): 403,
    ("post", "sign-out", "/sign-out"): 302,
    ("get", "healthz", "/healthz"): 503,
    ("get", "livez", "/livez"): 200,
    ("get", "readyz", "/readyz"): 200,
    ("get", "metrics", "/metrics"): 401,
    ("get", "docs", "/docs"): 200,
    ("get", "v1/openapi.json", "/v1/openapi.json"): 200,
    ("get", "v1/schemas/{basis}_report.json", "/v1/schemas/model_eval_report.json"): 200,
    ("put", "v1/uploads/{id}/content", "/v1/uploads/upl_1/content?signature=guess"): 403,
}


def routes(patterns=None, prefix=""):
    for each in get_resolver().url_patterns if patterns is None else patterns:
        spelled = re.sub(r"\(\?P<(\w+)>[^)]*\)", r"{\1}", str(each.pattern)).replace(
            "<scope:scope>", "~"
        )
        route = prefix + re.sub(r"[\^$\\]", "", re.sub(r"<\w+:(\w+)>", r"{\1}", spelled))
        if hasattr(each, "url_patterns"):
            yield from routes(each.url_patterns, route)
        else:
            yield route, each.callback


def test_no_route_is_unknown():
    known = {route for each in PAGES.values() for route in each.split()} | {r for _, r, _ in OTHERS}
    found = {route: getattr(view, "actions", None) for route, view in routes()}
    assert {r for r, actions in found.items() if not (actions or r.startswith("admin/"))} == known
    assert {(m, r) for r, actions in found.items() for m in actions or () if m != "head"} == {
        (method, f"v1/{route}") for (method, _), listed in API.items() for route in listed
    }


@pytest.fixture
def ids(api, shop):
    return one_of_everything(api, shop)


def undone(request, *arguments):
    with transaction.atomic():
        response = request(*arguments)
        transaction.set_rollback(True)
    return response


def names_none_of(ids, response):
    return not any(each in response.text for each in ids.values())


def test_pages_answer_only_to_members_with_the_role(ids):
    members = {role: Member(role, role) for role in ROLES}
    rival, home = Member("rival", project="rival"), members["admin"].home
    for least, listed in PAGES.items():
        for route in listed.split():
            folder = "synced" if route == "uploads/{id}/withdraw" else route.partition("/")[0]
            path = route.replace("~", home) if "~" in route else "/" + route.format(id=ids[folder])
            path += {"export": "?format=json", "columns": f"?like={ids['bakeoffs']}"}.get(
                route.rpartition("/")[2], ""
            )
            allowed = set()
            for method in ("get", "post"):
                assert getattr(Client(), method)(path).url.startswith("/sign-in?next="), route
                assert getattr(rival.client, method)(path).status_code == 404, route
                for role, member in members.items():
                    status = undone(getattr(member.client, method), path).status_code
                    may = ROLES.index(role) >= ROLES.index(least)
                    assert status in ((200, 302, 405) if may else (403,)), (route, role, method)
                    allowed |= {role} if status < 400 else set()
            assert allowed == set(ROLES[ROLES.index(least) :]), route

            if "~" in route:  # The other environment and another project, asking for our records.
                asked = {"like": ids["bakeoffs"], "label": ids["labels"], "model_id": ids["models"]}
                for member, there in [
                    (members["admin"], home.replace("live", "test")),
                    (rival, rival.home),
                ]:
                    response = member.client.get(route.replace("~", there), asked)
                    assert response.status_code == 404 or names_none_of(ids, response), route
                    assert "columns" not in route or response.status_code == 404


def test_a_form_needs_its_token(ids):
    ana, strict = Member("ana"), Client(enforce_csrf_checks=True)
    strict.cookies = ana.client.cookies
    assert strict.post(f"/models/{ids['models']}/promote").status_code == 403


def test_the_api_answers_only_to_its_environments_keys_with_the_role(api, connect, ids):
    keys = {role: connect(role=role) for role in ROLES}
    outsiders = [connect(project="rival"), connect(environment="test")]
    member = Member("ana")
    for (method, least), listed in API.items():
        for route in listed:
            path = route.format(id=ids.get(route.partition("/")[0]), entity_type="t", entity_id="1")
            assert api.http.request(method, f"/v1/{path}").status_code == 401, route
            assert getattr(member.client, method)(f"/v1/{path}").status_code == 401, route
            for role, key in keys.items():
                status = undone(key.request, method, path).status_code
                may = ROLES.index(role) >= ROLES.index(least)
                expected = (
                    (403,) if not may else (200,) if method == "get" else (200, 201, 202, 400)
                )
                assert status in expected, (route, role)
            for outsider in outsiders:
                response = undone(outsider.request, method, path)
                if "{id}" in route:
                    assert response.status_code == 404, route
                else:
                    assert names_none_of(ids, response), route


def test_the_console_answers_only_to_superusers(api):
    callers = [
        Client(),
        Client(headers={"Authorization": f"Bearer {api.key}"}),
        Member("ana").client,
    ]
    paths = [re.sub("{.*?}", "1", f"/{r}") for r, _ in routes() if r.startswith("admin/")]
    for path in set(paths) - {"/admin/logout/"}:
        for caller in callers:
            for response in (caller.get(path), caller.post(path)):
                is_sent_away = response.status_code == 302 and re.match(
                    "/(sign-in|admin/login)", response.url
                )
                assert is_sent_away or response.status_code == 403, path
    assert Member("root", superuser=True).client.get("/admin/").status_code == 200


def test_the_rest_tell_a_stranger_nothing(ids):
    for (method, _, path), status in OTHERS.items():
        response = getattr(Client(), method)(path)
        assert response.status_code == status, path
        assert names_none_of(ids, response)
