"""What holds on every route: keys, roles, scopes, errors, paging and idempotency."""

import random
import re
from copy import deepcopy
from datetime import timedelta

import jsonschema
import pytest
from django.apps import apps
from django.utils import timezone

from tessera_core.projects.models import ApiKey, AuditEntry
from tessera_site.api import router
from tests.client import EVERYONE, SCORE_MAPPING, invalid, label_body, protocol_body, refusal
from tests.shop import MARCH, csv
from tests.suites.support import NOT_WORSE, compared, register, request, suite

COLLECTIONS = [prefix for prefix, view, _ in router.registry if hasattr(view, "list")]
ARCHIVABLE = [p for p, view, _ in router.registry if p in COLLECTIONS and hasattr(view, "archive")]
FOR_ADMINS = {"webhooks", "notifications"}
UPLOAD = {"file_name": "a.csv", "format": "csv"}


def id_field(collection):
    irregular = {"evaluations": "report_id", "deliveries": "delivery_id", "usage": "usage_id"}
    irregular["batches"] = "batch_id"
    return irregular.get(collection, f"{collection[:-1].replace('-', '_')}_id")


def downloads(api):
    dataset, delivery = (api.get(kind)["items"][-1] for kind in ("datasets", "deliveries"))
    return [
        f"datasets/{dataset['dataset_id']}/targets",
        f"deliveries/{delivery['delivery_id']}/file",
        f"comparisons/{api.get('comparisons')['items'][-1]['comparison_id']}/changes",
    ]


def row_counts():
    return {model: model.objects.count() for model in apps.get_models()}


