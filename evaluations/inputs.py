"""Everything that a report is a function of."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

from comparators.models import Comparator, ScoreFile
from evaluations.models import Evaluation, Model
from foundation.canonical import fingerprint
from foundation.datasets.models import Dataset, TargetFile
from foundation.projects.ids import derived_id
from metrics_core import ENGINE_VERSION
from protocols.models import Protocol

MODEL_ARM = "model"
RESAMPLES = 2000


@dataclass(frozen=True)
class Inputs:
    protocol: Protocol
    dataset: Dataset
    model: Model | None
    comparators: list[Comparator]  # in the protocol's order
    seed: int

    @classmethod
    def of(cls, evaluation: Evaluation) -> Self:
        found = Comparator.objects.select_related("upload").in_bulk(evaluation.comparator_ids)
        return cls(
            protocol=evaluation.protocol,
            dataset=evaluation.dataset,
            model=evaluation.model,
            comparators=[found[comparator_id] for comparator_id in evaluation.comparator_ids],
            seed=evaluation.seed,
        )

    @property
    def basis(self) -> Evaluation.Basis:
        return Evaluation.Basis.MODEL if self.model else Evaluation.Basis.BASELINE

    @property
    def comparator_ids(self) -> list[str]:
        return [comparator.id for comparator in self.comparators]

    @property
    def score_files(self) -> dict[str, ScoreFile]:
        """By arm, the model first."""
        model: dict[str, ScoreFile] = {MODEL_ARM: self.model} if self.model else {}
        return model | {comparator.id: comparator for comparator in self.comparators}

    @cached_property
    def target_files(self) -> list[TargetFile]:
        """In the order of the protocol's labels."""
        files = {file.label_id: file for file in self.dataset.target_files.select_related("label")}
        return [files[label_id] for label_id in self.protocol.label_ids]

    @property
    def target_set_fingerprint(self) -> str:
        files = sorted(self.target_files, key=lambda file: file.label_id)
        return fingerprint([file.test_fingerprint for file in files])

    @property
    def report_id(self) -> str:
        identity = {
            "environment": self.protocol.environment_id,
            "basis": self.basis.value,
            "dataset": self.dataset.fingerprint,
            "target_set": self.target_set_fingerprint,
            "protocol": [self.protocol.id, self.protocol.fingerprint_of_terms()],
            # Two models may read different columns of one file.
            "model": self.model.id if self.model else None,
            "files": {arm: file.upload.fingerprint for arm, file in self.score_files.items()},
            "seed": self.seed,
            "resamples": RESAMPLES,
            "engine": ENGINE_VERSION,
        }
        return derived_id(Evaluation.id_prefix, fingerprint(identity))
