from django.core.files.storage import default_storage

from tessera_core.jobs.models import Job
from tessera_core.projects.models import ApiKey
from tests.client import SCORE_MAPPING, invalid, precondition, refusal
from tests.shop import csv
from tests.suites.support import BETTER, NOT_WORSE, compared, register, request, suite


def stored_files(api):
    return default_storage.keys_under(f"{ApiKey.objects.get_from_key(api.key).environment_id}/")


def test_a_comparison_is_identified_by_content(api, connect):
    new, old = register(api, suite(34), name="new"), register(api, suite(34, 4))
    first = compared(api, request(new, old, NOT_WORSE))
    assert (first["overall"], first["decisions"][0]["sizing"]["total_cases"]) == (
        "inconclusive",
        39,
    )

    again = register(api, suite(34).reverse().write_ndjson().encode(), format="jsonl")
    assert (again["run_id"] != new["run_id"], again["fingerprint"]) == (True, new["fingerprint"])
    text = "version: 1\nrules:\n- {metric: ok, margin: 0.050, id: not-worse, kind: non_inferiority}"
    jobs = Job.objects.count()
    assert api.create("comparisons", request(again, old) | {"policy": text}) == first
    assert register(api, suite(34), name="new") == new
    assert Job.objects.count() == jobs

    others = [request(old, new, NOT_WORSE), request(new, old, NOT_WORSE | {"margin": 0.06})]
    assert (
        len({first["fingerprint"], *(compared(api, each)["fingerprint"] for each in others)}) == 3
    )
    assert api.get(f"comparisons?fingerprint={first['fingerprint']}")["items"] == [first]
    rival = connect(project="rival")
    theirs = compared(
        rival, request(register(rival, suite(34)), register(rival, suite(34, 4)), NOT_WORSE)
    )
    assert theirs["fingerprint"] == first["fingerprint"]
    assert theirs["comparison_id"] != first["comparison_id"]


def test_an_upload_is_discarded_whether_or_not_it_could_be_read(
    api, django_capture_on_commit_callbacks
):
    with django_capture_on_commit_callbacks(execute=True):
        runs = [
            register(api, data) for data in (suite(3), suite(3), suite(3)[[0, 0]], suite(3)[[0, 0]])
        ]
    assert [run["status"] for run in runs] == ["ready", "ready", "failed", "failed"]
    assert runs[2]["violations"][0]["reason"] == "duplicate_case_id"
    assert [key.split("/")[1] for key in stored_files(api)] == ["caserun"]
    assert refusal(api.post("comparisons", request(runs[0], runs[2], BETTER))) == precondition(
        "run_not_ready"
    )


def test_an_upload_serves_one_purpose(api):
    def as_scores(upload_id):
        body = {"name": "n", "upload_id": upload_id, "column_mapping": SCORE_MAPPING}
        return api.post("comparators", body)

    run = register(api, suite(3))
    assert api.create("case-runs", {"upload_id": run["upload_id"]}) == run
    assert refusal(as_scores(run["upload_id"])) == precondition("upload_claimed_by_case_run")
    assert refusal(as_scores(api.upload(b"{}", format="jsonl"))) == invalid("unsupported_format")
    scores = as_scores(api.upload(csv(suite(3)))).json()["upload_id"]
    assert refusal(api.post("case-runs", {"upload_id": scores})) == precondition(
        "upload_claimed_by_comparator"
    )


def test_a_faulty_policy_is_refused_and_faulty_data_fails_the_job(api):
    run = register(api, suite(3, stars=[1, 2, 9]))
    response = api.post("comparisons", request(run, run, BETTER | {"metric": "nope"}))
    assert refusal(response) == invalid("invalid_policy")
    assert response.json()["error"]["details"][0]["rule"] == "better"
    failed = compared(api, request(run, run, BETTER, metrics={"stars": {"range": [1, 5]}}))
    assert (failed["status"], failed["reason"]) == ("failed", "score_out_of_range")
    changes = api.request("GET", f"comparisons/{failed['comparison_id']}/changes")
    assert refusal(changes) == precondition("no_result")


def test_the_cases_that_changed_come_worst_first(api):
    new = register(api, b"case_id,ok,latency_ms\na,1,5\n=b,0,9\nc,1,1\nd,1,5\n")
    old = register(api, b"case_id,ok,latency_ms\na,0,5\n=b,1,5\nc,1,5\n")
    path = f"comparisons/{compared(api, request(new, old, BETTER))['comparison_id']}/changes"
    assert api.download(path).select("metric", "case_id", "difference", "change").rows() == [
        ("ok", "=b", -1, "worse"),
        ("ok", "a", 1, "better"),
        ("ok", "d", None, "missing"),
        ("latency_p50", "=b", 4, "worse"),
        ("latency_p50", "c", -4, "better"),
        ("latency_p50", "d", None, "missing"),
    ]
    assert api.request("GET", f"{path}?metric=ok").text.splitlines()[1].startswith("ok,'=b,")
    assert refusal(api.request("GET", f"{path}?metric=x")) == invalid("unknown_metric")
