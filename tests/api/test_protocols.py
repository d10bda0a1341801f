import hashlib
import json

import pytest

from protocols.models import Protocol
from tests.client import invalid, protocol_body, refusal
from tests.shop import MARCH

SCORES = f"customer_id,scored_at,score\na,{MARCH},1\n".encode()
BANDS = [{"band": "high", "min_score": 0.7}, {"band": "low", "min_score": 0}]
RULE = {"id": "holds", "kind": "non_inferiority", "metric": "auc", "margin": 0.01}


@pytest.fixture
def body(api):
    return protocol_body([api.label(api.source())], [api.comparator(SCORES) for _ in range(2)])


def test_the_fingerprint_is_of_canonical_json(api, body):
    policy = {"list_size": 500, "bands": BANDS, "alert_budget": 50}
    protocol = api.create("protocols", body | {"banding_policy": policy, "margins": {"auc": 0.01}})

    def digest(value):
        text = json.dumps(value, sort_keys=True, separators=(",", ":"))
        return hashlib.sha256(text.encode()).hexdigest()

    terms = {
        "provenance": "production",
        "labels": body["labels"],
        "metrics": ["auc"],
        "comparator_ids": sorted(body["comparator_ids"]),
        "reference_checks": [],
        "gating_labels": body["labels"],
        "margins": {"auc": 0.01},
        "banding_policy": policy,
        "min_coverage": 0.5,
    }
    assert protocol["fingerprint"] == digest(terms)
    assert protocol["banding_policy_fingerprint"] == digest(policy)


def test_spelling_leaves_the_fingerprint_alone_and_every_term_moves_it(api, body):
    body |= {"metrics": ["auc", "lift@10pct"], "banding_policy": {"bands": BANDS}}

    def fingerprint(**changes):
        return api.create("protocols", body | changes)["fingerprint"]

    assert fingerprint() == fingerprint(
        name="another name",
        metrics=body["metrics"][::-1],
        comparator_ids=body["comparator_ids"][::-1],
        margins={"auc": 0},
        min_coverage=0.5,
        rules=[],
        slices=[],
        comparator_slots=[],
        banding_policy={"bands": [BANDS[0], {"min_score": 0.0, "band": "low"}]},
    )
    changed = [
        fingerprint(),
        fingerprint(provenance="exploratory"),
        fingerprint(labels=[api.label(api.source())]),
        fingerprint(metrics=["auc"]),
        fingerprint(comparator_ids=body["comparator_ids"][:1]),
        fingerprint(margins={"auc": 0.01}),
        fingerprint(min_coverage=0.6),
        fingerprint(reference_checks=["gbdt"]),
        fingerprint(banding_policy={"bands": BANDS, "list_size": 10}),
        fingerprint(rules=[RULE]),
        fingerprint(rules=[RULE | {"margin": 0.02}]),
        fingerprint(rules=[RULE | {"kind": "equivalence"}]),
        fingerprint(value_model={"value_per_positive": 9, "cost_per_contact": 1}),
        fingerprint(comparator_slots=["vendor"]),
    ]
    assert len(set(changed)) == len(changed)


def test_a_protocol_cannot_change(api, body):
    protocol = api.create("protocols", body)
    path = f"protocols/{protocol['protocol_id']}"
    for method in ("PUT", "PATCH", "DELETE"):
        response = api.request(method, path, json={"metrics": ["brier"]})
        assert refusal(response) == (405, "invalid_argument", "method_not_allowed")
    with pytest.raises(TypeError):
        Protocol.objects.get().save()
    assert api.get(path) == protocol


def test_four_comparators_are_the_most(api, body):
    four = [*body["comparator_ids"], api.comparator(SCORES), api.comparator(SCORES)]
    assert api.post("protocols", body | {"comparator_ids": four}).status_code == 201
    response = api.post("protocols", body | {"comparator_ids": [*four, api.comparator(SCORES)]})
    assert refusal(response) == invalid("too_many_comparators")


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"metrics": ["accuracy"]}, "unknown_metric"),
        ({"metrics": ["auc", "auc"]}, "invalid_value"),
        ({"metrics": []}, "invalid_value"),
        ({"metrics": ["r2"]}, "no_applicable_criterion"),
        ({"comparator_ids": []}, "no_applicable_criterion"),
        ({"margins": {"AUC": 0.01}}, "unknown_metric"),
        ({"margins": {"auc": -0.01}}, "invalid_value"),
        ({"margins": {"auc": "0.01"}}, "invalid_value"),
        ({"margins": {"auc": 1e300}}, "invalid_value"),
        ({"min_coverage": 1.5}, "invalid_value"),
        ({"provenance": "final"}, "invalid_value"),
        ({"banding_policy": {"bands": BANDS[::-1]}}, "invalid_banding_policy"),
        ({"banding_policy": {"bands": [{"band": "a"}]}}, "invalid_banding_policy"),
        ({"banding_policy": {"list_size": 0}}, "invalid_value"),
        ({"reference_checks": ["forest"]}, "invalid_value"),
        ({"gating_labels": ["lbl_other"]}, "gating_label_not_declared"),
        ({"gating_labels": []}, "invalid_value"),
        ({"rules": [RULE, RULE | {"metric": "brier"}]}, "duplicate_rule_id"),
        ({"rules": [RULE, RULE | {"id": "again", "kind": "equivalence"}]}, "ambiguous_rules"),
        (
            {"rules": [RULE, RULE | {"id": "x", "arm": "gbdt"}], "reference_checks": ["gbdt"]},
            "ambiguous_rules",
        ),
        ({"rules": [RULE | {"metric": "brier"}]}, "rule_matches_nothing"),
        ({"rules": [RULE | {"metric": "r2"}], "metrics": ["auc", "r2"]}, "rule_matches_nothing"),
        ({"rules": [RULE | {"arm": "gbdt"}]}, "rule_matches_nothing"),
        ({"rules": [RULE | {"label": "lbl_other"}]}, "rule_matches_nothing"),
        ({"rules": [RULE | {"margin": 0}]}, "invalid_margin"),
        ({"rules": [RULE | {"margin": 1}]}, "invalid_margin"),
        ({"rules": [RULE | {"kind": "best"}]}, "invalid_value"),
        ({"rules": [RULE | {"min": 0.7}]}, "unknown_field"),
        ({"rules": [RULE | {"slice": {"column": "region", "value": "EU"}}]}, "slice_not_declared"),
        ({"slices": ["region"]}, "slice_not_in_label"),
        ({"value_model": {"value_per_positive": 0, "cost_per_contact": 1}}, "invalid_value"),
        ({"comparator_slots": ["gbdt"]}, "slot_name_reserved"),
        ({"comparator_slots": ["a", "b", "c"]}, "too_many_comparators"),
    ],
)
def test_a_bad_protocol_is_refused(api, body, fields, reason):
    assert refusal(api.post("protocols", body | fields)) == invalid(reason)
    assert api.get("protocols")["items"] == []


def test_every_label_needs_a_criterion_that_applies(api, body):
    body["labels"].append(api.label(api.source(), task="multiclass"))
    response = api.post("protocols", body | {"metrics": ["auc", "macro_f1"]})
    assert refusal(response) == invalid("no_applicable_criterion")


def test_a_comparator_of_another_entity_type_is_refused(api, body):
    body["comparator_ids"] = [api.comparator(SCORES, entity_type="device")]
    assert refusal(api.post("protocols", body)) == invalid("entity_type_mismatch")