@pytest.fixture
def requests(api, shop):
    """A good request for every POST route, each using the ids of a finished evaluation."""
    body = shop.prepare(api, shop.scores(1), model=shop.scores(5), trainable=True)
    promotion = {"report_id": api.evaluate(**body)["report_id"]}
    model = f"models/{body['model_id']}"
    assert api.post(f"{model}:promote").status_code == 200
    delivery = {"model_id": body["model_id"], "protocol_id": body["protocol_id"], "as_of": MARCH}
    sent, unsent = (f"deliveries/{api.create('deliveries', delivery)['delivery_id']}" for _ in "ab")
    api.wait(sent)
    monitor = f"monitors/{api.create('monitors', promotion)['monitor_id']}"
    newer = {"model": {"upload_id": api.upload(csv(shop.scores(4)))}}
    [batch_id] = api.create(f"{monitor}:add", newer)["batch_ids"]
    reigns = []
    for seed in (1, 2):  # Each is the champion of a label of its own.
        other = shop.prepare(api, shop.scores(1), model=shop.scores(5)) | {"seed": seed}
        api.post(f"models/{api.evaluate(**other)['model_id']}:promote")
        reigns.append(f"promotions/{api.get('promotions')['items'][0]['promotion_id']}")
    protocol = api.get(f"protocols/{body['protocol_id']}")
    labels, source_id = protocol["labels"], api.get("sources")["items"][-1]["source_id"]
    upload_id = api.upload(csv(shop.scores(1)))
    scores = {
        "name": "n",
        "upload_id": upload_id,
        "column_mapping": SCORE_MAPPING,
        "options": {"timezone": "UTC", "as_of_until": MARCH, "score_map": {"high": 1}},
    }
    policy = {"bands": [{"band": "a", "min_score": 0.5}], "list_size": 5}
    window = {"max_events_per_entity": 5, "time_range": {"end": MARCH}}
    dataset = {"entity_type": "customer", "labels": labels, "window": window}
    source = {"name": "s", "entity_type": "customer", "kind": "table"}
    mapping = {"entity_id": "customer_id", "as_of": "scored_at", "scores": {labels[0]: "score"}}
    events = {"entity_id": "a", "occurred_at": "b", "event_type": "c", "values": ["d"]}
    where = [{"column": "d", "comparison": "in", "value": [1]}]
    events = source | {"kind": "events", "column_mapping": events, "options": {"where": where}}
    derived = {
        "kind": "event_window",
        "source_id": api.create("sources", events)["source_id"],
        "event_types": ["order"],
        "horizon_days": 30,
        "aggregate": "sum",
        "value_column": "d",
        "classes": [{"class": "a", "min": 0}, {"class": "b", "min": 1}],
        "anchors": {"every_days": 30, "from": MARCH},
    }
    bakeoff = {
        "labels": {"upload_id": api.upload(csv(shop.outcomes())), "options": {"task": "binary"}},
        "comparators": [{"upload_id": api.upload(csv(shop.scores(1))), "name": "old"}],
        "metrics": ["auc"],
    }
    api.create("bakeoffs", bakeoff)
    api.create("entities/device/1:delete")
    api.create(f"evaluations/{promotion['report_id']}:verify")
    spare = api.add_file(source_id, csv(shop.outcomes(hint=shop.outcome).head(0)) + b"z,,,\n")
    runs = register(api, suite(9)), register(api, suite(9, 2))
    compared(api, request(*runs, NOT_WORSE))
    rule = NOT_WORSE | {"direction": "min", "max_missing_fraction": 0.1}
    api.create("backtests", body | {"origins": [MARCH]})
    purge = {"record_ids": [source_id], "with_inputs": True, "validate_only": True}
    preview = api.create("purges", purge)["purge_id"]
    mailbox = {"address": "team@example.com", "kind": "email", "events": ["monitor"], "name": "n"}
    tested, removed = (f"webhooks/{api.create('webhooks', mailbox)['webhook_id']}" for _ in "ab")
    api.create(f"{tested}:test")
    safely = {"control": 0.1, "accept": ["constant"], "exclude": {"upload_id": upload_id}}
    batches = {
        "model": {"upload_id": upload_id, "options": {"timezone": "UTC"}},
        "comparators": [{"upload_id": upload_id, "column_mapping": {"score": "score"}}],
        "challengers": [{"upload_id": upload_id, "name": "v2"}],
        "labels": {"upload_id": api.upload(csv(shop.outcomes()))},
        "as_of": MARCH,
    }
    oldest = [f"{each}/{api.get(each)['items'][-1][id_field(each)]}" for each in ARCHIVABLE]
    verbs = ("archive", "unarchive")
    return [
        *((f"{path}:{verb}", {}) for path in oldest for verb in verbs),
        *((f"records:{verb}", {"record_ids": [source_id], "with_inputs": True}) for verb in verbs),
        *(("webhooks", mailbox), (f"{tested}:test", {}), (f"{removed}:remove", {})),
        ("purges", purge),
        (f"purges/{preview}:confirm", {}),
        ("case-runs", {"upload_id": api.upload(csv(suite(5))), "name": "n", "entity_type": "task"}),
        (
            "comparisons",
            request(*runs, rule, metrics={"ok": {"range": [0, 2], "better": "higher"}}),
        ),
        ("backtests", body | {"origins": [MARCH], "seed": 1}),
        (f"uploads/{spare['upload_id']}:withdraw", {}),
        ("sources", events),
        (f"evaluations/{promotion['report_id']}:verify", {}),
        ("bakeoffs", bakeoff),
        ("bakeoffs:check", bakeoff | {"test_ids": {"upload_id": upload_id}}),
        ("labels", label_body(source_id) | {"task": "multiclass", "source": derived}),
        (f"{model}/signals-evaluations", {"dataset_id": body["dataset_id"]}),
        (f"{model}:promote", promotion),
        *((f"{reigns[0]}:rollback", {}), (f"{reigns[1]}:retire", {})),
        ("deliveries", delivery | {"upload_id": upload_id, "label": labels[0]} | safely),
        *((f"{unsent}:withdraw", {}), (f"batches/{batch_id}:withdraw", {})),
        ("monitors", promotion | {"name": "n", "every": "week", "looks": 3, "grace_hours": 1}),
        (f"{monitor}:add", batches),
        ("uploads", UPLOAD | {"source_id": source_id}),
        (f"uploads/{api.upload(csv(shop.outcomes()))}:complete", {"source_id": source_id}),
        ("sources", source | {"column_mapping": {"entity_id": "id"}}),
        ("labels", label_body(source_id) | {"positive_value": 1, "maturation_days": 1}),
        ("comparators", scores),
        ("models", scores | {"dataset_id": body["dataset_id"], "column_mapping": mapping}),
        (
            "protocols",
            protocol_body(labels, protocol["comparator_ids"])
            | {"margins": {"auc": 0.1}, "banding_policy": policy, "min_coverage": 0.5},
        ),
        ("datasets", dataset | {"split": EVERYONE | {"seed": 1}}),
        ("datasets", dataset | {"split": {"method": "temporal", "test_from": MARCH}}),
        (
            "datasets",
            dataset
            | {"split": {"method": "listed", "upload_id": upload_id, "entity_id_column": "a"}},
        ),
        ("evaluations", body | {"seed": 1, "comparator_ids": protocol["comparator_ids"]}),
        ("evaluations:baseline", {key: body[key] for key in ("dataset_id", "protocol_id")}),
        ("entities/device/2:delete", {}),
        ("entities/device:batchDelete", {"entity_ids": ["3", 4]}),
    ]


