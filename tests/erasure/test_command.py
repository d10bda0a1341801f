"""`tessera delete`, and the client's method behind it."""

import numpy as np
import pytest

from tessera.cli import connecting
from tessera_site.client import Client, InvalidArgument
from tests.command import tessera
from tests.erasure.support import numbered_shop, scores, stored
from tests.erasure.world import bakeoff


@pytest.fixture(autouse=True)
def local(monkeypatch):
    monkeypatch.delenv("TESSERA_URL", raising=False)
    monkeypatch.setattr(connecting, "start_locally", lambda: None)


def test_it_previews_deletes_and_prints_no_id(api, tmp_path):
    comparator = api.register("comparator", scores("ann-1", "bob-2", "cy-3"))
    preview = tessera("delete customer ann-1 nobody --validate-only")
    assert (preview.code, stored(comparator)) == (0, scores("ann-1", "bob-2", "cy-3"))
    assert "1 row to cut" in preview.out
    assert "Matched nothing: number 2 of the ids given." in preview.out
    assert "ann-1" not in preview.out + preview.err

    (tmp_path / "ids").write_bytes(b"\xef\xbb\xbfann-1\r\n\r\nbob-2\r\n")
    done = tessera(f"delete customer --ids-from {tmp_path / 'ids'} --json")
    assert (done.code, done.json["ids_found"], stored(comparator)) == (0, 2, scores("cy-3"))
    assert done.json == api.get(f"deletions/{done.json['deletion_id']}")


def test_its_remedy_cuts_what_has_no_type(api):
    bakeoff(api, numbered_shop(), path="bakeoffs:check")
    kept = tessera("delete user 00007")
    assert kept.code == 3
    cut = tessera(f"delete user 00007 --json {kept.out.splitlines()[-1]}")
    assert (cut.code, {each["rows_removed"] for each in cut.json["files"]}) == (0, {1})


def test_it_does_not_guess_among_projects(api, connect):
    files = [each.register("comparator", scores("a", "b")) for each in (api, connect("rival"))]
    refused = tessera("delete customer a")
    assert (refused.code, "rival, shop" in refused.err) == (2, True)
    assert tessera("delete customer a --project rival").code == 0
    assert [stored(each) for each in files] == [scores("a", "b"), scores("b")]


@pytest.mark.parametrize(
    "line", ["customer", "a/b 1", "customer 5.8E+17", "customer a --project x"]
)
def test_bad_input_deletes_nobody(api, line):
    assert (tessera(f"delete {line}").code, api.get("deletions")["items"]) == (2, [])


def test_against_a_server_and_from_python(installation):
    with installation.api() as (_, api):
        comparator = api.comparator(scores("ab", "a", "7", "8", "9"))
        server = {"TESSERA_URL": str(api.http.base_url), "TESSERA_API_KEY": api.key}
        ran = installation.run("delete", "customer", "9", **server)
        assert (ran.returncode, "1 row cut" in ran.stdout) == (0, True)
        with Client(*server.values()) as client:
            assert client.delete("customer", "ab")["entity_count"] == 1
            assert client.delete("customer", np.array([6, 7, 8]))["unmatched_positions"] == [1]
            with pytest.raises(InvalidArgument):
                client.delete("customer", [])
        assert api.get(f"comparators/{comparator}")["row_count"] == 1
