"""Promoted models become champions. Of several on one label, the last to be promoted does."""

from typing import Any

from django.db import migrations

from tessera_core.projects.ids import new_id

# A list that is still queued was asked for before there were any.
FINDINGS = ["another_scale", "constant", "reversed", "far_fewer_entities", "far_older_scores"]


def crown(apps: Any, schema_editor: Any) -> None:
    promotions = apps.get_model("deliveries", "Promotion").objects
    audit = apps.get_model("projects", "AuditEntry").objects.filter(action="model.promoted")
    entries = {each.subject: each for each in audit.order_by("created_at")}
    promoted = apps.get_model("evaluations", "Model").objects.filter(promotion__gate="passed")
    last: dict[str, Any] = {}
    for model in sorted(promoted, key=lambda each: (entries.get(each.id) or each).created_at):
        entry = entries.get(model.id)
        since = (entry or model).created_at
        reports = [*model.evaluations.filter(gate="passed").order_by("updated_at"), model.promotion]
        for label_id, report in {n: each for each in reports for n in _gated(each)}.items():
            if previous := last.get(label_id):
                promotions.filter(id=previous.id).update(status="replaced", ended_at=since)
            last[label_id] = promotions.create(
                id=new_id("prm"),
                created_at=since,
                environment_id=model.environment_id,
                label_id=label_id,
                model=model,
                evaluation=report,
                promoted_by=entry.actor if entry else "automatic",
                previous=previous,
            )
    queued = apps.get_model("deliveries", "Delivery").objects.filter(status="building")
    queued.update(accepted=FINDINGS)


def _gated(report: Any) -> list[str]:
    labels = list(report.target_files.values_list("label_id", flat=True))
    return list(report.protocol.declared_terms["gating_labels"]) if report.protocol else labels


class Migration(migrations.Migration):
    dependencies = [
        ("deliveries", "0003_champions_and_checks"),
        ("protocols", "0005_terms_together"),
    ]

    operations = [migrations.RunPython(crown, migrations.RunPython.noop, elidable=True)]
