"""The CDNOW files through a real server, against values from scikit-learn, SciPy and NumPy."""

import json

import polars as pl
import pytest

from tests.reference_data import reference_file
from tests.shop import csv, valid_report

SCORERS = ["gbdt", "bgnbd", "recency"]


def exactly(value):
    return pytest.approx(value, rel=0, abs=1e-9)


@pytest.fixture(scope="module")
def expected():
    return json.loads(reference_file("cdnow/expected.json").read_text())


@pytest.fixture(scope="module")
def report(served, expected):
    def read(name):
        return reference_file(f"cdnow/{name}.csv").read_bytes()

    definitions = expected["definitions"]
    label = served.label_of(read("labels"), expected["label"], maturation_days=90)
    protocol_id = served.protocol(
        [label],
        [served.comparator(read(name), name=name) for name in SCORERS[1:]],
        metrics=["auc", "capture@10pct"],
        banding_policy={
            "bands": [
                {"band": band, "min_score": score}
                for band, score in definitions["band_min_score_inclusive"].items()
            ],
            "list_size": definitions["list_size"],
            "alert_budget": definitions["alert_budget"],
        },
    )
    dataset_id = served.build([label])["dataset_id"]
    model_id = served.model(read("gbdt"), name="gbdt", dataset_id=dataset_id)
    return valid_report(served, served.evaluate(model_id=model_id, protocol_id=protocol_id))


def arm_of(report, name):
    blocks = {block["name"]: block for block in [report["model"], *report["comparators"]]}
    return blocks[name].get("arm", "model"), blocks[name]


def test_the_counts(report, expected):
    [basis], [decisions] = (
        report["evaluation_basis"]["labels"],
        report["decision_metrics"]["labels"],
    )
    for count in ("n_targets", "n_positive_targets"):
        assert basis[count] == expected[count]
    for count in ("n_entities", "n_positive_entities"):
        assert decisions[count] == expected[count]
    for share, n_top in expected["n_top"].items():
        assert decisions["cuts"]["model"][f"lift@{share}"]["n_top"] == n_top


@pytest.mark.parametrize("name", SCORERS)
def test_every_value_of_a_scorer(report, expected, name):
    arm, block = arm_of(report, name)
    [entry], [decisions] = block["labels"], report["decision_metrics"]["labels"]
    estimates = entry["metrics"] | decisions["arms"][arm]
    wanted = dict(expected["scorers"][name])
    assert block["fingerprint"] == expected["sha256"][f"{name}.csv"]
    assert entry["auc_by_time"] == exactly(wanted.pop("auc_by_time"))
    assert entry["distinct_scores"] == wanted.pop("distinct_scores")
    assert decisions["band_counts"][arm] == [
        {"band": band, **counts} for band, counts in wanted.pop("bands").items()
    ]
    cuts = {str(cut["n_top"]): cut for cut in decisions["cuts"][arm].values()}
    for n_top, cut in wanted.pop("top").items():
        assert {key: cuts[n_top][key] for key in cut} == exactly(cut)
    for metric in ("auc", "capture@10pct"):
        tolerance = 0.35 * wanted.pop(f"{metric}_se")
        interval = pytest.approx(wanted.pop(f"{metric}_ci95"), abs=tolerance)
        assert estimates[metric]["ci95"] == interval
    assert len(wanted) == 10
    assert {metric: estimates[metric]["value"] for metric in wanted} == exactly(wanted)


@pytest.mark.parametrize("name", SCORERS[1:])
def test_every_paired_value(report, expected, name):
    arm, _ = arm_of(report, name)
    wanted = expected["paired"][f"gbdt-{name}"]
    criteria = {
        each["metric"]: each for each in report["verdict"]["criteria"] if each["arm"] == arm
    }
    for metric in ("auc", "capture@10pct"):
        assert criteria[metric]["delta"] == exactly(wanted[metric]["delta"])
        interval = pytest.approx(wanted[metric]["ci95"], abs=0.6 * wanted[metric]["se"])
        assert criteria[metric]["delta_ci95"] == interval
    matrix = wanted["band_matrix"]
    assert {
        "rows": "model",
        "columns": arm,
        "bands": matrix["order"],
        "counts": matrix["counts"],
        "positives": matrix["positives"],
    } in report["decision_metrics"]["labels"][0]["band_matrices"]


def test_the_report_says_both_what_pooling_shows_and_what_each_period_does(report):
    decided = {
        (each["metric"], each["arm"]): each["decision"]
        for each in report["beats_baseline_at_margin"]
    }
    (bgnbd, _), (recency, _) = arm_of(report, "bgnbd"), arm_of(report, "recency")
    assert decided["auc", recency] == decided["auc_within_time", bgnbd] == "PASS"
    assert decided["auc", bgnbd] == "INSUFFICIENT_EVIDENCE"
    assert report["verdict"]["overall"] == "inconclusive"
    [warning] = [w for w in report["warnings"] if w["reason"] == "pooled_and_within_time_disagree"]
    assert "against bgnbd is undecided" in warning["message"]


def test_the_published_asah_aucs(served):
    published = json.loads(reference_file("asah-expected.json").read_text())["published"]["auc"]
    patients = pl.read_csv(reference_file("asah.csv")).rename({"patient_id": "customer_id"})
    data = csv(patients.with_columns(observed_at=pl.lit("2010-01-01T00:00:00Z")))
    mapping = {"entity_id": "customer_id", "as_of": "observed_at"}
    markers = [
        served.comparator(data, name=marker, column_mapping=mapping | {"score": marker})
        for marker in published
    ]
    label = served.label_of(data, "poor")
    protocol_id = served.protocol([label], markers)
    bar = served.evaluate(protocol_id=protocol_id, dataset_id=served.build([label])["dataset_id"])
    aucs = [criterion["arm_value"] for criterion in bar["report"]["verdict"]["criteria"]]
    assert aucs == exactly(list(published.values()))
