"""The job that computes a report again from its stored inputs, and compares the two."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import msgspec

from evaluations.erasure import erased_input
from evaluations.inputs import Inputs
from evaluations.models import Verification
from evaluations.report.assembly import build_report
from foundation.canonical import fingerprint
from foundation.entities.turns import after_erasures
from foundation.jobs.failures import JobFailure
from foundation.jobs.runner import Attempt
from metrics_core import ENGINE_VERSION

_MOST_DIFFERENCES = 10


@after_erasures
def verify(verification: Verification, attempt: Attempt) -> None:
    attempt.succeed(status=Verification.Status.SUCCEEDED, **_compare(verification, attempt))


def _compare(verification: Verification, attempt: Attempt) -> dict[str, Any]:
    evaluation = verification.evaluation
    stored = msgspec.json.decode(evaluation.report_json)
    if fingerprint(stored) != evaluation.fingerprint:
        return _mismatch("The stored report is not the one that was fingerprinted.")
    engine = stored["evaluation_basis"]["engine_version"]
    if engine != ENGINE_VERSION:
        return {
            "outcome": Verification.Outcome.ENGINE_CHANGED,
            "explanation": f"The report is intact, but was computed by engine {engine}, and this "
            f"is engine {ENGINE_VERSION}. Verify it with the release that made it.",
        }
    inputs = Inputs.of(evaluation)
    if erased := erased_input(evaluation, inputs):
        return {
            "outcome": Verification.Outcome.CHANGED_BY_ERASURE,
            "explanation": "The report is intact, but a deletion has since rewritten the "
            f"{' '.join(erased)}, so it cannot be computed again.",
        }
    if inputs.report_id != evaluation.id:
        return _mismatch("The record of an input has changed since the report was computed.")
    try:
        report = build_report(inputs, report_progress=attempt.report_progress, keep=lambda *_: None)
    except JobFailure as failure:
        return _mismatch(str(failure))
    recomputed = msgspec.to_builtins(report)
    result = {"recomputed_fingerprint": fingerprint(recomputed)}
    if result["recomputed_fingerprint"] != evaluation.fingerprint:
        paths = ", ".join(islice(_differences(stored, recomputed, "report"), _MOST_DIFFERENCES))
        return result | _mismatch(f"Computed again, the report differs at {paths}.")
    explanation = "Computed again from its stored inputs, the report is the same."
    return result | {"outcome": Verification.Outcome.VERIFIED, "explanation": explanation}


def _mismatch(explanation: str) -> dict[str, Any]:
    return {"outcome": Verification.Outcome.MISMATCH, "explanation": explanation}


def _differences(old: Any, new: Any, path: str) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _differences(old.get(key), new.get(key), f"{path}.{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from _differences(*pair, f"{path}[{index}]")
    elif old != new:
        yield path
