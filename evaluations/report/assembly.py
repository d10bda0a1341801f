"""From inputs to a report. A stage that fails becomes a typed block, and the rest go on."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from evaluations.arms import Arm, HoldOut
from evaluations.checks import Artifacts, Trainer
from evaluations.grading import Contest, grade_label
from evaluations.inputs import Inputs
from evaluations.report import gate, measurements, schema
from evaluations.report.basis import AlignedFiles, basis_of, isolated
from evaluations.report.criteria import compare_all, criteria_of
from evaluations.report.leaderboard import Standings
from evaluations.report.measurements import label_slices, worth_blocks
from evaluations.report.verdict import verdict
from evaluations.report.warnings import label_warnings, model_remedies, slice_warnings
from protocols.criteria import GATE_REFERENCE, MODEL_ARM, NOT_APPLICABLE
from tessera_core.datasets.snapshots import Snapshot
from tessera_core.jobs.parallel import in_parallel
from tessera_core.remedies import Remedy, distinct
from tessera_core.wording import INTERNAL_ERROR


@dataclass
class LabelBlocks:
    """All that a report says of one label. Each starts out failed, until its stage ends well."""

    label: str
    files: dict[str, schema.ArmLabel]
    checks: dict[str, schema.CheckLabel]
    decisions: list[schema.DecisionLabel]
    gate: schema.GateLabel
    criteria: list[schema.Criterion]
    worth: list[schema.Worth]
    slices: list[schema.LabelSlices]
    compared: list[schema.Criterion] = field(default_factory=list)
    warnings: list[schema.Warning] = field(default_factory=list)
    remedies: list[Remedy] = field(default_factory=list)

    def of_file(self, key: str) -> schema.ArmLabel:
        skipped = schema.ArmLabel(label=self.label, status="skipped", reason=NOT_APPLICABLE)
        return self.files.get(key, skipped)


@dataclass(frozen=True)
class Reports:
    asked: schema.Report
    artifacts: Artifacts  # the checks that were fitted
    of_candidates: dict[str, schema.ModelReport] = field(default_factory=dict)  # by model id


def build_reports(inputs: Inputs, *, report_progress: Callable[[float], None]) -> Reports:
    """Among candidates, the same pass gives the report of each."""
    snapshot = Snapshot(inputs.dataset)
    hold_outs = [
        HoldOut.of(file, snapshot.targets(file, "test"), inputs) for file in inputs.target_files
    ]
    files, basis = AlignedFiles(inputs, hold_outs), basis_of(inputs, hold_outs)
    labels = in_parallel(
        partial(LabelStages, inputs, snapshot, files),
        hold_outs,
        lambda done: report_progress(len(done) / len(hold_outs) / 2),
    )
    artifacts = {key: each for label in labels for key, each in label.artifacts.items()}

    def in_full(inputs: Inputs, files: AlignedFiles) -> schema.Report:
        blocks = in_parallel(
            lambda label: label.blocks(inputs, files, in_full=True),
            labels,
            lambda done: report_progress(0.5 + len(done) / len(labels) / 2),
        )
        return _report(inputs, basis, files, blocks)

    def in_brief(inputs: Inputs, files: AlignedFiles) -> schema.Report:
        blocks = [label.blocks(inputs, files, in_full=False) for label in labels]
        return _report(inputs, basis, files, blocks)

    if not (inputs.model and (contest := labels[0].contest)):
        return Reports(in_full(inputs, files), artifacts)
    each = {model.id: (inputs.about(model), files.about(model.id)) for model in inputs.candidates}
    standings = Standings(inputs, contest, [in_brief(*given) for given in each.values()])
    first = standings.first_id
    reports = standings.brief | {first: standings.added_to(in_full(*each[first]))}
    asked = standings.added_to(in_full(inputs, files)) if inputs.in_full else None
    return Reports(asked or reports[inputs.model.id], artifacts, reports)


def _report(
    inputs: Inputs, basis: schema.Basis, files: AlignedFiles, labels: list[LabelBlocks]
) -> schema.Report:
    environment = inputs.dataset.environment
    criteria = [each for label in labels for each in label.criteria]
    fields: dict[str, Any] = {
        "report_id": inputs.report_id,
        "project_id": environment.project_id,
        "environment": environment.name,
        "warnings": [each for label in labels for each in label.warnings],
        "evaluation_basis": basis,
        "baselines": [_baseline(name, labels) for name in inputs.checks],
    }
    if protocol := inputs.protocol:
        comparators = [*files.comparator_blocks(lambda key: [each.of_file(key) for each in labels])]
        decided = verdict(inputs, protocol, criteria, comparators)
        money = protocol.terms.get("value_model")
        decisions = [each for label in labels for each in label.decisions]
        fields |= {
            "verdict": decided,
            "banding_policy": protocol.terms["banding_policy"],
            "banding_policy_fingerprint": protocol.banding_policy_fingerprint,
            "comparators": comparators,
            "value_model": schema.Money(**money) if money else None,
            "worth": [each for label in labels for each in label.worth],
        }
        if decisions:
            fields["decision_metrics"] = schema.DecisionMetrics("entity_latest_target", decisions)
    remedies = files.remedies(fields["verdict"].criteria if protocol else [])
    fields["remedies"] = distinct([*remedies, *(e for label in labels for e in label.remedies)])
    if inputs.model is None:
        return schema.BaselineReport(**fields)
    return schema.ModelReport(
        **fields,
        model_id=inputs.model.id,
        model=schema.ModelBlock(
            name=inputs.model.name,
            fingerprint=inputs.model.fingerprint,
            labels=[label.files[MODEL_ARM] for label in labels],
        ),
        beats_baseline_at_margin=[each for label in labels for each in label.compared],
        slices=[each for label in labels for each in label.slices],
        gates=[gate.g1([each.gate for each in labels if inputs.gates_on(each.label)])],
    )


def _baseline(name: str, labels: list[LabelBlocks]) -> schema.BaselineBlock:
    entries = [label.checks[name] for label in labels]
    telling = min(entries, key=lambda each: ("failed", "graded", "skipped").index(each.status))
    return schema.BaselineBlock(
        arm=name, status=telling.status, reason=telling.reason, labels=entries
    )


class LabelStages:
    """One label's work. Its checks are fitted once, for all the candidates."""

    def __init__(
        self, inputs: Inputs, snapshot: Snapshot, files: AlignedFiles, hold_out: HoldOut
    ) -> None:
        self._hold_out, label_id = hold_out, hold_out.label.id
        trainer = Trainer(snapshot, hold_out, inputs.fits)
        self._checks: dict[str, Arm] = {}
        for name in inputs.checks:
            with isolated(f"the {name} check on {label_id}"):
                self._checks |= trainer.arms([name])
        self._n_train = trainer.train_targets.height if self._checks else 0
        self._skipped, self.artifacts = trainer.skipped, trainer.artifacts
        arms = files.on(label_id) | self._checks
        self.contest = Contest.among(inputs, hold_out, files.candidates_on(label_id), arms)

    def blocks(self, inputs: Inputs, files: AlignedFiles, *, in_full: bool) -> LabelBlocks:
        hold_out, label_id, checks = self._hold_out, self._hold_out.label.id, self._checks
        file_arms, absent = files.on(label_id), files.absent | self._skipped
        blocks = self._all_failed(inputs, file_arms, absent, in_full=in_full)
        with isolated(f"grading {label_id}"):
            if in_full:
                graded = grade_label(inputs, hold_out, file_arms | checks, contest=self.contest)
            else:
                assert self.contest
                assert inputs.model
                graded = self.contest.graded(inputs.model.id)
            if MODEL_ARM in file_arms and GATE_REFERENCE in checks:
                blocks.gate = gate.gate_label(graded, inputs.engine)
            for key in checks:
                blocks.checks[key] = measurements.check_label(graded, key, self._n_train)
            blocks.files = {key: measurements.arm_label(graded, key) for key in file_arms}
            if blocks.decisions:
                with isolated(f"the decision metrics of {label_id}"):
                    blocks.decisions = measurements.decision_labels(graded)
            compared = compare_all(inputs, graded) if in_full else ()
            # Together or not at all: a win must never stand without its warnings.
            blocks.warnings, blocks.compared, blocks.criteria = (
                label_warnings(inputs, graded),
                [each for each in compared if each.delta is not None],
                criteria_of(inputs, hold_out.label, graded, absent),
            )
            blocks.remedies = model_remedies(graded)
            if blocks.worth:
                with isolated(f"the figures of {label_id}"):
                    blocks.worth = worth_blocks(inputs, graded)
            if blocks.slices:
                with isolated(f"the slices of {label_id}"):
                    sliced = label_slices(inputs, graded)
                    blocks.warnings += slice_warnings(graded, sliced)
                    blocks.slices = [sliced]
        return blocks

    def _all_failed(
        self, inputs: Inputs, file_arms: dict[str, Arm], absent: dict[str, str], *, in_full: bool
    ) -> LabelBlocks:
        hold_out, label_id = self._hold_out, self._hold_out.label.id
        failed: dict[str, Any] = {"label": label_id, "status": "failed", "reason": INTERNAL_ERROR}
        has_slices = in_full and inputs.model and hold_out.slices
        return LabelBlocks(
            label=label_id,
            files=dict.fromkeys(file_arms, schema.ArmLabel(**failed)),
            checks=dict.fromkeys(inputs.checks, schema.CheckLabel(**failed))
            | {
                key: schema.CheckLabel(label=label_id, status="skipped", skip_reason=reason)
                for key, reason in self._skipped.items()
            },
            decisions=[schema.DecisionLabel(**failed)] if in_full else [],
            gate=gate.not_evaluated(hold_out, absent.get(GATE_REFERENCE, INTERNAL_ERROR)),
            criteria=criteria_of(inputs, hold_out.label, None, absent),
            worth=[schema.Worth(**failed)] if in_full and inputs.protocol else [],
            slices=[schema.LabelSlices(**failed)] if has_slices else [],
        )
