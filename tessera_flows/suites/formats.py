"""A comparison written out: for the terminal, for a pull request, and for a CI server."""

from collections.abc import Callable, Iterator
from functools import partial

import msgspec

from tessera_core.sections import (
    Cell,
    CiCase,
    ReportSection,
    Row,
    Shown,
    TextTable,
    as_code,
    junit,
    markdown,
    plain_text,
    select,
)
from tessera_core.wording import IN_A_SUITE, explain
from tessera_flows.suites import wording
from tessera_flows.suites.results import Compared, Decided, Measured


def comparison_sections(compared: Compared, wanted: Shown) -> list[ReportSection]:
    """The page draws the verdict and the intervals itself, ahead of these."""
    return select(
        wanted,
        (_lines(compared), Shown.TERMINAL),
        (_tables(compared), Shown.MARKDOWN),
        ([ReportSection(sentences=[_gate(compared)])], Shown.TERMINAL),
        ([ReportSection(sentences=[_heading(compared)])], Shown.MARKDOWN),
    )


def as_text(compared: Compared) -> str:
    return plain_text(comparison_sections(compared, Shown.TERMINAL))


def as_markdown(compared: Compared) -> str:
    return markdown(comparison_sections(compared, Shown.MARKDOWN))


def _lines(compared: Compared) -> Iterator[ReportSection]:
    lines = []
    for name, metric in compared.metrics.items():
        lines.append(" · ".join([f"{name}: {wording.difference(metric)}", *wording.facts(metric)]))
    yield ReportSection(_heading(compared), lines)
    lines = []
    for rule in compared.decisions:
        metric = compared.metrics[rule.metric]
        asked = wording.question(rule, metric)
        lines.append(f"  {rule.id}  {rule.metric}  {asked}  {rule.decision}  {rule.reason}")
        if rule.advice and not _is_left_to_plan(rule, metric):
            lines.append(f"    {rule.advice}")
    yield ReportSection("Decisions", lines)


def _tables(compared: Compared) -> Iterator[ReportSection]:
    code = partial(Cell, style="code")
    rules: list[Row] = []
    notes = []
    for rule in compared.decisions:
        metric = compared.metrics[rule.metric]
        evidence = wording.question(rule, metric), wording.difference(metric)
        decision = Cell(rule.decision, style="strong")
        rules.append([code(rule.id), code(rule.metric), *evidence, decision, code(rule.reason)])
        if rule.sizing:
            notes.append(f"{as_code(rule.id)}: {wording.plan(rule, metric)}")
    notes += [f"Warning: {as_code(warning.message)}" for warning in compared.warnings]
    headings = ["Rule", "Metric", "Asks", "Difference [95%]", "Decision", "Reason"]
    yield ReportSection(_gate(compared), tables=[TextTable(headings, rules)], notes=notes)
    metrics: list[Row] = [
        [code(name), wording.difference(metric), " · ".join(wording.facts(metric))]
        for name, metric in compared.metrics.items()
    ]
    yield ReportSection(tables=[TextTable(["Metric", "Difference [95%]", "Cases"], metrics)])


def as_plan(compared: Compared) -> str:
    undecided = [rule for rule in compared.decisions if rule.decision == "INSUFFICIENT_EVIDENCE"]
    if not undecided:
        summary = "every rule is decided."
    elif any(rule.sizing and rule.sizing.more_cases for rule in undecided):
        summary = "what would decide the rules that did not."
    else:
        summary = "no sample size can be computed for a rule that did not decide."
    lines = [
        f"  {rule.id}: {wording.plan(rule, compared.metrics[rule.metric])}" for rule in undecided
    ]
    return "\n".join([f"Comparison sha256:{compared.fingerprint}: {summary}", *lines])


def as_json(compared: Compared) -> str:
    return msgspec.json.format(msgspec.json.encode(compared)).decode()


def as_junit(compared: Compared) -> str:
    def case(rule: Decided) -> CiCase:
        metric = compared.metrics[rule.metric]
        evidence = f"{wording.question(rule, metric)}: {wording.difference(metric)}"
        if rule.decision == "PASS":
            return CiCase(rule.id, rule.metric, evidence)
        advice = wording.plan(rule, metric) if rule.sizing else explain(rule.reason, IN_A_SUITE)
        return CiCase(rule.id, rule.metric, evidence, (rule.decision, rule.reason), advice)

    log = [as_text(compared), *(f"Warning: {each.message}" for each in compared.warnings)]
    return junit("tessera compare", list(map(case, compared.decisions)), "\n".join(log))


FORMATS: dict[str, Callable[[Compared], str]] = {
    "text": as_text,
    "json": as_json,
    "markdown": as_markdown,
    "junit": as_junit,
}


def _heading(compared: Compared) -> str:
    return (
        f"Comparison sha256:{compared.fingerprint} of {compared.candidate_run_id} against "
        f"{compared.baseline_run_id} · {wording.counted(compared.paired, 'paired case')}"
    )


def _is_left_to_plan(rule: Decided, metric: Measured) -> bool:
    """That no size would pass is worth a line only where it warns of a worse candidate."""
    is_hopeless = bool(rule.sizing and rule.sizing.obstacle == "wrong_side")
    return is_hopeless and (rule.kind == "equivalence" or metric.estimate == 0)


def _gate(compared: Compared) -> str:
    return f"Gate: {'BLOCK' if compared.exit_code else 'ALLOW'} (exit {compared.exit_code})"
