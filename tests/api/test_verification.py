import json
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from django.core.files.storage import default_storage
from scipy.special import expit, logit

from evaluations import checks
from evaluations.inputs import Inputs
from evaluations.models import Evaluation, Model
from metrics_core import ENGINE_VERSION
from protocols.models import Protocol
from tessera_core.canonical import fingerprint
from tests.client import HALF, precondition, refusal
from tests.pages.member import Member
from tests.shop import Shop, csv


@pytest.fixture
def report_id(api, shop):
    body = shop.prepare(
        api, shop.scores(1), model=shop.scores(2), trainable=True, reference_checks=["linear"]
    )
    running = api.create("evaluations", body)["report_id"]
    assert refusal(api.post(f"evaluations/{running}:verify")) == precondition("no_report")
    return api.wait(f"evaluations/{running}")["report_id"]


def verify(api, report_id):
    return api.wait(
        f"verifications/{api.create(f'evaluations/{report_id}:verify')['verification_id']}"
    )


def test_a_report_is_computed_again_to_the_same_fingerprint_and_not_metered(api, report_id):
    result = verify(api, report_id)
    assert (result["outcome"], result["recomputed_fingerprint"]) == (
        "verified",
        result["fingerprint"],
    )
    assert len(api.get("usage")["items"]) == 1


def edit_report():
    stored = Evaluation.objects.get().report_json
    Evaluation.objects.update(report_json=stored.replace('"margin":0.0', '"margin":0.5'))


def edit_file():
    Path(default_storage.path(Model.objects.get().upload.storage_key)).write_bytes(b"other")


def lower_the_coverage():
    Protocol.objects.update(declared_terms=Protocol.objects.get().terms | {"min_coverage": 0})


@pytest.mark.parametrize(
    ("tamper", "words"),
    [
        (edit_report, "The stored report is not"),
        (edit_file, "no longer has its recorded fingerprint"),
        (lower_the_coverage, "an input has changed"),
        (lambda: Model.objects.update(options={"score_transform": "negate"}), "differs at report."),
    ],
)
def test_any_change_is_a_mismatch_that_says_where(api, report_id, tamper, words):
    tamper()
    result = verify(api, report_id)
    assert result["outcome"] == "mismatch"
    assert words in result["explanation"]


def forge(change):
    """Edits the report, and makes its fingerprint and recorded verdict fit."""
    report = json.loads(Evaluation.objects.get().report_json)
    change(report)
    Evaluation.objects.update(
        report_json=json.dumps(report),
        fingerprint=fingerprint(report),
        overall=report["verdict"]["overall"],
    )


def nudge(by):
    def change(report):
        report["verdict"]["criteria"][0]["delta"] += by

    return change


def test_last_digits_may_differ(api, report_id):
    forge(nudge(1e-13))
    result = verify(api, report_id)
    assert result["outcome"] == "reproduced"
    assert "within 0.000000001" in result["explanation"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (nudge(1e-7), "criteria[0].delta"),
        (lambda report: report["verdict"].update(overall="fail"), "verdict.overall"),
        (lambda report: report["verdict"].update(headline="It wins."), "verdict.headline"),
        (lambda report: report["verdict"]["criteria"].pop(), "verdict.criteria"),
        (lambda report: report["warnings"].append({"reason": "x"}), "report.warnings"),
        (lambda report: report["evaluation_basis"].update(engine_version="2"), "names an engine"),
    ],
)
def test_a_forged_report_with_a_fitting_fingerprint_is_a_mismatch(api, report_id, change, words):
    forge(change)
    result = verify(api, report_id)
    assert result["outcome"] == "mismatch"
    assert words in result["explanation"]


@pytest.mark.parametrize(("wobble", "outcome"), [(0.02, "reproduced"), (50, "mismatch")])
def test_a_check_may_be_fitted_a_little_otherwise_but_not_a_lot(
    api, report_id, monkeypatch, wobble, outcome
):
    fit_check = checks.fit_check

    def elsewhere(name, **given):
        fitted = fit_check(name, **given)

        def predict(features):
            return expit(logit(fitted.model.predict(features)) + wobble * np.sin(999 * features))

        return replace(fitted, model=SimpleNamespace(predict=predict, describe=dict))

    monkeypatch.setattr(checks, "fit_check", elsewhere)
    result = verify(api, report_id)
    assert result["outcome"] == outcome
    assert "itted again" in result["explanation"]


def test_an_earlier_engines_multiclass_bar_is_reproduced(api, monkeypatch):
    shop = Shop(3000)
    hint = shop.random.normal(size=3000)
    tier = np.digitize(hint + 1.5 * shop.random.normal(size=3000), [1.8, 2.7])
    table = shop.outcomes(outcome=np.array(["none", "silver", "gold"])[tier], hint=hint)
    label = api.label_of(csv(table), task="multiclass", features=["hint"])
    body = {
        "protocol_id": api.protocol([label], [], metrics=["macro_f1"], reference_checks=["linear"]),
        "dataset_id": api.build([label], split=HALF)["dataset_id"],
    }
    with monkeypatch.context() as then:
        of = Inputs.__init__
        then.setattr(
            Inputs, "__init__", lambda *given, **more: of(*given, **more | {"engine": "2"})
        )
        then.setattr("evaluations.report.basis.ENGINE_VERSION", "2")
        then.setattr("tessera_core.learners.checks._class_weights", lambda *_: None)
        report_id = api.evaluate(**body)["report_id"]
    assert verify(api, report_id)["outcome"] == "reproduced"


def test_a_large_report_is_resampled_again_as_its_own_engine_did(api, shop, monkeypatch):
    """Both are requested under engine 2, and the later waits in the queue through an upgrade."""
    body, of = shop.prepare(api, shop.scores(1), model=shop.scores(2)), Inputs.__init__

    def evaluate(engine, seed):
        with monkeypatch.context() as then:
            then.setattr(Inputs, "__init__", lambda *a, **more: of(*a, **more | {"engine": "2"}))
            then.setattr("evaluations.report.basis.ENGINE_VERSION", engine)
            return api.evaluate(**body, seed=seed)["report_id"]

    earlier = evaluate("2", seed=1)
    monkeypatch.setattr("metrics_core.resampling.MOST_ENTITIES_ONE_BY_ONE", 10)
    later = evaluate(ENGINE_VERSION, seed=2)
    assert "of 2,048 random groups" in Member("ana").open(f"/reports/{later}").text
    assert [verify(api, each)["outcome"] for each in (earlier, later)] == ["reproduced", "verified"]


def test_the_page_shows_a_reproduced_report_as_good(api, report_id):
    forge(nudge(1e-13))
    page = Member("ana").open(f"/verifications/{verify(api, report_id)['verification_id']}")
    assert '<span class="badge pass">Reproduced</span>' in page.text
