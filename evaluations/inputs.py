"""Everything that a report is a function of."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from comparators.models import Comparator, ScoreFile
from evaluations.models import Evaluation, Model, Run
from metrics_core import ENGINE_VERSION
from protocols.criteria import GATE_REFERENCE, MODEL_ARM, criterion_applies
from protocols.models import Protocol
from protocols.rules import Claim, Requirement, Rule, default_rule
from protocols.safeguards import safeguard_requirements
from tessera_core.canonical import fingerprint
from tessera_core.datasets.models import Dataset, Label, TargetFile
from tessera_core.learners import CHECKS, Check
from tessera_core.projects.ids import derived_id

RESAMPLES = 2000
# Those whose reports' ids are derived as this one's are, the latest first.
KNOWN_ENGINES = [str(number) for number in range(int(ENGINE_VERSION), 1, -1)]

# By label and check, its artifact or why it was skipped.
Fits = Mapping[tuple[str, str], bytes | str]


@dataclass(frozen=True)
class Inputs:
    """Without a model, a baseline evaluation. Without a protocol, an automatic one."""

    dataset: Dataset
    protocol: Protocol | None
    model: Model | None
    comparators: list[Comparator]  # in the protocol's order, and then its slots'
    seed: int
    slots: dict[str, str] = field(default_factory=dict)  # from a name to a comparator's id
    # All the models that are judged together, by id, with this one. Empty if it is alone.
    candidates: list[Model] = field(default_factory=list)
    in_full: bool = False  # A runner-up's report otherwise has its criteria, and no figures.
    engine: str = ENGINE_VERSION  # that the id names: the one under which it was requested
    fits: Fits = field(default_factory=dict)  # for a verification to score with
    by_entity: bool = False  # for one to resample entities, however many there are

    @classmethod
    def of(cls, run: Run) -> Self:
        found = Comparator.objects.select_related("upload").in_bulk(run.comparator_ids)
        candidates = Model.objects.select_related("upload").in_bulk(run.candidate_ids)
        return cls(
            dataset=run.dataset,
            protocol=run.protocol,
            model=candidates.get(run.model_id) or run.model,
            comparators=[found[comparator_id] for comparator_id in run.comparator_ids],
            seed=run.seed,
            slots=run.slots,
            candidates=[candidates[model_id] for model_id in run.candidate_ids],
            in_full=run.in_full,
        )

    def about(self, candidate: Model) -> Self:
        """Those of a candidate's ordinary report."""
        other = replace(self, model=candidate, in_full=False)
        vars(other).update(target_files=self.target_files, candidate_pins=self.candidate_pins)
        return other

    def as_requested(self, run: Run, id_of: Callable[[Self], str]) -> Self | None:
        """Under the engine that gave the run its id. None if an input has changed since."""
        under_each = (replace(self, engine=engine) for engine in KNOWN_ENGINES)
        return next((each for each in under_each if id_of(each) == run.id), None)

    @property
    def basis(self) -> Evaluation.Basis:
        return Evaluation.Basis.MODEL if self.model else Evaluation.Basis.BASELINE

    @property
    def comparator_ids(self) -> list[str]:
        return [comparator.id for comparator in self.comparators]

    @property
    def models(self) -> list[Model]:
        return self.candidates or list(filter(None, [self.model]))

    @property
    def candidate_ids(self) -> list[str]:
        return [candidate.id for candidate in self.candidates]

    @property
    def checks(self) -> list[Check]:
        """Those that are tried. The gate needs its reference, declared or not."""
        declared = self.protocol.terms["reference_checks"] if self.protocol else CHECKS
        return [n for n in CHECKS if n in declared or (self.model and n == GATE_REFERENCE)]

    @property
    def score_files(self) -> dict[str, ScoreFile]:
        """By arm, the model first."""
        model: dict[str, ScoreFile] = {MODEL_ARM: self.model} if self.model else {}
        return model | {comparator.id: comparator for comparator in self.comparators}

    @property
    def all_score_files(self) -> list[ScoreFile]:
        """The other candidates too."""
        return [*self.models, *self.comparators]

    @cached_property
    def target_files(self) -> list[TargetFile]:
        """Of the protocol's labels or, with no protocol, of those that the model has scores for."""
        files = self.dataset.target_files_by_label()
        if self.protocol:
            return [files[label_id] for label_id in self.protocol.label_ids]
        return [
            file for file in files.values() if self.model and has_scores_for(self.model, file.label)
        ]

    def gates_on(self, label_id: str) -> bool:
        return bool(self.model) and (
            not self.protocol or label_id in self.protocol.terms["gating_labels"]
        )

    def default_rule(self, metric: str) -> Rule:
        return default_rule(metric, self.protocol.terms["margins"] if self.protocol else {})

    def slot_of(self, arm: str) -> str | None:
        return next((name for name, bound in self.slots.items() if bound == arm), None)

    def requirements(self, label_id: str) -> list[Requirement]:
        """The protocol's, with each slot's comparator in its place.

        A model answers to every declared comparator, or it could leave out the strong one.
        """
        declared = self.protocol.requirements(label_id) if self.protocol else ()
        bound = [replace(each, arm=self.slots.get(each.arm, each.arm)) for each in declared]
        selected = {*self.comparator_ids, *CHECKS}
        return [each for each in bound if self.model or each.arm in selected]

    def safeguards(self, label: Label) -> list[Requirement]:
        """What is measured beside the criteria, in case a pass on those alone would mislead."""
        if not (self.model and self.protocol):
            return []
        declared = self.requirements(label.id)
        return list(safeguard_requirements(self.protocol, label.task, declared))

    @property
    def claim(self) -> Claim:
        claims: set[Claim] = {
            "mixed" if each.rule.slice else each.rule.kind
            for file in self.target_files
            for each in self.requirements(file.label_id)
            if criterion_applies(file.label.task, each.metric, each.arm)
        }
        return "mixed" if len(claims) > 1 else next(iter(claims), "superiority")

    @property
    def target_set_fingerprint(self) -> str:
        files = sorted(self.target_files, key=lambda file: file.label_id)
        return fingerprint([file.test_fingerprint for file in files])

    @property
    def pins(self) -> dict[str, str]:
        files = {arm: file.upload.version for arm, file in self.score_files.items()}
        return {"dataset": self.dataset.fingerprint, **files, **self.candidate_pins}

    @cached_property
    def candidate_pins(self) -> dict[str, str]:
        return {candidate.id: candidate.upload.version for candidate in self.candidates}

    @cached_property
    def report_id(self) -> str:
        protocol = self.protocol
        identity = {
            "environment": self.dataset.environment_id,
            "basis": self.basis.value,
            "inputs": self.pins,
            "targets": {file.label_id: file.test_fingerprint for file in self.target_files},
            "protocol": [protocol.id, protocol.fingerprint_of_terms()] if protocol else None,
            # Two models may read different columns of one file.
            "model": self.model.id if self.model else None,
            "slots": self.slots or None,
            "in_full": self.in_full or None,
            "seed": self.seed,
            "resamples": RESAMPLES,
            "engine": self.engine,
        }
        return derived_id(Evaluation.id_prefix, fingerprint(identity))


def has_scores_for(model: ScoreFile, label: Label) -> bool:
    columns = model.columns_for(label.id)
    is_by_class = label.task == Label.Task.MULTICLASS
    return columns is not None and isinstance(columns, dict) == is_by_class