def test_requests_and_answers_follow_the_openapi_schema(api, requests):
    openapi = api.get("openapi.json")

    def check(value, content):
        schema = content["content"]["application/json"]["schema"]
        jsonschema.Draft202012Validator(schema | {"components": openapi["components"]}).validate(
            value
        )

    posted = set()
    for path, body in requests:
        route = "/v1/" + re.sub(r"[a-z]+_\w{26}", "{id}", path)
        route = route.replace("device", "{entity_type}").replace("/2:", "/{entity_id}:")
        operation = openapi["paths"][route]["post"]
        response = api.post(path, body)
        if body:
            check(body, operation["requestBody"])
        check(response.json(), operation["responses"][str(response.status_code)])
        check(api.post(path, {"nonsense": 1}).json(), operation["responses"]["4XX"])
        posted.add(route)
    assert posted == {route for route, methods in openapi["paths"].items() if "post" in methods}

    api.run_jobs()
    for collection in COLLECTIONS:
        page = api.get(collection)
        check(page, openapi["paths"][f"/v1/{collection}"]["get"]["responses"]["200"])
        for item in page["items"]:
            detail = api.get(f"{collection}/{item[id_field(collection)]}")
            check(detail, openapi["paths"][f"/v1/{collection}/{{id}}"]["get"]["responses"]["200"])


@pytest.mark.parametrize("outsider", [{"project": "rival"}, {"environment": "test"}])
def test_another_scope_sees_nothing_and_can_use_nothing(api, connect, requests, outsider):
    other = connect(**outsider)
    for collection in COLLECTIONS:
        theirs = api.get(collection)["items"][0][id_field(collection)]
        assert other.get(collection) == {"items": [], "next_page_token": None}
        assert refusal(other.request("GET", f"{collection}/{theirs}"))[:2] == (404, "not_found")
        response = other.request("GET", f"{collection}?page_token={theirs}")
        assert refusal(response) == invalid("invalid_page_token")
    for path in downloads(api):
        assert api.request("GET", path).status_code == 200
        assert refusal(other.request("GET", path))[:2] == (404, "not_found")
    before = row_counts()
    for path, body in requests:
        names_no_record = path in ("sources", "webhooks") or path.startswith("entities")
        assert names_no_record or refusal(other.post(path, body))[:2] == (404, "not_found")
    assert row_counts() == before


def test_one_foreign_id_among_a_callers_own_is_not_found(connect, requests, shop):
    other = connect(project="rival")
    own = shop.prepare(other, shop.scores(1), model=shop.scores(2))
    protocol = other.get(f"protocols/{own['protocol_id']}")
    theirs = dict(requests)
    scores = {"name": "n", "upload_id": other.upload(b"x"), "column_mapping": SCORE_MAPPING}
    mixed = [
        *(("evaluations", own | {key: theirs["evaluations"][key]}) for key in own),
        ("protocols", theirs["protocols"] | {"labels": protocol["labels"]}),
        ("datasets", theirs["datasets"] | {"labels": protocol["labels"]}),
        ("models", scores | {"dataset_id": theirs["models"]["dataset_id"]}),
        ("models", scores | {"column_mapping": theirs["models"]["column_mapping"]}),
        (f"uploads/{scores['upload_id']}:complete", {"source_id": theirs["uploads"]["source_id"]}),
    ]
    for path, body in mixed:
        assert refusal(other.post(path, body))[:2] == (404, "not_found"), (path, body)


def test_a_viewer_reads_and_an_analyst_creates(connect, requests):
    viewer, analyst = connect(role="viewer"), connect(role="analyst")
    assert all(viewer.get(collection)["items"] for collection in {*COLLECTIONS} - FOR_ADMINS)
    for path, body in requests:
        assert refusal(viewer.post(path, body)) == (403, "permission_denied", "role_required")
        logged = AuditEntry.objects.filter(actor=f"key:{analyst.key[:8]}").count
        before = logged()
        response = analyst.post(path, body)
        assert (
            response.is_success
            == (logged() > before)
            == (not re.search(":promote|elete$|^purges|^webhooks|^promotions", path))
        )


def test_no_route_answers_without_a_good_key(api, requests):
    wrong = [f"Bearer {api.key}x", f"Bearer {api.key[:8]}", "Bearer \0", "Bearer", api.key, ""]
    routes = [*(("GET", path) for path in COLLECTIONS), *(("POST", path) for path, _ in requests)]
    for method, path in [*routes, *(("GET", path) for path in downloads(api))]:
        for header in wrong:
            response = api.request(method, path, headers={"Authorization": header})
            assert refusal(response)[:2] == (401, "unauthenticated")
    ApiKey.objects.update(revoked=True)
    assert refusal(api.request("GET", "uploads")) == (401, "unauthenticated", "api_key_invalid")


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*path, key))


