"""The notification of a verdict. It leaves out the headline, which may name slices and classes."""

from evaluations.models import Run
from evaluations.report.schema import ModelReport
from metrics_core.blocks import Block
from tessera_core.notifications.models import Notification
from tessera_core.notifications.services import notify


def announce_verdict(run: Run, report: Block) -> None:
    """Call it once the report is stored. A leaderboard is announced once, by its first place."""
    board = report.leaderboard if isinstance(report, ModelReport) else None
    run_id = board.first_report_id if board else run.id
    if board and Notification.objects.filter(event="verdict", subject_id=run_id).exists():
        return
    decided = type(run)._default_manager.filter(id=run_id).exclude(overall="")
    first = decided.select_related("model").defer("report_json").first()
    if not (first and first.model):
        return
    kind = first._meta.model_name
    among = f", the first of {board.n_candidates} candidates" if board else ""
    notify(
        first.environment_id,
        "verdict",
        first.id,
        f"{first.title}: the {kind} of the model “{first.model.name}”{among}.",
        kind=kind,
        overall=first.overall,
        model_id=first.model_id,
        protocol_id=first.protocol_id,
        n_candidates=board.n_candidates if board else 1,
    )
