"""Protocols with rules, slots and slices, from their declaration to the verdict's words."""

import numpy as np
import polars as pl
import pytest

from evaluations.models import Evaluation
from evaluations.report.schema import decode_report
from evaluations.report.wording import title_of
from tessera_core.datasets.models import Dataset
from tessera_core.datasets.snapshots import Snapshot, slice_values
from tests.client import invalid, label_body, refusal
from tests.shop import Shop, csv, valid_report


def rule(kind="non_inferiority", margin=0.01, **more):
    return {"id": kind, "kind": kind, "metric": "auc", "margin": margin, **more}


def graded(api, body):
    evaluation = api.evaluate(**body)
    report = valid_report(api, evaluation)
    stored = Evaluation.objects.get(id=evaluation["report_id"])
    assert evaluation["title"] == title_of(decode_report(stored.basis, stored.report_json))
    return evaluation["title"], report["verdict"]


@pytest.mark.parametrize(
    ("kind", "skill", "title", "headline"),
    [
        ("non_inferiority", None, "Proven no worse", "is no worse than old1 on auc within 0.01"),
        ("non_inferiority", 4, "Proven no worse", "is no worse than old1 on auc within 0.01"),
        ("non_inferiority", 0, "Worse", "is worse than old1 on auc by more than 0.01"),
        ("non_inferiority", 1.5, "Not proven", "is undecided against old1 on auc within 0.01"),
        ("equivalence", None, "Proven equivalent", "is equivalent to old1 on auc within 0.01"),
        ("equivalence", 4, "Not equivalent", "differs from old1 on auc by more than 0.01"),
        ("superiority", 4, "Proven better", "beats old1 on auc by 0.01"),
    ],
)
def test_a_verdict_claims_what_its_rule_asks(api, shop, kind, skill, title, headline):
    old = shop.scores(1.5)
    model = old if skill is None else shop.scores(skill)
    shown, verdict = graded(api, shop.prepare(api, old, model=model, rules=[rule(kind)]))
    loss = ", and it is proven worse than old1 on precision@list" if skill == 0 else ""
    assert (shown, verdict["headline"]) == (title, f"new {headline}{loss}.")
    [criterion] = verdict["criteria"]
    assert (criterion["rule_id"], criterion["beats_at_margin"]) == (kind, skill == 4)


def test_no_worse_reads_the_upper_bound_where_lower_is_better(api, shop):
    terms = {"metrics": ["brier"], "rules": [rule(metric="brier")]}
    good, bad = shop.scores(3), shop.scores(0.2)
    for model, old, decision in [(good, bad, "PASS"), (bad, good, "FAIL")]:
        [criterion] = shop.report(api, old, model=model, **terms)["verdict"]["criteria"]
        assert (criterion["rule"], criterion["decision"]) == (
            "paired_delta_ci_upper_le_margin",
            decision,
        )


@pytest.mark.parametrize("kind", ["non_inferiority", "equivalence"])
def test_the_guards_hold_under_every_kind_of_rule(api, shop, kind):
    few = Shop(customers=50)
    scores, backwards = shop.scores(2), shop.scores(-2)
    cases = {
        "insufficient_support": (few, few.scores(2), None),
        "low_coverage": (shop, scores.head(150), scores),
        "comparator_looks_inverted": (shop, backwards, None),
    }
    for reason, (each, old, model) in cases.items():
        model = old if model is None else model
        verdict = each.report(api, old, model=model, rules=[rule(kind)])["verdict"]
        assert (verdict["overall"], verdict["criteria"][0]["reason"]) == ("inconclusive", reason)


def test_each_evaluation_fills_a_slot_and_a_rule_can_name_it(api, shop):
    model = shop.scores(2)
    terms = {"comparator_slots": ["vendor"], "rules": [rule(arm="vendor")]}
    body = shop.prepare(api, shop.scores(0.2), model=model, **terms)
    same, strong = (api.comparator(csv(each), name="theirs") for each in (model, shop.scores(6)))

    title, verdict = graded(api, body | {"slots": {"vendor": same}})
    assert title == "Every rule passed"
    assert (
        verdict["headline"]
        == "new beats old1 on auc. It is no worse than theirs on auc within 0.01."
    )
    declared, slotted = verdict["criteria"]
    assert (slotted["arm"], slotted["slot"], "slot" in declared) == (same, "vendor", False)
    again = verdict["recompute"]["api_calls"]
    report_id = api.create("evaluations", again[0]["body"])["report_id"]
    assert again[1]["path"].endswith(report_id)
    verification = api.create(f"evaluations/{report_id}:verify")["verification_id"]
    assert api.wait(f"verifications/{verification}")["outcome"] == "verified"

    # Leaving it out of `comparator_ids` does not get round it.
    chosen = {"slots": {"vendor": strong}, "comparator_ids": [declared["arm"]]}
    assert graded(api, body | chosen)[0] == "A rule failed"
    for slots, reason in [
        ({}, "slot_not_bound"),
        ({"vendor": same, "other": strong}, "slot_not_declared"),
        ({"vendor": declared["arm"]}, "comparator_bound_twice"),
    ]:
        assert refusal(api.post("evaluations", body | {"slots": slots})) == invalid(reason)


