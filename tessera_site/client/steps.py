"""The API's actions one by one, from a source to a delivered list. Each waits for its job."""

from abc import abstractmethod
from collections.abc import Iterator
from concurrent.futures import Future
from datetime import datetime
from typing import Any, Literal, Unpack
from urllib.parse import quote, urlencode

import msgspec

from tessera_core.datasets.declarations import NewSource
from tessera_core.errors import InvalidArgument
from tessera_site.client.failures import Json, succeeded
from tessera_site.client.files import Table
from tessera_site.client.suites import SuiteClient

FileFormat = Literal["csv", "parquet"]


class StepClient(SuiteClient):
    """A method's keywords are the fields of its route, and it returns the record as JSON."""

    def create_source(self, *tables: Table, **fields: Unpack[NewSource]) -> Json:
        source = self.post("sources", as_json(dict(fields)))
        for table in tables:
            self.add_file(source["source_id"], table)
        return source

    def add_file(
        self, source_id: str, table: Table, *, exported_at: str | datetime | None = None
    ) -> Json:
        path = f"uploads/{self.upload(table, for_source=True)}:complete"
        return self._run(path, given(source_id=source_id, exported_at=exported_at), "upload")

    def withdraw_file(self, upload_id: str) -> Json:
        return self.post(f"{path_of('uploads', upload_id)}:withdraw")

    def define_label(self, **fields: Any) -> Json:
        return self.post("labels", as_json(fields))

    def declare_protocol(self, **fields: Any) -> Json:
        return self.post("protocols", as_json(fields))

    def build_dataset(self, **fields: Any) -> Json:
        return self._run("datasets", as_json(fields), "dataset")

    def targets(self, dataset_id: str, split: str = "train", format: FileFormat = "csv") -> bytes:
        query = urlencode({"split": split, "format": format})
        return self._download(f"{path_of('datasets', dataset_id)}/targets?{query}")

    def register_comparator(self, table: Table, **fields: Any) -> Json:
        body = as_json(fields) | {"upload_id": self.upload(table)}
        return self._run("comparators", body, "comparator")

    def register_model(self, table: Table, **fields: Any) -> Json:
        return self._run("models", as_json(fields) | {"upload_id": self.upload(table)}, "model")

    def records(self, collection: str, **filters: str) -> Iterator[Json]:
        """All of a kind, such as `models`, newest first."""
        while True:
            page = self.get(f"{quote(collection, safe='')}?{urlencode(filters)}")
            yield from page["items"]
            if not page["next_page_token"]:
                return
            filters["page_token"] = page["next_page_token"]

    def evaluation(self, report_id: str) -> Json:
        return self.get(path_of("evaluations", report_id))

    @abstractmethod
    def get(self, path: str) -> Json: ...

    @abstractmethod
    def post(self, path: str, body: Json | None = None) -> Json: ...

    @abstractmethod
    def wait(self, path: str) -> Json: ...

    @abstractmethod
    def _download(self, path: str) -> bytes: ...

    def _run(self, path: str, body: Json, kind: str) -> Json:
        """Starts a job, and gives its record of that kind once it has succeeded."""
        return succeeded(self.wait(f"{kind}s/{self.post(path, body)[f'{kind}_id']}"))


def path_of(collection: str, record_id: str) -> str:
    return f"{collection}/{quote(record_id, safe='')}"


def given(**fields: Any) -> Json:
    return as_json({name: value for name, value in fields.items() if value is not None})


def as_json(request: Json) -> Json:
    """Times become text, NumPy's numbers plain ones, and uploads their ids."""
    try:
        body: Json = msgspec.json.decode(msgspec.json.encode(request, enc_hook=_plain))
    except (AttributeError, RecursionError, TypeError, ValueError) as error:
        raise InvalidArgument(
            "invalid_value", f"The request cannot be written as JSON: {error}"
        ) from None
    return body


def _plain(value: Any) -> Any:
    return value.result() if isinstance(value, Future) else value.item()
