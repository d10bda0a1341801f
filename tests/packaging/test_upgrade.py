"""Today's server opens a data folder that the first release wrote, and loses nothing of it."""

import json
import re

from tessera_core.canonical import fingerprint
from tests.client import Api
from tests.erasure.world import BYSTANDER, PLANTED, delete, files_holding
from tests.packaging.old_folder import await_jobs, files_of, sql, unpack
from tests.shop import MARCH


def changes(before, now, path):
    """Where an answer no longer says what it did. It may have gained fields."""
    if isinstance(before, dict) and isinstance(now, dict):
        return [at for key in before for at in changes(before[key], now.get(key), f"{path}.{key}")]
    if isinstance(before, list) and isinstance(now, list) and len(before) == len(now):
        return [at for pair in zip(before, now, strict=True) for at in changes(*pair, f"{path}[]")]
    return [] if before == now else [(path, before, now)]


def sign_in(http, password):
    token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', http.get("/sign-in").text)[1]
    form = {"username": "ada", "password": password, "csrfmiddlewaretoken": token}
    assert http.post("/sign-in", data=form).status_code == 302


def test_an_old_data_folder_is_whole_and_in_working_order(on_each_database):
    installation = on_each_database("data-folder")
    facts = unpack(installation)
    with installation.api() as (_, new_key):
        api = Api(new_key.http, facts["key"])
        await_jobs(installation)
        check_answers(api, facts)
        check_queued_jobs(installation, api, facts)
        check_champions(api, facts)
        check_keys(api.http, facts)
        check_pages(api.http, facts)
        check_reports(api, facts)
        check_deleting(installation, api, facts)


def check_answers(api, facts):
    differences = [
        (at, before, now)
        for path, answer in facts["answers"].items()
        for at, before, now in changes(answer, api.get(path), path)
        if not at.endswith((".expires_at", ".upload_url"))
        # After it had answered, the release graded one more model, queued another evaluation, and
        # queued these files' purge.
        and not (at.endswith(".attempts.model_evaluations") and now == before + 2)
        and not (at.endswith(".updated_at") and answer.get("status") == "expired")
    ]
    assert differences == []
    downloads = {path: api.request("GET", path).text for path in facts["downloads"]}
    assert downloads == facts["downloads"]
    declared = facts["declared"]
    assert api.create("protocols", declared["body"])["fingerprint"] == declared["fingerprint"]


def check_queued_jobs(installation, api, facts):
    """The release left a job of every kind that it had."""
    jobs = sql(installation, "SELECT id, subject_type FROM jobs_job WHERE state <> 'succeeded'")
    assert [kind for job, kind in jobs if str(job) in facts["queued_jobs"]] == []
    for path, field in {"evaluations": "report_id", "backtests": "backtest_id"}.items():
        body, queued = facts["queued"][path]
        ends = [api.wait(f"{path}/{each[field]}") for each in (queued, api.create(path, body))]
        waited, fresh = (each.get("report", each)["verdict"] for each in ends)
        assert (waited["overall"], waited["criteria"]) == (fresh["overall"], fresh["criteria"])
    report_id = facts["queued"]["evaluations"][1]["report_id"]
    verification = api.create(f"evaluations/{report_id}:verify")["verification_id"]
    assert api.wait(f"verifications/{verification}")["outcome"] == "verified"

    comparator = api.get(f"comparators/{facts['queued']['comparators'][1]['comparator_id']}")
    assert comparator["row_count"] == 299  # Less the entity that the release deleted.
    files = files_of(installation, "other")
    assert files_holding(files, PLANTED) == files_holding(files, facts["deleted"]) == []
    assert files_holding(files, BYSTANDER)


def check_champions(api, facts):
    body, queued = facts["queued"]["deliveries"]
    assert api.get(f"deliveries/{queued['delivery_id']}")["status"] == "ready"
    [promotion] = api.get(f"promotions?status=champion&model_id={body['model_id']}")["items"]
    monitor_id = api.create("monitors", {"report_id": promotion["report_id"]})["monitor_id"]
    assert api.wait(f"monitors/{monitor_id}")["status"] == "ready"


def check_keys(http, facts):
    viewer, revoked = Api(http, facts["viewer_key"]), Api(http, facts["revoked_key"])
    report = f"evaluations/{facts['report_id']}"
    assert viewer.request("GET", report).status_code == 200
    assert viewer.post("evaluations", facts["body"]).status_code == 403
    assert revoked.request("GET", report).status_code == 401
    assert Api(http, facts["other_key"]).request("GET", report).status_code == 404


def check_pages(http, facts):
    sign_in(http, facts["password"])
    for path in facts["answers"]:
        collection, record_id = path.split("/")
        if collection == "evaluations":
            pages = [f"reports/{record_id}", f"admin/evaluations/evaluation/{record_id}/change/"]
        else:
            pages = [] if collection in ("uploads", "usage") else [path]
        for page in pages:
            assert record_id in http.get(f"/{page}", follow_redirects=True).raise_for_status().text


def check_reports(api, facts):
    outcomes = {}
    for report_id in facts["verified"]:
        verification = api.create(f"evaluations/{report_id}:verify")["verification_id"]
        outcomes[report_id] = api.wait(f"verifications/{verification}")["outcome"]
    moved = {facts["named_reports"]["confidence"]: "engine_changed"}
    assert outcomes == dict.fromkeys(facts["verified"], "reproduced") | moved
    old = facts["answers"][f"evaluations/{facts['report_id']}"]["report"]
    new = api.evaluate(**facts["body"], seed=1)["report"]
    assert new["verdict"]["overall"] == old["verdict"]["overall"] == "pass"


def check_deleting(installation, api, facts):
    rows = f"customer_id,scored_at,score\n{facts['deleted']},{MARCH},1\n{BYSTANDER},{MARCH},0\n"
    assert api.register("comparator", rows.encode())["row_count"] == 1
    assert files_holding(installation.folder, PLANTED)
    assert delete(api)["status"] == "completed"
    assert files_holding(installation.folder, PLANTED) == []
    stored = dict(sql(installation, "SELECT id, report_json FROM evaluations_evaluation"))
    assert facts["reports"].items() <= stored.items()


def test_an_earlier_engines_report_is_reproduced_unless_it_has_moved_or_was_altered(installation):
    facts = unpack(installation)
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
