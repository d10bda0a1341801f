"""Two servers and two workers, on PostgreSQL, each broker and a versioned bucket."""

import signal
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import psycopg
from prometheus_client.parser import text_string_to_metric_families

from tests.client import SCORE_MAPPING, refusal
from tests.cluster import METRICS_TOKEN, probe
from tests.installation import eventually
from tests.shop import csv

ERASED = "c-1007"


def samples(api, name, **labels):
    answer = api.http.get("/metrics", headers={"Authorization": f"Bearer {METRICS_TOKEN}"})
    return sum(
        sample.value
        for family in text_string_to_metric_families(answer.text)
        for sample in family.samples
        if sample.name == name and labels.items() <= sample.labels.items()
    )


def test_from_files_to_a_verdict_and_an_erasure(cluster_on, each_broker, store, shop):
    cluster = cluster_on(each_broker, TESSERA_WORKER_THREADS="1")
    for _ in range(2):  # All four race to migrate the empty database.
        cluster.add_server()
        cluster.add_worker()
    cluster.wait_until_ready()
    api = cluster.api(cluster.key("shop"))
    body = shop.prepare(api, shop.scores(1), model=shop.scores(3))

    together = Barrier(20)

    def request(_):
        together.wait()
        return api.create("evaluations", body)["report_id"]

    with ThreadPoolExecutor(20) as pool:
        [report_id] = set(pool.map(request, range(20)))
    assert api.wait(f"evaluations/{report_id}")["overall"] == "pass"
    jobs = cluster.query("select attempts from jobs_job where subject_id = %s", report_id)
    assert jobs == [(1,)]
    assert [each["subject"] for each in api.get("usage")["items"]] == [report_id]

    others = [api.create("evaluations", body | {"seed": seed}) for seed in range(1, 9)]
    assert {api.wait(f"evaluations/{each['report_id']}")["overall"] for each in others} == {"pass"}
    for worker in cluster.workers:
        assert any(line.get("outcome") == "succeeded" for line in worker.lines())

    def holders():
        return [key for key, data in store.versions(cluster.name) if ERASED.encode() in data]

    assert holders()
    started = api.post(f"entities/customer/{ERASED}:delete")
    deletion_id = started.json()["deletion_id"]
    assert api.wait(f"deletions/{deletion_id}")["status"] == "completed"
    assert holders() == []
    assert not list(cluster.folder.glob("*/files"))

    def logged():
        wanted = started.headers["X-Request-ID"]
        return [line for line in cluster.lines() if line.get("request_id") == wanted]

    eventually(lambda: deletion_id in [line.get("subject_id") for line in logged()])
    assert [line["status"] for line in logged() if "route" in line] == [202]
    assert not any(ERASED in log.read_text() for log in cluster.folder.glob("*.log"))

    posts = {"route": "evaluations-list", "method": "POST", "status": "202"}
    eventually(lambda: samples(api, "tessera_http_requests_total", **posts) == 28)
    assert samples(api, "tessera_workers") == 2

    for member in (*cluster.servers, *cluster.workers):
        member.process.terminate()
    assert [member.process.wait(60) for member in (*cluster.servers, *cluster.workers)] == [0] * 4
    assert cluster.query("select * from jobs_worker") == []
    assert [line for line in cluster.lines() if line["level"] != "info"] == []


def test_each_outage_shows_in_the_probes_and_passes(cluster_on, each_broker, postgres, store, shop):
    cluster = cluster_on(each_broker, TESSERA_WORKER_TIMEOUT_SECONDS="12")
    server, worker = cluster.add_server(), cluster.add_worker()
    cluster.wait_until_ready()
    api = cluster.api(cluster.key("shop"))
    upload_id = api.upload(csv(shop.scores(1)))
    body = {"name": "old", "upload_id": upload_id, "column_mapping": SCORE_MAPPING}

    def states():
        return [probe(server, path) for path in ("livez", "readyz", "healthz")]

    each_broker.stop()
    eventually(lambda: states() == ["ok", "ok", "no_worker"])
    waiting = api.create("comparators", body)["comparator_id"]
    each_broker.start()
    assert api.wait(f"comparators/{waiting}")["status"] == "ready"

    postgres.stop()
    try:
        assert states() == ["ok", "no_database", "no_database"]
        assert refusal(api.post("comparators", body)) == (
            503,
            "unavailable",
            "database_unavailable",
        )
        assert api.http.post("/sign-in").status_code != 500
    finally:
        postgres.start()
    eventually(lambda: states() == ["ok", "ok", "ok"])

    store.gate.close()
    try:
        assert states() == ["ok", "no_storage", "ok"]
        url = api.create("uploads", {"file_name": "a", "format": "csv"})["upload_url"]
        assert refusal(api.http.put(url, content=b"a")) == (
            503,
            "unavailable",
            "storage_unavailable",
        )
        waiting = api.create("comparators", body)["comparator_id"]
        tries = "select excused_attempts from jobs_job where subject_id = %s"
        eventually(lambda: cluster.query(tries, waiting)[0][0] >= 3)
    finally:
        store.gate.open()
    assert api.wait(f"comparators/{waiting}")["status"] == "ready"
    assert worker.is_running


def test_a_job_moves_on_when_its_worker_stops_or_dies(cluster_on, redis, postgres, shop):
    cluster = cluster_on(redis, TESSERA_WORKER_TIMEOUT_SECONDS="6", TESSERA_SHUTDOWN_SECONDS="1")
    cluster.add_server()
    hasty = cluster.add_worker()
    cluster.wait_until_ready()
    api = cluster.api(cluster.key("shop"))
    body = shop.prepare(api, shop.scores(1), model=shop.scores(3))

    def job():
        columns = "state, attempts, excused_attempts"
        return cluster.query(f"select {columns} from jobs_job where subject_id = %s", report_id)[0]

    # Every job that reads entity data looks for deletions first, so this lock holds it mid-run.
    with psycopg.connect(postgres.url(cluster.name)) as holder:
        hasty.process.send_signal(signal.SIGSTOP)
        report_id = api.create("evaluations", body)["report_id"]
        holder.execute("lock table entities_deletion")
        hasty.process.send_signal(signal.SIGCONT)
        eventually(lambda: job() == ("running", 1, 0))
        doomed = cluster.add_worker()
        hasty.process.terminate()
        assert hasty.process.wait(60) == 0

        eventually(lambda: job() == ("running", 2, 1))
        doomed.kill()
        patient = cluster.add_worker(TESSERA_SHUTDOWN_SECONDS="120")
        eventually(lambda: job() == ("running", 3, 1))
        patient.process.terminate()
        eventually(lambda: "stopping" in patient.log.read_text())
    assert patient.process.wait(120) == 0
    assert job() == ("succeeded", 3, 1)
    assert len(api.get("usage")["items"]) == 1
