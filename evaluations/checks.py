"""The reference checks as arms: fitted on a label's train split, and scoring its test targets."""

from collections.abc import Iterable
from functools import cached_property
from typing import cast

import numpy as np
import polars as pl

from evaluations.arms import DEVIANCE, Arm, HoldOut
from evaluations.inputs import Fits
from evaluations.populations import Population
from evaluations.report.wording import check_name
from metrics_core.arrays import Floats
from metrics_core.tails import unit_deviance
from tessera_core.datasets.snapshots import Snapshot, in_split
from tessera_core.datasets.target_sets import WEIGHT
from tessera_core.learners import Check
from tessera_core.learners.checks import FittedCheck, fit_check, load_check
from tessera_core.learners.outcomes import Examples, Skip, SkipReason, learn_coding

Artifacts = dict[tuple[str, str], bytes]  # by label and check
_FLOORS = 2 ** -np.arange(0, 10, 0.5)  # times the mean outcome


class Trainer:
    """Fits checks for one label. No test outcome ever reaches one.

    Nor does a run's seed, or the bar could be lowered by trying several.
    """

    def __init__(self, snapshot: Snapshot, hold_out: HoldOut, fits: Fits | None = None) -> None:
        self._snapshot = snapshot
        self._hold_out = hold_out
        self._fits = fits or {}
        self.artifacts: Artifacts = {}
        self.skipped: dict[str, str] = {}  # from a check to why it does not apply

    @cached_property
    def train_targets(self) -> pl.DataFrame:
        return in_split(self._all_targets, "train")

    def arms(self, names: Iterable[Check]) -> dict[str, Arm]:
        """Of the checks that apply. The others join `skipped`."""
        arms: dict[str, Arm] = {}
        for name in names:
            try:
                arms[name] = self.arm(name)
            except Skip as skip:
                self.skipped[name] = skip.reason
        return arms

    def arm(self, name: Check) -> Arm:
        """Raises `Skip` when the check does not apply."""
        hold_out = self._hold_out
        fitted = self._fitted(name)
        keys, features = self._test
        scores = fitted.score(features)
        if self._population:
            scores = self._population.corrected(scores)
        if hold_out.task == "regression" and self._is_judged_on_deviance:
            scores = np.maximum(cast(Floats, scores), self._floor(fitted))
        if isinstance(scores, dict):
            # A class that training never saw is one that the check never predicts.
            unseen = set(hold_out.targets["value"].unique()) - set(scores)
            scores |= dict.fromkeys(unseen, np.zeros(keys.height))
        arm = Arm(
            check_name(name),
            keys,
            scores,
            direction_declared=True,
            class_weights=fitted.weights_by_class,
        )
        if not arm.covered.all():
            raise ValueError("A check left a target without a score.")
        self.artifacts[hold_out.label.id, name] = fitted.artifact()
        return arm

    def _fitted(self, name: Check) -> FittedCheck:
        given = self._fits.get((self._hold_out.label.id, name))
        if isinstance(given, bytes):
            return load_check(given)
        if given:
            raise Skip(cast(SkipReason, given))
        if not self._snapshot.has_features(self._hold_out.label):
            raise Skip("no_features")  # Without reading the targets again.
        task = self._hold_out.task
        fitted = fit_check(name, task=task, train=self._train, validation=self._validation)
        if self._population:  # Repeated rows must not pass for enough outcomes.
            learn_coding(task, self.train_targets["value"].to_numpy())
        return fitted

    @property
    def _is_judged_on_deviance(self) -> bool:
        protocol = self._hold_out.protocol
        is_named = protocol is not None and DEVIANCE in protocol.named_metrics
        return is_named and bool((self.train_targets["value"] >= 0).all())

    def _floor(self, fitted: FittedCheck) -> float:
        """A forecast of 0 has no deviance. The check gets the floor that suits it best on train."""
        outcomes, forecasts = self._train.outcomes, cast(Floats, fitted.score(self._train.features))
        losses = {
            float(floor): unit_deviance(outcomes, np.maximum(forecasts, floor)).sum()
            for floor in outcomes.mean() * _FLOORS
        }
        return min(losses, key=losses.__getitem__)

    @cached_property
    def _population(self) -> Population | None:
        if self._hold_out.weights is None:
            return None
        outcomes, weights = (self.train_targets[each].to_numpy() for each in ("value", WEIGHT))
        return Population(self._hold_out.task, outcomes, weights)

    @cached_property
    def _train(self) -> Examples:
        return self._examples(self.train_targets)

    @cached_property
    def _all_targets(self) -> pl.DataFrame:
        return self._snapshot.all_targets(self._hold_out.file)

    @cached_property
    def _validation(self) -> Examples:
        return self._examples(in_split(self._all_targets, "val"))

    @cached_property
    def _test(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        targets = in_split(self._all_targets, "test")
        features = self._snapshot.features(self._hold_out.label, targets)
        return targets.select("entity", "time"), features

    def _examples(self, targets: pl.DataFrame) -> Examples:
        if self._population:
            outcomes, weights = (targets[each].to_numpy() for each in ("value", WEIGHT))
            targets = targets[self._population.rows(outcomes, weights)]
        return Examples(
            features=self._snapshot.features(self._hold_out.label, targets),
            outcomes=targets["value"].to_numpy(),
            entities=targets["entity"].rle_id().cast(pl.Int64).to_numpy(),
        )