def test_which_comparator_fills_which_slot_is_part_of_the_report_id(api, shop):
    body = shop.prepare(api, comparator_slots=["a", "b"])
    one, two = (api.comparator(csv(shop.scores(1))) for _ in range(2))
    ids = [
        api.create("evaluations:baseline", body | {"slots": slots})["report_id"]
        for slots in ({"a": one, "b": two}, {"b": two, "a": one}, {"a": two, "b": one})
    ]
    assert ids[0] == ids[1] != ids[2]


def test_a_slot_takes_no_comparator_of_another_project(connect, api, shop):
    body = shop.prepare(api, comparator_slots=["vendor"])
    theirs = connect("other").comparator(csv(shop.scores(1)))
    assert api.post("evaluations:baseline", body | {"slots": {"vendor": theirs}}).status_code == 404


def test_slice_values_reach_the_targets_and_are_no_features(api, shop):
    regions = np.resize(["EU", "US", ""], 400)
    source_id = api.source()
    api.add_file(source_id, csv(shop.outcomes(Region=regions, tier=np.resize([1, 2], 400))))
    body = label_body(source_id)
    body["source"] |= {"slice_columns": ["region", "tier"], "feature_columns": ["Tier"]}
    label = api.create("labels", body)["label_id"]
    protocol = api.get(
        f"protocols/{api.protocol([label], [], slices=['REGION'], reference_checks=['gbdt'])}"
    )
    assert protocol["slices"] == ["region"]
    dataset = Dataset.objects.get(id=api.build([label])["dataset_id"])
    targets = Snapshot(dataset).targets(dataset.target_files.get(), "test")
    values = slice_values(targets, ["Region", "tier", "plan"])
    assert {name: each.head(3).to_list() for name, each in values.items()} == {
        "Region": ["EU", "US", None],
        "tier": ["1", "2", "1"],
    }
    exported = api.download(f"datasets/{dataset.id}/targets", split="test")
    assert exported.columns == ["entity_id", "target_time", "column_tier"]


def bakeoff(api, shop, path="bakeoffs", **terms):
    scores = shop.scores(1)
    outcomes = shop.outcomes(region=pl.Series(np.resize(["EU", "US"], 400)))
    body = {
        "labels": {
            "upload_id": api.upload(csv(outcomes if "slices" in terms else shop.outcomes()))
        },
        "model": {"name": "new", "upload_id": api.upload(csv(scores))},
        "comparators": [{"name": "vendor", "upload_id": api.upload(csv(scores))}],
    }
    return api.wait(f"bakeoffs/{api.create(path, body | terms)['bakeoff_id']}")


@pytest.mark.parametrize("slots", [[], ["vendor"]])
def test_a_bakeoff_names_labels_and_arms_and_a_rule_replaces_its_default(api, shop, slots):
    rules = [rule(metric="brier", label="Outcome", arm="vendor")]
    done = bakeoff(api, shop, rules=rules, comparator_slots=slots)
    evaluation = api.get(f"evaluations/{done['report_id']}")
    assert (evaluation["title"], list(evaluation["slots"])) == ("Proven no worse", slots)
    assert [each["metric"] for each in evaluation["report"]["verdict"]["criteria"]] == ["brier"]


def test_a_rule_on_a_slice_with_nobody_in_it_blocks_a_pass(api, shop):
    nowhere = rule(id="asia", slice={"column": "region", "value": "Asia"})
    done = bakeoff(api, shop, slices=["region"], rules=[rule(), nowhere])
    verdict = api.get(f"evaluations/{done['report_id']}")["report"]["verdict"]
    whole, sliced = verdict["criteria"]
    assert (verdict["overall"], whole["decision"]) == ("inconclusive", "PASS")
    assert sliced["slice"] == nowhere["slice"]


@pytest.mark.parametrize(
    ("terms", "reason"),
    [
        ({"rules": [rule(arm="nobody")]}, "rule_matches_nothing"),
        ({"rules": [rule()], "margins": {"auc": 0.01}}, "margin_without_criterion"),
        ({"comparator_slots": ["nobody"]}, "slot_not_bound"),
    ],
)
def test_a_bakeoff_refuses_terms_that_would_do_nothing(api, shop, terms, reason):
    assert bakeoff(api, shop, **terms)["reason"] == reason


def test_a_report_is_exported_to_its_own_project_in_the_words_of_its_rule(api, connect, shop):
    path = f"evaluations/{bakeoff(api, shop, rules=[rule()])['report_id']}"
    assert api.get(f"{path}/export") == api.get(path)["report"]
    page, table = (api.request("GET", f"{path}/export?format={each}") for each in ("html", "csv"))
    assert ("Proven no worse" in page.text, "Proven better" in page.text) == (True, False)
    assert page.headers["Content-Disposition"].startswith("attachment")
    assert pl.read_csv(table.content)["kind", "decision"].row(0) == ("non_inferiority", "PASS")
    assert connect("other").request("GET", f"{path}/export").status_code == 404


def test_the_preflight_finds_a_slice_that_the_file_spells_otherwise(api, shop):
    rules = [rule(id=each, slice={"column": "region", "value": each}) for each in ("EU", "eu")]
    found = bakeoff(api, shop, "bakeoffs:check", slices=["region"], rules=rules)["findings"]
    about_slices = [each for each in found if each["check"] == "slice_support"]
    assert [(each["severity"], each["facts"]["n_entities"]) for each in about_slices] == [
        ("ok", 200),
        ("error", 0),
    ]
