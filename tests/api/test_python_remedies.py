"""The Python client's errors say how to get past them, in Python that can be pasted."""

from dataclasses import asdict, replace

import httpx
import polars as pl
import pytest

from tessera_core.remedies import Remedy
from tessera_flows.suites.policy import spell_change
from tessera_site.client import File, InvalidArgument, JobFailed
from tests.api.support import failure
from tests.orders import day, orders
from tests.suites.support import BETTER, policy, suite


@pytest.fixture
def client(python):
    return python


def choices(error):
    """The code under each remedy."""
    return [line.strip() for line in str(error).splitlines() if line.startswith(" " * 10)]


def pasted(code, table):
    """As keyword arguments, or as a file of that table."""
    names = {"File": lambda _, **parts: replace(File(table), **parts)}
    return eval(code if code.startswith("File") else f"dict({code}\n)", names)


def test_a_files_options(client):
    events = orders(1, customers=400, rows=4000).drop("kind")
    request = {
        "window": {"horizon_days": 10, "anchors": {"at": [day(40)]}},
        "reference_checks": ["recency"],
    }
    failed = failure(client.bakeoff, events=events, **request)
    assert {each.need for each in failed.remedies} == {"rows"}
    assert str(failed).startswith(f"{failed.message}\nRemedy: {failed.remedies[0].words}")
    assert len(choices(failed)) == len(failed.remedies) > 1
    for code in choices(failed):
        assert client.bakeoff(events=pasted(code, events), **request).overall == "bar_only"


def test_a_bakeoffs_argument(client, shop):
    model = shop.scores(3).head(300)
    files = {"labels": shop.outcomes(), "model": model, "against": shop.scores(0.5)}
    [code] = [each for each in choices(failure(client.bakeoff, **files)) if "test_ids" in each]
    assert client.bakeoff(**files, **pasted(code, model)).overall == "pass"


def test_a_comparisons_arguments(client):
    runs = {"candidate": suite(30), "baseline": suite(30, wrong=20), "policy": policy(BETTER)}
    renamed = runs | {side: runs[side].rename({"case_id": "row_key"}) for side in list(runs)[:2]}
    [code] = choices(failure(client.compare, **renamed))
    assert client.compare(**renamed, **pasted(code.replace("COLUMN", "row_key"), None))

    runs["candidate"] = pl.concat(suite(30).with_columns(rater=pl.lit(each)) for each in "ab")
    failed = failure(client.compare, **runs)
    assert ", for example:" in str(failed)
    where = pasted(choices(failed)[0], None)
    where["candidate_where"][0]["value"] = "a"
    assert client.compare(**runs, **where)


def test_a_refusal_has_them_too(client):
    remedies = [
        Remedy("a", "Use the other", {"as_of": "day", "as_of_value": None}, file="old"),
        Remedy("a", "Grade them", {"labels": ["won"]}, file="labels"),
        Remedy("b", "Say so", {"policy": {"metrics": {"cost": {"better": "lower"}}}}),
    ]
    details = [{"reason": "unclear", "remedies": list(map(asdict, remedies))}]
    error = {"code": "invalid_argument", "message": "Unclear.", "details": details}
    answer = httpx.MockTransport(lambda _: httpx.Response(400, json={"error": error}))
    client._http = httpx.Client(transport=answer)
    with pytest.raises(InvalidArgument) as caught:
        client.get("usage")
    assert (caught.value.remedies, caught.value.message) == (remedies, "Unclear.")
    assert choices(caught.value) == [
        "# for old, leave out 'as_of_value'",
        "File(..., columns={'as_of': 'day'})  # for old",
        "label=['won']",
        f"# in the policy, {spell_change(remedies[2].settings['policy'])}",
    ]


def test_a_failure_without_any_is_its_message():
    failed = JobFailed({"reason": "timeout", "message": "Too long."})
    assert (str(failed), failed.remedies) == ("Too long.", [])
