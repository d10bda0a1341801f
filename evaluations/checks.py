"""The reference checks as arms: fitted on a label's train split, and scoring its test targets."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import polars as pl

from evaluations.arms import Arm, HoldOut
from evaluations.learners import Examples, fit_check
from evaluations.report.wording import check_name
from foundation.datasets.snapshots import Snapshot, in_split
from protocols.criteria import Check

Keep = Callable[[str, bytes], object]


class Trainer:
    """Fits checks for one label. No test outcome ever reaches one."""

    def __init__(self, snapshot: Snapshot, hold_out: HoldOut, *, seed: int, keep: Keep) -> None:
        self._snapshot = snapshot
        self._hold_out = hold_out
        self._seed = seed
        self._keep = keep

    @cached_property
    def train(self) -> Examples:
        return self._examples("train")

    def arm(self, name: Check) -> Arm:
        """Raises `Skip` when the check does not apply."""
        hold_out = self._hold_out
        fitted = fit_check(
            name, task=hold_out.task, train=self.train, validation=self._validation, seed=self._seed
        )
        keys, features = self._test
        scores = fitted.score(features)
        if isinstance(scores, dict):
            # A class that training never saw is one that the check never predicts.
            unseen = set(hold_out.targets["value"].unique()) - set(scores)
            scores |= dict.fromkeys(unseen, np.zeros(keys.height))
        arm = Arm(name=check_name(name), keys=keys, scores=scores, direction_declared=True)
        if not arm.covered.all():
            raise ValueError("A check left a target without a score.")
        self._keep(f"{hold_out.label.id}/{name}", fitted.artifact())
        return arm

    @cached_property
    def _all_targets(self) -> pl.DataFrame:
        return self._snapshot.all_targets(self._hold_out.file)

    @cached_property
    def _validation(self) -> Examples:
        return self._examples("val")

    @cached_property
    def _test(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        targets = in_split(self._all_targets, "test")
        return targets.select("entity", "time"), self._snapshot.features(
            self._hold_out.label, targets
        )

    def _examples(self, split: str) -> Examples:
        targets = in_split(self._all_targets, split)
        return Examples(
            features=self._snapshot.features(self._hold_out.label, targets),
            outcomes=targets["value"].to_numpy(),
            entities=targets["entity"].rle_id().cast(pl.Int64).to_numpy(),
        )
