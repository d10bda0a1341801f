"""A real evaluation on the CDNOW data, through the same services as the API."""

import lzma
from importlib.resources import files
from io import BytesIO
from typing import Any, TypeVar

from django.contrib.auth.models import User

from comparators.services import register_comparator
from evaluations.models import Evaluation
from evaluations.services import register_model, request_evaluation
from foundation.datasets import services as datasets
from foundation.jobs.models import JobSubject
from foundation.jobs.runner import finish
from foundation.projects.access import Actor
from foundation.projects.models import Project, Role
from foundation.projects.services import create_user
from foundation.uploads.services import open_upload, receive_bytes
from protocols.criteria import CHECKS
from protocols.services import declare_protocol

CREDIT = (
    "Which of 23,570 CDNOW customers will buy again within 90 days?\n"
    "Data: Fader and Hardie (2001), as shipped in the lifetimes package."
)
# The score files are for the last three. The reference checks learn from the first three.
PREDICTION_MONTHS = ("1997-05", "1997-06", "1997-07", "1997-10", "1998-01", "1998-04")
USERNAME = "tessera-demo"

Subject = TypeVar("Subject", bound=JobSubject)


def run_demo(actor: Actor) -> Evaluation:
    label_id = _define_label(actor)
    comparators = [
        _finished(register_comparator(actor, **_score_file(actor, name)))
        for name in ("recency", "bgnbd")
    ]
    protocol = declare_protocol(
        actor,
        name="CDNOW repurchase",
        provenance="exploratory",
        label_ids=[label_id],
        metrics=["auc"],
        reference_checks=CHECKS,
        comparator_ids=[comparator.id for comparator in comparators],
        banding_policy={
            "bands": [
                {"band": "high", "min_score": 0.7},
                {"band": "medium", "min_score": 0.4},
                {"band": "low", "min_score": 0.0},
            ],
            "list_size": 2000,
            "alert_budget": 500,
        },
    )
    split = {"method": "temporal", "test_from": "1997-10-01T00:00:00.000000Z"}
    dataset = _finished(
        datasets.start_build(actor, entity_type="customer", label_ids=[label_id], split=split)
    )
    model = _finished(register_model(actor, **_score_file(actor, "gbdt")))
    return _finished(
        request_evaluation(actor, model_id=model.id, protocol_id=protocol.id, dataset_id=dataset.id)
    )


def demo_user(project: Project, *, by: str) -> User:
    return User.objects.filter(username=USERNAME).first() or create_user(
        USERNAME, password=None, project=project, role=Role.VIEWER, superuser=False, by=by
    )


def _define_label(actor: Actor) -> str:
    source = datasets.create_source(
        actor,
        name="CDNOW purchases",
        entity_type="customer",
        kind="events",
        column_mapping={
            "entity_id": "customer_id",
            "occurred_at": "occurred_at",
            "values": ["cds", "amount"],
        },
    )
    _finished(datasets.complete_upload(actor, _upload(actor, "events"), source_id=source.id))
    label = datasets.define_label(
        actor,
        name="repurchased_90d",
        entity_type="customer",
        task="binary",
        definition={
            "kind": "event_window",
            "source_id": source.id,
            "horizon_days": 90,
            "aggregate": "any",
            "anchors": {"at": [f"{month}-01T00:00:00Z" for month in PREDICTION_MONTHS]},
        },
    )
    return label.id


def _score_file(actor: Actor, name: str) -> dict[str, Any]:
    return {
        "name": name,
        "upload_id": _upload(actor, name),
        "column_mapping": {"entity_id": "customer_id", "as_of": "scored_at", "score": "score"},
    }


def _upload(actor: Actor, name: str) -> str:
    data = lzma.decompress((files(__name__) / "cdnow" / f"{name}.csv.xz").read_bytes())
    upload = open_upload(actor, file_name=f"{name}.csv", format="csv")
    return receive_bytes(upload, stream=BytesIO(data), size=len(data)).id


def _finished(subject: Subject) -> Subject:
    finish(subject)
    if subject.failure:
        raise RuntimeError(f"{subject.id} failed. {subject.failure['message']}")
    return subject
