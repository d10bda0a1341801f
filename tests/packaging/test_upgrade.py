"""Today's server opens a data folder that an earlier commit wrote, and loses nothing of it."""

import json
import re

import pytest

from tessera_core.canonical import fingerprint
from tests.client import Api
from tests.erasure.world import BYSTANDER, PLANTED, delete, files_holding
from tests.packaging.old_folder import FOLDERS, sql, unpack
from tests.packaging.write_folder import DELETED, PASSWORD
from tests.shop import MARCH

COMMITS = sorted(path.name.partition(".")[0] for path in FOLDERS.glob("*.tar.xz"))
OF_ENGINE_2 = "28ee803"


def changes(before, now, path):
    """Where an answer no longer says what it did. It may have gained fields."""
    if isinstance(before, dict) and isinstance(now, dict):
        return [at for key in before for at in changes(before[key], now.get(key), f"{path}.{key}")]
    if isinstance(before, list) and isinstance(now, list) and len(before) == len(now):
        return [at for pair in zip(before, now, strict=True) for at in changes(*pair, f"{path}[]")]
    return [] if before == now else [(path, before, now)]


def sign_in(http):
    token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', http.get("/sign-in").text)[1]
    form = {"username": "ada", "password": PASSWORD, "csrfmiddlewaretoken": token}
    assert http.post("/sign-in", data=form).status_code == 302


@pytest.mark.parametrize("commit", COMMITS)
def test_an_old_data_folder_is_whole_and_in_working_order(installation, commit):
    facts = unpack(commit, installation.folder)
    # As if the upgrade came at once: a queued job and an unused upload would have timed out.
    sql(installation, "UPDATE jobs_job SET deadline = '2999-01-01' WHERE state = 'queued'")
    sql(installation, "UPDATE uploads_upload SET expires_at = '2999-01-01'")
    with installation.api() as (_, new_key):
        api = Api(new_key.http, facts["key"])
        queued = api.wait(facts["queued"])
        assert queued["row_count"] == 299  # Less the entity that the old version deleted.
        del facts["answers"][facts["queued"]], facts["answers"][f"uploads/{queued['upload_id']}"]
        differences = [
            each
            for path, answer in facts["answers"].items()
            if answer.get("status") != "expired"  # Such an upload was revived above.
            for each in changes(answer, api.get(path), path)
            if not each[0].endswith((".expires_at", ".upload_url"))
        ]
        assert differences == []
        assert {path: api.request("GET", path).text for path in facts["downloads"]} == facts[
            "downloads"
        ]

        sign_in(api.http)
        for report_id in facts["reports"]:
            for page in (
                f"reports/{report_id}",
                f"admin/evaluations/evaluation/{report_id}/change/",
            ):
                assert report_id in api.http.get(f"/{page}").raise_for_status().text
        verification = api.create(f"evaluations/{facts['report_id']}:verify")["verification_id"]
        assert api.wait(f"verifications/{verification}")["outcome"] == "reproduced"
        old = facts["answers"][f"evaluations/{facts['report_id']}"]["report"]
        new = api.evaluate(**facts["body"], seed=1)["report"]
        assert new["verdict"]["overall"] == old["verdict"]["overall"] == "pass"

        rows = f"customer_id,scored_at,score\n{DELETED},{MARCH},1\n{BYSTANDER},{MARCH},0\n"
        assert api.register("comparator", rows.encode())["row_count"] == 1
        assert files_holding(installation.folder, PLANTED)
        assert delete(api)["status"] == "completed"
        assert files_holding(installation.folder, PLANTED) == []
        stored = dict(sql(installation, "SELECT id, report_json FROM evaluations_evaluation"))
        assert facts["reports"].items() <= stored.items()


def test_an_earlier_engines_report_is_reproduced_unless_it_has_moved_or_was_altered(installation):
    facts = unpack(OF_ENGINE_2, installation.folder)
    ids = facts["named_reports"]

    def verify(name, **variables):
        done = installation.run("verify", ids[name], **variables)
        return done.returncode, *done.stdout.split(": ", 1)

    assert verify("checks", OPENBLAS_CORETYPE="Sandybridge")[:2] == (0, "reproduced")
    assert verify("confidence")[:2] == (3, "engine_changed")
    code, outcome, why = verify("worse_list")
    assert (code, outcome) == (0, "reproduced")
    assert "proven worse on alert_precision@budget and precision@list" in why

    report = json.loads(facts["reports"][ids["checks"]])
    report["verdict"]["criteria"][-1]["arm_value"] -= 1e-6
    edit = "UPDATE evaluations_evaluation SET {} = '{}' WHERE id = '" + ids["checks"] + "'"
    sql(installation, edit.format("report_json", json.dumps(report).replace("'", "''")))
    assert verify("checks")[:2] == (1, "mismatch")
    sql(installation, edit.format("fingerprint", fingerprint(report)))
    code, _, why = verify("checks")
    assert code == 3
    assert "arm_value" in why
