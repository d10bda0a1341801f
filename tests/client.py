"""The API as a pipeline would use it, in this process or over a socket."""

import time

import polars as pl

UNSETTLED = {"pending", "building", "running", "syncing"}
SCORE_MAPPING = {"entity_id": "customer_id", "as_of": "scored_at", "score": "score"}
EVERYONE = {"method": "entity_hash", "test": 1.0}
HALF = {"method": "entity_hash", "train": 0.5, "test": 0.5}


class Api:
    def __init__(self, http, key, run_jobs=None):
        self.http = http
        self.key = key
        self.run_jobs = run_jobs or (lambda: time.sleep(0.02))

    def request(self, method, path, headers=None, **options):
        headers = {"Authorization": f"Bearer {self.key}", **(headers or {})}
        return self.http.request(method, f"/v1/{path}", headers=headers, **options)

    def post(self, path, body=None, **options):
        return self.request("POST", path, json=body, **options)

    def get(self, path):
        response = self.request("GET", path)
        assert response.status_code == 200, response.text
        return response.json()

    def create(self, path, body=None):
        response = self.post(path, body)
        assert response.status_code in (201, 202), response.text
        return response.json()

    def wait(self, path):
        deadline = time.monotonic() + 600
        while (record := self.get(path))["status"] in UNSETTLED:
            assert time.monotonic() < deadline, record
            self.run_jobs()
        return record

    def upload(self, data, **fields):
        upload = self.create("uploads", {"file_name": "file", "format": "csv", **fields})
        response = self.http.put(upload["upload_url"], content=data)
        assert response.status_code == 200, response.text
        return upload["upload_id"]

    def source(self, **fields):
        body = {
            "name": "outcomes",
            "entity_type": "customer",
            "kind": "table",
            "column_mapping": {"entity_id": "customer_id"},
        }
        return self.create("sources", body | fields)["source_id"]

    def add_file(self, source_id, data, **fields):
        upload_id = self.upload(data, source_id=source_id, **fields)
        self.create(f"uploads/{upload_id}:complete")
        return self.wait(f"uploads/{upload_id}")

    def label(self, source_id, column="outcome", features=(), **fields):
        body = label_body(source_id, column) | fields
        if features:
            body["source"]["feature_columns"] = features
        return self.create("labels", body)["label_id"]

    def events(self, *files, options=None, name="events", **mapping):
        mapping = {"entity_id": "customer_id", "occurred_at": "occurred_at", **mapping}
        source_id = self.source(
            name=name, kind="events", column_mapping=mapping, options=options or {}
        )
        for data in files:
            upload = self.add_file(source_id, data)
            assert upload["status"] == "synced", upload
        return source_id

    def derived_label(self, source_id, aggregate, **window):
        return self.create("labels", derived_body(source_id, aggregate, **window))["label_id"]

    def download(self, path, **query):
        response = self.request("GET", path, params={"format": "parquet", **query})
        assert response.status_code == 200, response.text
        return pl.read_parquet(response.content)

    def label_of(self, data, column="outcome", **fields):
        source_id = self.source()
        assert self.add_file(source_id, data)["status"] == "synced"
        return self.label(source_id, column, **fields)

    def register(self, kind, data, *, format="csv", **fields):
        upload_id = self.upload(data, format=format)
        body = {"name": kind, "upload_id": upload_id, "column_mapping": SCORE_MAPPING} | fields
        return self.wait(f"{kind}s/{self.create(f'{kind}s', body)[f'{kind}_id']}")

    def comparator(self, data, **fields):
        return self.register("comparator", data, **fields)["comparator_id"]

    def model(self, data, **fields):
        return self.register("model", data, **fields)["model_id"]

    def protocol(self, labels, comparators, **fields):
        return self.create("protocols", protocol_body(labels, comparators) | fields)["protocol_id"]

    def build(self, labels, **fields):
        body = {"entity_type": "customer", "labels": labels, "split": EVERYONE} | fields
        return self.wait(f"datasets/{self.create('datasets', body)['dataset_id']}")

    def evaluate(self, **body):
        path = "evaluations" if "model_id" in body else "evaluations:baseline"
        return self.wait(f"evaluations/{self.create(path, body)['report_id']}")


def label_body(source_id, column="outcome"):
    return {
        "name": column,
        "entity_type": "customer",
        "task": "binary",
        "source": {
            "kind": "label_table",
            "source_id": source_id,
            "entity_id_column": "customer_id",
            "value_column": column,
            "observed_at_column": "observed_at",
        },
    }


def derived_body(source_id, aggregate, **window):
    task = "binary" if aggregate in ("any", "none") else "regression"
    return {
        "name": aggregate,
        "entity_type": "customer",
        "task": "multiclass" if "classes" in window else task,
        "source": {
            "kind": "event_window",
            "source_id": source_id,
            "aggregate": aggregate,
            **window,
        },
    }


def protocol_body(labels, comparators):
    return {
        "name": "the test",
        "provenance": "production",
        "labels": labels,
        "metrics": ["auc"],
        "comparator_ids": comparators,
    }


def refusal(response):
    """The status, code and reason of an error, once it is seen to be in the envelope."""
    error = response.json()["error"]
    assert set(error) == {"code", "message", "details"}
    assert error["message"]
    return response.status_code, error["code"], error["details"][0]["reason"]


def invalid(reason):
    return 400, "invalid_argument", reason


def precondition(reason):
    return 400, "failed_precondition", reason
