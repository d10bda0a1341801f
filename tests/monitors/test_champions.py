import pytest

from evaluations.report.gate import judge
from metrics_core.results import Difference, Estimate
from tessera import File
from tessera_core.errors import Refusal
from tessera_core.projects.models import AuditEntry
from tests.monitors.support import month


def history(python):
    return [(each["model_name"], each["status"]) for each in python.champions(with_history=True)]


def test_a_verdict_from_three_files_makes_a_champion_with_a_list(python, champion, business):
    assert history(python) == [("new", "champion")]
    assert python.deliver(champion, as_of=month(1), scores=business.scores(1))["list_size"] == 200
    python.promote(champion)
    assert history(python) == [("new", "champion")]


def test_a_challenger_on_a_newer_export_retires_it_and_that_can_be_undone(
    python, champion, business
):
    files = {"model": {"newer": business.scores(1)}, "against": business.rules(1)}
    newer = business.verdict(python, labels=business.outcomes(1), **files)
    python.promote(newer)
    assert history(python) == [("newer", "champion"), ("new", "replaced")]
    assert [each["promotion_status"] for each in python.records("models")] == [
        "promoted",
        "retired",
    ]
    with pytest.raises(Refusal, match="has been retired"):
        python.deliver(champion, as_of=month(0))

    [promotion] = python.champions()
    python.roll_back(promotion["promotion_id"])
    assert history(python) == [("new", "champion"), ("newer", "rolled_back"), ("new", "replaced")]
    assert python.deliver(champion, as_of=month(0))["status"] == "ready"
    with pytest.raises(Refusal, match="ended already"):
        python.roll_back(promotion["promotion_id"])
    python.roll_back(python.champions()[0]["promotion_id"])
    assert python.champions() == []


def test_another_outcome_has_its_own_champion(python, champion, business):
    other = business.outcomes(0).rename({"churned": "defaulted"})
    python.promote(business.verdict(python, labels=other))
    assert [each["label_name"] for each in python.champions()] == ["defaulted", "churned"]
    python.retire(python.champions()[0]["promotion_id"])
    assert [each["label_name"] for each in python.champions()] == ["churned"]


def test_a_useless_feature_does_not_promote_a_model_that_lost(python, business):
    labels = business.outcomes(0).with_columns(shoe_size=business.risk(77) - business.risk(78))
    report_id = business.verdict(
        python,
        labels=File(labels, {"features": ["shoe_size"]}),
        model=business.rules(0),
        against=business.scores(0),
    )
    evaluation = python.evaluation(report_id)
    assert (evaluation["gate"], evaluation["overall"]) == ("passed", "fail")
    automatic = python.evaluate(**{name: evaluation[name] for name in ("model_id", "dataset_id")})
    for each in (report_id, automatic.report_id):
        with pytest.raises(Refusal, match="give a `reason`"):
            python.promote(each)
    python.promote(report_id, reason="The old one is being switched off")
    assert python.champions()[0]["reason"] == "The old one is being switched off"
    assert AuditEntry.objects.filter(subject__endswith="switched off").count() == 1


def test_an_undecided_model_with_no_gate_is_not_promoted(python, business):
    report_id = business.verdict(python, against=business.scores(0, seed=9))
    with pytest.raises(Refusal, match="a verdict that passes"):
        python.promote(report_id, reason="I like it")


def test_where_only_the_guards_hold_the_gate_shut_it_is_not_evaluated():
    def gate(lower, plain_lower):
        sides = {"first": Estimate(), "second": Estimate(), "withheld": None}
        plain = Estimate(0.0, plain_lower, 0.02)
        return judge(Difference(0.0, lower, 0.1, **sides, higher_is_better=True, unguarded=plain))

    assert gate(-0.02, -0.02) == ("passed", None)
    assert gate(-0.1, -0.02) == ("not_evaluated", "widened_by_guards")
    assert gate(-0.1, -0.04) == ("failed", "lower_bound_too_low")


def test_outcomes_of_one_name_about_other_ids_have_a_champion_each(python, business):
    table = business.outcomes(0).select("customer_id", target="churned")
    table = table.with_columns(new=business.scores(0)["score"], old=business.rules(0)["score"])
    for rows in (table, table.rename({"customer_id": "payment_id"}), table.tail(1900)):
        python.promote(
            python.bakeoff(table=rows, label="target", model="new", against="old").report_id
        )
    assert len(python.champions()) == 2
