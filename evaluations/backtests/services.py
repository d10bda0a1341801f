from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from django.db import transaction

from evaluations.backtests.models import Backtest
from evaluations.inputs import Inputs
from evaluations.runtime import Workload
from evaluations.services import gather_inputs, launch, request_of_failed
from tessera_core.canonical import fingerprint, rfc3339
from tessera_core.errors import InvalidArgument
from tessera_core.projects.access import Actor
from tessera_core.projects.ids import derived_id


@transaction.atomic
def request_backtest(
    actor: Actor, *, protocol_id: str, origins: Sequence[str] = (), **request: Any
) -> Backtest:
    """Takes what an evaluation does. Without `origins`, each prediction time is one.

    A repeat returns the same backtest, and relaunches it only if it failed.
    """
    inputs = gather_inputs(actor, protocol_id=protocol_id, **request)
    for file in inputs.target_files:
        if file.label.is_timeless:
            raise InvalidArgument(
                "label_has_no_times",
                f"The targets of {file.label.name!r} have no times, so they have no periods.",
                label=file.label_id,
            )
    in_order = sorted({rfc3339(datetime.fromisoformat(each)) for each in origins})
    workload = Workload.of(inputs)
    if inputs.protocol and inputs.protocol.terms["reference_checks"]:  # fitted in every period
        workload = replace(workload, row_count=workload.row_count * max(len(in_order), 1))
    backtest, _ = launch(
        actor, Backtest, inputs, workload, id=backtest_id(inputs, in_order), origins=in_order
    )
    return backtest


def backtest_id(inputs: Inputs, origins: Sequence[str]) -> str:
    return derived_id(Backtest.id_prefix, fingerprint([inputs.report_id, list(origins)]))


def relaunch_backtest(actor: Actor, backtest_id: str) -> Backtest:
    """The same backtest, or a new one if an erasure or an upgrade has changed its inputs."""
    failed = actor.get(Backtest.objects.defer("report_json"), backtest_id)
    return request_backtest(actor, origins=failed.origins, **request_of_failed(failed))
