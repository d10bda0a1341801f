"""Values computed outside this project, on the CDNOW and aSAH data."""

import json

import numpy as np
import pandas as pd
import pytest

from metrics_core import grade
from metrics_core.banding import Band, BandingPolicy
from metrics_core.blocks import BandCount
from metrics_core.registry import find_metric, standard_metrics
from tests.reference_data import reference_file

SCORERS = ("bgnbd", "recency", "gbdt")
PAIRS = ("gbdt-bgnbd", "gbdt-recency")
DECISION_METRICS = [name for name in standard_metrics("binary") if find_metric(name).is_decision]


def seconds(times):
    return np.array([time.removesuffix("Z") for time in times], dtype="datetime64[s]")


@pytest.fixture(scope="module")
def expected():
    return json.loads(reference_file("cdnow/expected.json").read_text())


@pytest.fixture(scope="module")
def cdnow():
    def read(name):
        return pd.read_csv(reference_file(f"cdnow/{name}.csv"), dtype={"customer_id": str})

    labels = read("labels")
    return grade(
        labels["repurchased_90d"],
        {name: read(name)["score"] for name in SCORERS},
        entities=labels["customer_id"],
        times=seconds(labels["observed_at"]),
        metrics=["auc", "auc_within_time", *DECISION_METRICS],
        policy=BandingPolicy(
            (Band("high", 0.7), Band("medium", 0.4), Band("low", 0.0)),
            list_size=2000,
            alert_budget=500,
        ),
    )


def test_cdnow_support(cdnow, expected):
    for name, count in vars(cdnow.support()).items():
        assert count == (expected[name] if name.startswith("n_") else None)


@pytest.mark.parametrize("arm", SCORERS)
def test_cdnow_point_values(cdnow, expected, arm):
    known = expected["scorers"][arm]
    for name in ("auc", *DECISION_METRICS):
        assert cdnow.metric(arm, name).value == pytest.approx(known[name], abs=1e-12)
    times = seconds(known["auc_by_time"]).astype(int).tolist()
    by_time = dict(zip(times, known["auc_by_time"].values(), strict=True))
    assert cdnow.auc_by_time(arm) == pytest.approx(by_time, abs=1e-12)


@pytest.mark.parametrize("arm", SCORERS)
def test_cdnow_cuts_and_bands(cdnow, expected, arm):
    known = expected["scorers"][arm]
    for name in DECISION_METRICS:
        cut = cdnow.cut(arm, name)
        assert known["top"][str(cut.n_top)].items() <= vars(cut).items()
    assert cdnow.band_counts(arm) == [
        BandCount(band, **counts) for band, counts in known["bands"].items()
    ]


@pytest.mark.parametrize("name", ["auc", "capture@10pct"])
@pytest.mark.parametrize("arm", SCORERS)
def test_cdnow_intervals(cdnow, expected, arm, name):
    known, estimate = expected["scorers"][arm], cdnow.metric(arm, name)
    assert [estimate.lower, estimate.upper] == pytest.approx(
        known[f"{name}_ci95"], abs=0.35 * known[f"{name}_se"]
    )


@pytest.mark.parametrize("name", ["auc", "capture@10pct"])
@pytest.mark.parametrize("pair", PAIRS)
def test_cdnow_differences(cdnow, expected, pair, name):
    known, difference = expected["paired"][pair][name], cdnow.difference(*pair.split("-"), name)
    assert difference.value == pytest.approx(known["delta"], abs=1e-12)
    assert [difference.lower, difference.upper] == pytest.approx(
        known["ci95"], abs=0.6 * known["se"]
    )
    assert difference.beats() == (pair == "gbdt-recency")


@pytest.mark.parametrize("pair", PAIRS)
def test_cdnow_band_matrices(cdnow, expected, pair):
    known, matrix = expected["paired"][pair]["band_matrix"], cdnow.band_matrix(*pair.split("-"))
    assert matrix.bands == known["order"]
    assert matrix.counts == known["counts"]
    assert matrix.positives == known["positives"]


def test_cdnow_gbdt_beats_bgnbd_only_within_time(cdnow):
    within = cdnow.difference("gbdt", "bgnbd", "auc_within_time")
    assert [round(x, 3) for x in (within.value, within.lower, within.upper)] == [0.01, 0.007, 0.013]
    assert within.beats()
    assert cdnow.difference("gbdt", "bgnbd", "auc").decide().reason == "interval_overlaps_zero"


@pytest.mark.parametrize("marker", ["s100b", "wfns", "ndka"])
def test_asah_matches_the_published_auc(marker):
    patients = pd.read_csv(reference_file("asah.csv"))
    known = json.loads(reference_file("asah-expected.json").read_text())
    result = grade(patients["poor"], {marker: patients[marker]}, metrics=["auc"], resamples=20_000)
    auc = result.metric(marker, "auc")
    assert auc.value == pytest.approx(known["published"]["auc"][marker], abs=1e-12)
    bootstrap = known["recomputed_not_published"]["percentile_bootstrap_ci95_20000_unstratified"]
    assert [auc.lower, auc.upper] == pytest.approx(bootstrap[marker], abs=0.005)
