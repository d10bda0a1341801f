import pytest

from tessera_core.errors import InvalidArgument
from tessera_flows.suites.policy import read_policy
from tests.suites.support import BETTER, NOT_WORSE, compare, policy, suite

RUN = suite(3, latency_ms=[1, 2, 3], total_tokens=[5, 6, 7], note=["1", "a", "b"])


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"min": 0.9}, "no `min` or `max`"),
        ({"max": None}, "no `min` or `max`"),
        ({"kind": "superiority"}, "takes no `margin`"),
        ({"kind": "equivalence", "direction": "min"}, "Only non_inferiority"),
        ({"kind": "superiority", "margin": None, "direction": "max"}, "Only non_inferiority"),
        ({"kind": "better"}, "`kind` must be one of"),
        ({"kind": None}, "needs a `kind`"),
        ({"margins": 1}, "Unknown key 'margins'"),
        ({"direction": "down"}, "min, max"),
        *(({"margin": x}, "`margin` above 0") for x in (None, 0, -1)),
        *(({"margin": x}, "plain number") for x in ("5%", "0,05", True, "nan", 10**400, [1])),
        ({"margin": 5}, "five points is 0.05"),
        ({"max_missing_fraction": 5}, "from 0 to 1"),
        (
            {"metric": "okay"},
            "Unknown metric `okay`. Both runs have: ok, latency_p50, total_tokens.",
        ),
        ({"metric": "note"}, "The candidate's column `note` could not be read as a metric. Row 2"),
        ({"metric": "roc_auc"}, "needs a `score`"),
        ({"metric": "latency_p100"}, "Unknown metric"),
        *(({"metric": x}, "must give its `direction`") for x in ("latency_p95", "total_tokens")),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_faulty_rule_is_named(change, complaint):
    with pytest.raises(InvalidArgument, match=r"^Rule `not-worse`: ") as caught:
        compare(RUN, RUN, BETTER, NOT_WORSE | change)
    assert complaint in caught.value.message
    assert caught.value.facts == {"rule": "not-worse"}


MERGES = "a0: &a0 {k: 1}\n" + "".join(
    f"a{n + 1}: &a{n + 1} {{<<: [{f'*a{n},' * 9}]}}\n" for n in range(12)
)


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        (policy(), "1 to 100"),
        (policy(BETTER, BETTER), "Another rule has this id"),
        (policy(BETTER, {"kind": "superiority"}), "Rule `number 2`: `id` must be given"),
        (policy(BETTER, version=2), "version: 1"),
        (policy(BETTER, alpha=0.1), "Unknown key 'alpha'"),
        (policy(BETTER, difference_method="exact"), "conditional_exact_paired_difference@1"),
        (policy(BETTER, metrics={"ok": {"range": [5, 1]}}), "Metric `ok`: `range`"),
        ("version: 1\nrules: []\nrules: []", "line 3: the key 'rules' is repeated"),
        ("version: 1\nrules:\n\t- id: a", "line 3"),
        ("!!python/object/apply:os.getcwd []", "not valid YAML"),
        ("a: !!bool maybe", "not YAML text"),
        (MERGES, "Unknown key 'a0'"),
        ("[" * 600, "not YAML text"),
        ("#" * 70_000, "64 KiB"),
        (b"\xff\x00\x01", "not YAML text"),
        ("", "A policy is a mapping"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) and value.isprintable() else "",
)
def test_a_faulty_policy_is_refused(given, complaint):
    with pytest.raises(InvalidArgument) as caught:
        read_policy(given)
    assert complaint in caught.value.message


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_yaml_means_what_it_looks_like(encoding):
    text = (
        "version: 1  # é\r\nrules:\r\n"
        "  - &a {id: no, kind: non_inferiority, metric: ok, margin: 5e-2}\r\n"
        "  - {<<: *a, id: 1.10, margin: 010}\r\n"
    )
    expected = policy(NOT_WORSE | {"id": "no"}, NOT_WORSE | {"id": "1.10", "margin": 10})
    assert read_policy(text.encode(encoding)) == read_policy(expected)
    assert read_policy(read_policy(expected).as_json()) == read_policy(expected)
