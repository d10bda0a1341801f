"""The job that computes a report again from its stored inputs, and compares the two."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import msgspec

from evaluations.checks import Artifacts
from evaluations.erasure import erased_input
from evaluations.inputs import KNOWN_ENGINES, Fits, Inputs
from evaluations.models import Evaluation, Verification
from evaluations.report.assembly import build_reports
from evaluations.report.verdict import headline
from metrics_core import ENGINE_VERSION
from tessera_core.canonical import fingerprint
from tessera_core.entities.coordination import after_erasures
from tessera_core.jobs.failures import JobFailure
from tessera_core.jobs.runner import Attempt
from tessera_core.learners.checks import load_check
from tessera_core.projects.archivable import Archivable
from tessera_core.tables.violations import UnusableFile
from tessera_core.uploads import storage
from tessera_core.wording import listed

Json = dict[str, Any]
Outcome = Verification.Outcome

_MOST_DIFFERENCES = 6
_FIRST_ENGINES = ("1", "2")
_ENGINES_WITHOUT_GROUPS = (*_FIRST_ENGINES, "3")
_FILE_FAULTS = {"file_missing", "file_fingerprint_mismatch"}
_NO_OPENMP = "openmp_missing"
_NOT_REPEATABLE = "The report is intact, but {}, so it cannot be computed again."
TOLERANCE = 1e-9

# Another engine may word these differently. A headline is no mere wording, and is always compared.
_PROSE = {"warnings", "message", "point_in_time"}
# A later engine's reports have more fields, but to lack one of these is to say something else.
_TELLING = {
    *("verdict", "claim", "kind", "decision", "beats_at_margin", "reason", "withheld", "worse"),
    *("comparators", "slice", "model", "arm_value", "arm_ci95", "delta", "delta_ci95"),
    *("overall", "headline", "criteria", "margin", "gates", "status", "labels", "value", "ci95"),
}


@after_erasures
def verify(verification: Verification, attempt: Attempt) -> None:
    result = _judge(verification.evaluation, attempt)
    attempt.succeed(status=Verification.Status.SUCCEEDED, **result)


def _judge(evaluation: Evaluation, attempt: Attempt) -> Json:
    stored = msgspec.json.decode(evaluation.report_json)
    if fingerprint(stored) != evaluation.fingerprint:
        return _result(Outcome.MISMATCH, "The stored report is not the one that was fingerprinted.")
    overall, [gate, *_] = stored.get("verdict", {}).get("overall", ""), stored.get("gates") or [{}]
    if (overall, gate.get("status", "")) != (evaluation.overall, evaluation.gate):
        return _result(Outcome.MISMATCH, "The report's verdict is not the one that was recorded.")
    inputs = Inputs.of(evaluation)
    read: list[Archivable] = [inputs.dataset, *inputs.all_score_files]
    if purged := [each.id for each in read if each.purged_at]:
        cause = f"the stored files of {listed(purged)} were purged"
        return _result(Outcome.INPUTS_PURGED, _NOT_REPEATABLE.format(cause))
    if erased := erased_input(evaluation, inputs):
        cause = f"a deletion has since rewritten the {' '.join(erased)}"
        return _result(Outcome.CHANGED_BY_ERASURE, _NOT_REPEATABLE.format(cause))
    engine = stored["evaluation_basis"]["engine_version"]
    if not (requested := inputs.as_requested(evaluation, lambda each: each.report_id)):
        if engine not in KNOWN_ENGINES:
            return _failed(engine, "This one cannot compute it again.")
        changed = "The record of an input has changed since the report was computed."
        return _result(Outcome.MISMATCH, changed)
    # A report cannot claim an earlier engine than its id does, to be judged more loosely.
    # It may name a later one, if it waited in the queue through an upgrade.
    if engine not in KNOWN_ENGINES[: KNOWN_ENGINES.index(requested.engine) + 1]:
        return _result(Outcome.MISMATCH, "The report names an engine that did not compute it.")
    return _compare(evaluation, stored, requested, attempt)


def _compare(evaluation: Evaluation, stored: Json, inputs: Inputs, attempt: Attempt) -> Json:
    """A fit may come out a little differently on another machine or engine, and move many numbers.

    The stored fits must then give the report's numbers, and the new ones its decisions.
    """
    engine = stored["evaluation_basis"]["engine_version"]
    same_engine = engine == ENGINE_VERSION

    def computed(fits: Fits) -> tuple[Json, Artifacts]:
        given = replace(inputs, fits=fits, by_entity=engine in _ENGINES_WITHOUT_GROUPS)
        reports = build_reports(given, report_progress=attempt.report_progress)
        report = reports.asked
        if (verdict := report.verdict) and engine in _FIRST_ENGINES:  # They sought no other losses.
            verdict.headline = headline(inputs, verdict.criteria, [], report.comparators or [])
        plain: Json = msgspec.json.decode(msgspec.json.encode(report))
        plain["evaluation_basis"]["engine_version"] = engine
        return plain, reports.artifacts

    skips = _skips(stored)
    # That is a fact about the machine that made the report, and none about its inputs.
    unloadable = {key: reason for key, reason in skips.items() if reason == _NO_OPENMP}
    fits: Artifacts = {}
    try:
        refitted, refits = computed(unloadable)
        again = alike = refitted
        if any(differences(stored, refitted, same_engine=same_engine)):
            fits = _stored_fits(evaluation)
            if fits or (skips and not same_engine):
                again, _ = computed({**(unloadable if same_engine else skips), **fits})
            if engine in _FIRST_ENGINES and (unweighted := _unweighted(refits)):
                alike, _ = computed({**unloadable, **unweighted})
    except (JobFailure, UnusableFile) as error:
        if isinstance(error, JobFailure) and error.record["reason"] in _FILE_FAULTS:
            return _result(Outcome.MISMATCH, str(error))
        return _failed(engine, str(error))
    if any(why == _NO_OPENMP != skips.get(key) for key, why in _skips(refitted).items()):
        raise JobFailure(
            _NO_OPENMP,
            "This machine cannot fit the report's gbdt check. Install the OpenMP library "
            "(libgomp1 or libomp), and verify again.",
        )

    result = {"recomputed_fingerprint": fingerprint(refitted)}
    if same_engine and result["recomputed_fingerprint"] == evaluation.fingerprint:
        same = "Computed again from its stored inputs, the report is the same."
        return result | _result(Outcome.VERIFIED, same)
    if places := _some(differences(stored, again, same_engine=same_engine)):
        return result | _failed(engine, f"Computed again, the report differs at {places}.")
    if places := _some(refit_differences(stored, refitted, alike)):
        moved = f"With its reference checks fitted again, the report differs in {places}."
        return result | _failed(engine, moved)
    how = _how_reproduced(stored, refitted, engine, by_stored_fits=bool(fits))
    return result | _result(Outcome.REPRODUCED, how)


def _skips(report: Json) -> dict[tuple[str, str], str]:
    return {
        (entry["label"], block["arm"]): entry["skip_reason"]
        for block in report["baselines"]
        for entry in block["labels"]
        if "skip_reason" in entry
    }


def _stored_fits(evaluation: Evaluation) -> Artifacts:
    fits = {}
    for artifact in evaluation.artifacts.all():
        *_, label_id, check, _ = artifact.storage_key.split("/")
        file = storage.StoredFile(artifact.storage_key, artifact.fingerprint)
        fits[label_id, check] = storage.read_verified(file, owner_id=evaluation.id)
    return fits


def _unweighted(refits: Artifacts) -> Artifacts:
    """Multiclass checks as the first engines used them, choosing the likeliest class."""
    return {
        key: replace(fitted, class_weights=None).artifact()
        for key, artifact in refits.items()
        if (fitted := load_check(artifact)).class_weights
    }


def _how_reproduced(stored: Json, again: Json, engine: str, *, by_stored_fits: bool) -> str:
    sentences = [
        "Computed again from the same inputs, the report has the same decisions and headline, and "
        f"every number agrees to within {TOLERANCE:.9f} (of its size, above 1)."
    ]
    if by_stored_fits:
        sentences.append(
            "That is with its reference checks as they were stored. Fitted again, each lies "
            "within its 95% interval and leads to the same decisions."
        )
    if engine != ENGINE_VERSION:
        sentences.append(f"{_engines(engine)} Warnings and newer fields are not compared.")
        known, now = ({each["reason"] for each in one["warnings"]} for one in (stored, again))
        if more := [f"`{reason}`" for reason in sorted(now - known)]:
            sentences.append(f"This engine would also warn of {listed(more)}.")
        losses = again.get("verdict", {}).get("losses")
        if losses and "losses" not in stored["verdict"]:
            metrics = listed(sorted({each["metric"] for each in losses}))
            sentences.append(f"This engine would add that the model is proven worse on {metrics}.")
    return " ".join(sentences)


def _failed(engine: str, why: str) -> Json:
    """Under another engine, a change to the method cannot be told from one to the report."""
    if engine == ENGINE_VERSION:
        return _result(Outcome.MISMATCH, why)
    advice = "Verify it with the release that made it, or evaluate again for today's verdict."
    return _result(Outcome.ENGINE_CHANGED, f"{_engines(engine)} {why} {advice}")


def _engines(engine: str) -> str:
    return f"The report is from engine {engine}, and this is engine {ENGINE_VERSION}."


def _some(places: Iterable[str]) -> str:
    return ", ".join(islice(places, _MOST_DIFFERENCES))


def _result(outcome: Outcome, explanation: str) -> Json:
    return {"outcome": outcome, "explanation": explanation}


def differences(stored: Any, again: Any, *, same_engine: bool) -> Iterator[str]:
    """The paths at which two reports, as plain JSON values, disagree. The verdict's are first."""

    def is_compared(key: str, block: Json) -> bool:
        return same_engine or (key not in _PROSE and (key in block or key in _TELLING))

    def within(old: Any, new: Any, path: str) -> Iterator[str]:
        if isinstance(old, dict) and isinstance(new, dict):
            for key in sorted(old | new, key=lambda key: key not in ("verdict", "overall")):
                if is_compared(key, old):
                    yield from within(old.get(key), new.get(key), f"{path}.{key}")
        elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
            for index, (first, second) in enumerate(zip(old, new, strict=True)):
                yield from within(first, second, f"{path}[{index}]")
        elif not _agree(old, new):
            yield path

    return within(stored, again, "report")


