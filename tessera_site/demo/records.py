"""Makes the demo's records, and waits for their jobs."""

import lzma
from importlib.resources import files
from io import BytesIO
from typing import Any, Literal, TypeVar, cast

from metrics_core.registry import Task
from tessera_core.datasets import services as datasets
from tessera_core.datasets.declarations import SourceMapping, Split
from tessera_core.jobs.models import JobSubject
from tessera_core.jobs.runner import finish
from tessera_core.projects.access import Actor
from tessera_core.uploads.services import open_upload, receive_bytes

HORIZON_DAYS = 90
SLICE_COLUMNS = ["first_purchase", "purchases_so_far"]

Subject = TypeVar("Subject", bound=JobSubject)

_SPLIT: Split = {"method": "temporal", "test_from": "1997-10-01T00:00:00.000000Z"}


def dataset(actor: Actor, label_id: str, event_source_ids: list[str]) -> str:
    build = datasets.start_build(
        actor,
        entity_type="customer",
        label_ids=[label_id],
        split=_SPLIT,
        event_source_ids=event_source_ids,
    )
    return finished(build).id


def source(
    actor: Actor, name: str, kind: Literal["events", "table"], data: bytes, **mapping: Any
) -> str:
    made = datasets.create_source(
        actor,
        name=f"CDNOW {name}",
        entity_type="customer",
        kind=kind,
        column_mapping=cast(SourceMapping, {"entity_id": "customer_id", **mapping}),
    )
    finished(datasets.complete_upload(actor, upload(actor, name, data), source_id=made.id))
    return made.id


def label(actor: Actor, source_id: str, column: str, task: Task, suffix: str = "") -> str:
    made = datasets.define_label(
        actor,
        name=column + suffix,
        entity_type="customer",
        task=task,
        definition={
            "kind": "label_table",
            "source_id": source_id,
            "entity_id_column": "customer_id",
            "observed_at_column": "observed_at",
            "value_column": column,
            "slice_columns": SLICE_COLUMNS,
        },
        maturation_days=HORIZON_DAYS,
    )
    return made.id


def score_file(actor: Actor, name: str, data: bytes | None = None) -> dict[str, Any]:
    return {
        "name": name,
        "upload_id": upload(actor, name, data or shipped(name)),
        "column_mapping": {"entity_id": "customer_id", "as_of": "scored_at", "score": "score"},
    }


def shipped(name: str) -> bytes:
    return lzma.decompress((files("tessera_site.demo") / "cdnow" / f"{name}.csv.xz").read_bytes())


def upload(actor: Actor, name: str, data: bytes) -> str:
    opened = open_upload(actor, file_name=f"{name}.csv", format="csv")
    return receive_bytes(opened, stream=BytesIO(data), size=len(data)).id


def finished(subject: Subject) -> Subject:
    finish(subject)
    if subject.failure:
        raise RuntimeError(f"{subject.id} failed. {subject.failure['message']}")
    return subject
