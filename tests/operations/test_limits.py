from datetime import UTC, datetime

import pytest
from django.contrib.auth.models import User
from django.db import OperationalError

from tessera_core.errors import RateLimited
from tessera_site import settings as defaults
from tessera_site.client import http
from tessera_site.operations import limits
from tessera_site.operations.models import RateWindow
from tests.client import Api, refusal

UPLOAD = {"file_name": "a.csv", "format": "csv"}


@pytest.fixture(autouse=True)
def clock(time_machine, monkeypatch):
    monkeypatch.setattr(limits, "_limiter", limits.Limiter())
    time_machine.move_to(datetime(2030, 1, 1, 12, 0, 15, tzinfo=UTC), tick=False)
    return time_machine


def admitted(processes, requests, limit):
    count = 0
    for number in range(requests):
        try:
            processes[number % len(processes)].admit("key", "reads", limit=limit)
            count += 1
        except RateLimited:
            assert count >= limit
    return count


@pytest.mark.parametrize(("limit", "most"), [(7, 7), (199, 199), (5_000, 5_000 + 4 * 50)])
def test_several_processes_share_one_limit(db, limit, most):
    assert limit <= admitted([limits.Limiter() for _ in range(4)], 3 * limit, limit) <= most


def test_a_key_spends_only_its_own_allowance_and_only_for_a_minute(connect, settings, clock):
    settings.TESSERA_READS_PER_MINUTE = settings.TESSERA_WRITES_PER_MINUTE = 2
    api, colleague = connect(), connect()
    forger = Api(api.http, f"{api.key.partition('.')[0]}.guess")
    assert [forger.request("GET", "usage").status_code for _ in range(3)] == [401] * 3
    assert [api.post("uploads", UPLOAD).status_code for _ in range(2)] == [201, 201]

    refused = api.post("uploads", UPLOAD)
    assert refusal(refused) == (429, "resource_exhausted", "rate_limited")
    assert refused.headers["Retry-After"] == "45"
    assert len(api.get("uploads")["items"]) == 2
    assert colleague.post("uploads", UPLOAD).status_code == 201

    clock.shift(45)
    assert api.post("uploads", UPLOAD).status_code == 201
    clock.shift(120)
    api.get("usage")
    assert RateWindow.objects.count() == 1


def test_wrong_keys_are_limited_and_a_good_key_at_the_same_address_is_not(api, settings, clock):
    settings.TESSERA_WRONG_KEYS_PER_MINUTE, settings.TESSERA_METRICS_TOKEN = 3, "right"
    url = api.create("uploads", UPLOAD)["upload_url"]
    mistakes = [
        lambda: Api(api.http, f"{api.key.partition('.')[0]}.old").request("GET", "usage"),
        lambda: api.http.put(f"{url}x", content=b"a"),
        lambda: api.http.get("/metrics", headers={"Authorization": "Bearer wrong"}),
    ]
    assert [mistake().status_code for mistake in mistakes] == [401, 403, 401]
    for mistake in mistakes:
        refused = mistake()
        assert refusal(refused) == (429, "resource_exhausted", "too_many_wrong_keys")
        assert refused.headers["Retry-After"] == "45"
    assert api.request("GET", "usage").status_code == 200
    assert api.http.put(url, content=b"a").status_code == 200
    assert api.http.get("/metrics", headers={"Authorization": "Bearer right"}).status_code == 200
    clock.shift(45)
    assert mistakes[0]().status_code == 401


def test_wrong_keys_count_by_address_and_in_ipv6_by_network(db, client, settings):
    settings.TESSERA_WRONG_KEYS_PER_MINUTE = 1
    expected = {
        "2001:db8::1": 401,
        "2001:db8::2": 429,
        "2001:db8:0:1::1": 401,
        "192.0.2.1": 401,
        "::ffff:192.0.2.1": 429,
        "::ffff:192.0.2.2": 401,
    }
    found = {each: client.get("/v1/usage", REMOTE_ADDR=each).status_code for each in expected}
    assert found == expected


def test_pages_count_by_user_and_sign_ins_by_address(db, client, settings):
    settings.TESSERA_READS_PER_MINUTE = settings.TESSERA_SIGN_INS_PER_MINUTE = 2

    def guess(name, address):
        return client.post("/sign-in", {"username": name, "password": "x"}, REMOTE_ADDR=address)

    assert [guess(name, "127.0.0.2").status_code for name in "abc"] == [200, 200, 429]
    assert guess("c", "127.0.0.3").status_code == 200
    client.force_login(User.objects.create_user("ada"), "django.contrib.auth.backends.ModelBackend")
    assert [client.get("/").status_code == 429 for _ in range(3)] == [False, False, True]
    assert client.get("/livez").status_code == 200


def test_reading_goes_on_when_the_count_cannot_be_written(db, monkeypatch):
    def fail(*_):
        raise OperationalError

    monkeypatch.setattr(limits, "_add", fail)
    assert admitted([limits.Limiter()], 5, 1) == 5


def test_twenty_of_our_clients_can_poll_with_one_key():
    assert 20 * 60 / http._FIRST_PAUSE <= defaults.TESSERA_READS_PER_MINUTE