def refit_differences(stored: Json, refitted: Json, alike: Json) -> Iterator[str]:
    """Where checks fitted anew decide otherwise, or fall outside the stored ones' intervals.

    In `alike`, the new fits choose a class as the stored report's engine did.
    """
    if _decisions(stored) != _decisions(refitted):
        yield "its decisions"
    for old, new in zip(stored["baselines"], alike["baselines"], strict=True):
        for before, now in zip(old["labels"], new["labels"], strict=True):
            if before["status"] != now["status"] or not _lies_within(before, now):
                yield f"the {old['arm']} check on {before['label']}"


def _agree(old: Any, new: Any) -> bool:
    if isinstance(old, float) and isinstance(new, float):
        return math.isclose(old, new, rel_tol=TOLERANCE, abs_tol=TOLERANCE)
    return bool(old == new) and isinstance(old, bool) == isinstance(new, bool)


def _decisions(report: Json) -> list[Any]:
    verdict = report.get("verdict", {})
    return [
        verdict.get("overall"),
        [criterion.get("decision") for criterion in verdict.get("criteria", ())],
        [gate["status"] for gate in report.get("gates", ())],
    ]


def _lies_within(stored_check: Json, refitted: Json) -> bool:
    old, new = stored_check.get("baseline_metric"), refitted.get("baseline_metric")
    if not (old and new):
        return old == new
    low, high = old["ci95"]
    return _agree(old["value"], new["value"]) or bool(low <= new["value"] <= high)