@pytest.mark.slow
def test_no_value_in_any_field_causes_a_500_and_a_refusal_changes_nothing(api, requests):
    odd = [None, True, -1, 0.5, 1e308, 10**30, "", " ", "\0", "é" * 300, "x", [], [[]], [None]]
    odd += [{}, {"\0": 1}, {"a": {"b": []}}, "9999-12-31T23:59:59-23:59", "0001-01-01T00:00:00Z"]
    choose = random.Random(0)
    for path, body in requests:
        for *parents, last in filter(None, places(body)):
            before = row_counts()
            for value in choose.sample(odd, 8):
                changed = holder = deepcopy(body)
                for key in parents:
                    holder = holder[key]
                holder[last] = value
                response = api.post(path, changed)
                if response.is_success:
                    before = row_counts()
                else:
                    assert refusal(response)[0] in (400, 404), (path, changed, response.text)
            assert row_counts() == before
    api.run_jobs()
    for collection in COLLECTIONS:
        items = api.get(f"{collection}?page_size=200")["items"]
        assert "internal_error" not in [item.get("reason") for item in items]


@pytest.mark.parametrize(
    "body",
    [
        b"{",
        b"[]",
        b"null",
        b'{"a": NaN}',
        b'{"a": 1e999}',
        b'{"a": "\\ud800"}',
        b'{"a": "\xff"}',
        b'{"a":' + b"[" * 100_000,
    ],
    ids=lambda body: repr(body[:16]),
)
def test_what_is_not_a_json_object_is_refused(api, body):
    headers = {"Content-Type": "application/json"}
    assert refusal(api.request("POST", "uploads", headers, content=body)) == invalid("invalid_json")


def test_other_faults_of_a_request_are_in_the_envelope(api):
    def refused(method, path, **options):
        status, _, reason = refusal(api.request(method, path, **options))
        return status, reason

    assert refused("POST", "uploads", json={"file_name": "x" * 2**20}) == (413, "body_too_large")
    assert refused("POST", "uploads", data=UPLOAD) == (415, "unsupported_media_type")
    assert refused("POST", "uploads") == (400, "missing_field")
    assert refused("GET", "uploads/") == refused("GET", "uploads/a%00") == (404, "unknown_route")
    assert refused("GET", "evaluations?protocol=x") == (400, "unknown_field")
    assert refused("POST", "uploads?format=csv", json=UPLOAD) == (400, "unknown_field")
    assert refused("GET", "evaluations?protocol_id=%00") == (400, "invalid_value")
    assert refused("GET", "uploads", headers={"Host": "elsewhere"}) == (400, "host_not_allowed")


def test_an_error_names_the_field_however_deep(api):
    bands = [{"band": "a", "min_score": 1}, {"band": "b", "min_score": "low"}]
    body = protocol_body(["lbl"], []) | {"banding_policy": {"bands": bands}}
    [detail] = api.post("protocols", body).json()["error"]["details"]
    assert detail["field"] == "banding_policy.bands[1].min_score"


def test_pages_run_newest_first_and_lose_nothing_to_ties_or_new_rows(api, time_machine):
    time_machine.move_to(timezone.now(), tick=False)
    made = [api.create("uploads", UPLOAD)["upload_id"] for _ in range(5)]
    seen, token = [], ""
    while token is not None:
        page = api.get(f"uploads?page_size=2&page_token={token}")
        seen += [item["upload_id"] for item in page["items"]]
        token = page["next_page_token"]
        time_machine.shift(timedelta(seconds=1))
        api.create("uploads", UPLOAD)
    assert seen == sorted(made, reverse=True)


def test_a_key_makes_every_post_happen_once(api, requests):
    for number, (path, body) in enumerate(requests):
        headers = {"Idempotency-Key": f"key-{number}"}
        first = api.post(path, body, headers=headers)
        before = row_counts()
        again = api.post(path, dict(reversed(body.items())), headers=headers)
        assert (again.status_code, again.json()) == (first.status_code, first.json())
        assert again.headers["Idempotent-Replayed"] == "true"
        assert row_counts() == before


def test_a_key_belongs_to_one_request_in_one_environment_for_a_day(api, connect, time_machine):
    def post(client, **fields):
        return client.post("uploads", UPLOAD | fields, headers={"Idempotency-Key": "k"})

    assert post(api, source_id="src_none").status_code == 404
    first = post(api).json()["upload_id"]
    assert refusal(post(api, format="parquet")) == invalid("idempotency_key_reused")
    assert post(connect(environment="test")).json()["upload_id"] != first
    time_machine.move_to(timezone.now() + timedelta(hours=25))
    assert post(api).json()["upload_id"] != first
