"""Grades one period as a backtest would, on those whom no list has touched."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, cast

import msgspec
import numpy as np
import polars as pl

from comparators.declarations import LAST_TARGET
from comparators.matching import match
from comparators.scores import FileScores, RowKeys
from evaluations.arms import Arm, HoldOut
from evaluations.backtests.timeline import KnownAtOrigin
from evaluations.checks import Trainer
from evaluations.grading import GradedLabel, grade_label
from evaluations.inputs import Inputs
from evaluations.report.criteria import blank, judged
from evaluations.report.schema import ModelReport
from evaluations.report.wording import is_unjudged
from metrics_core.arrays import Flags, Floats
from metrics_core.blocks import Measurement
from metrics_core.monitoring import effect_of_contact, is_proven_behind, weights_if_left_alone
from metrics_core.registry import THEIR_LIST, find_metric, primary_metric
from metrics_core.results import Difference
from protocols.criteria import GATE_REFERENCE, MODEL_ARM, criterion_applies
from protocols.rules import Requirement, default_rule
from tessera_core.datasets.models import Dataset, TargetFile
from tessera_core.datasets.snapshots import Snapshot
from tessera_core.datasets.target_sets import FEATURE_PREFIX, TARGET_COLUMNS, WEIGHT
from tessera_core.jobs.failures import JobFailure
from tessera_core.wording import share
from tessera_flows.deliveries.models import Delivery
from tessera_flows.deliveries.ranking import delivered_table
from tessera_flows.monitors.batches import SCORE, Day, History
from tessera_flows.monitors.declarations import Compared, Contact, Effect, PeriodResult
from tessera_flows.monitors.models import Batch, Monitor
from tessera_flows.monitors.outcomes import QUIET, Events, Plan

_FRESH_FOR = 0.75  # of a period, so that no score stands in for the next period's
_OWN_LISTS = (-0.25, 0.9)  # periods from its start. Their effects are shown with it.


class Terms:
    """What the report has settled for every period."""

    def __init__(self, monitor: Monitor) -> None:
        self.monitor, self.inputs = monitor, Inputs.of(monitor.evaluation)
        self.report = msgspec.json.decode(monitor.evaluation.report_json, type=ModelReport)
        [self.file] = (e for e in self.inputs.target_files if e.label_id == monitor.label_id)
        assert self.inputs.protocol
        self.protocol = self.inputs.protocol
        blocks = {MODEL_ARM: self.report.model, **{e.arm: e for e in self.report.comparators or ()}}
        self.graded = {
            arm: each
            for arm, block in cast(Any, blocks).items()
            for each in block.labels
            if each.label == monitor.label_id
        }

    def oldest(self, arm: str) -> timedelta:
        """The age up to which a score serves a target."""
        graded = self.graded.get(arm) or self.graded[MODEL_ARM]
        usual = timedelta(seconds=graded.median_score_age_seconds or 0)
        return _FRESH_FOR * self.monitor.length + 2 * usual

    def grace(self, arm: str, days: Sequence[Day]) -> timedelta:
        """How long after a target a row may be dated, as the graded file or a batch declares."""
        files = [self.inputs.score_files.get(arm), *(each.batch.scores for each in days)]
        hours = (each.options.get("as_of_grace_hours", 0) for each in files if each)
        return timedelta(hours=max(hours, default=0))


class PeriodGrading:
    """`scored` has each arm's days. `earlier` gives the newest outcomes known when it began."""

    def __init__(
        self,
        terms: Terms,
        history: History,
        events: Events,
        plan: Plan,
        targets: pl.DataFrame,
        scored: dict[str, list[Day]],
        earlier: Callable[[], pl.DataFrame | None],
    ) -> None:
        self._terms, self._history, self._events = terms, history, events
        self._plan, self._all_targets, self._earlier = plan, targets, earlier
        self._keys = targets.select("entity", "time")
        self._roles = {arm: days[0].batch.role for arm, days in scored.items()}
        # Of the scores that serve the model and its references.
        self.last_received, self.most_late = plan.origin, timedelta.min
        self._arms = {arm: self._arm(arm, days) for arm, days in scored.items()}

    def result(self, lists: Sequence[Delivery]) -> PeriodResult:
        terms, is_scored = self._terms, pl.Series(self._arms[MODEL_ARM].covered)
        n_scored, n_targets = int(is_scored.sum()), len(is_scored)
        if not n_scored or n_scored < terms.protocol.terms["min_coverage"] * n_targets:
            raise JobFailure(
                "low_coverage",
                f"The model has a score for only {share(n_scored, n_targets)} of its "
                f"{n_targets:,} targets. Check the ids, and that scores are dated no later.",
            )
        targets = self._all_targets.filter(is_scored)
        arms = {key: arm.part(is_scored) for key, arm in self._arms.items()}
        hold_out = HoldOut.of(terms.file, self._all_targets, terms.inputs).part(is_scored)
        references = [key for key in arms if self._is_a_rival(key, arms[key])]
        missing = {
            self._terms.inputs.score_files[key].name: (
                float(arms[key].covered.mean()) if key in arms else None
            )
            for key in terms.graded
            if key != MODEL_ARM and key not in references
        }
        if not references:
            checks = self._checks(hold_out, targets)
            arms, references = arms | checks, list(checks)
        sent = [_Sent(each, targets) for each in lists]
        contact, weights, kept = _left_alone(sent, targets.height)
        if weights is not None:
            own = 1 if hold_out.weights is None else hold_out.weights
            hold_out = replace(hold_out, weights=pl.Series(weights) * own).part(pl.Series(kept))
            arms = {key: arm.part(pl.Series(kept)) for key, arm in arms.items()}
        wanted = list(self._requirements(hold_out, references, arms))
        metric = primary_metric(hold_out.task)
        metrics = dict.fromkeys(
            [metric, *(e.metric for e in wanted), *terms.protocol.named_metrics]
        )
        graded = grade_label(terms.inputs, hold_out, arms, only=metrics)
        challengers = [
            Requirement(graded.label_id, key, default_rule(name, {}))
            for key in arms
            if self._roles.get(key) == Batch.Role.CHALLENGER
            for name in terms.protocol.terms["metrics"]
        ]
        start, length = self._plan.span.origin, terms.monitor.length
        end = max(self._plan.until, start + _OWN_LISTS[1] * length)
        own_lists = (e for e in sent if start + _OWN_LISTS[0] * length <= e.delivery.as_of < end)
        return PeriodResult(
            n_targets=n_targets,
            n_scored=n_scored,
            metric=metric,
            level=Measurement.of(graded.grading.metric(MODEL_ARM, metric)),
            references=self._compare(graded, wanted, is_reversed=False),
            challengers=self._compare(graded, challengers, is_reversed=True),
            missing=missing,
            contact=contact,
            effects=[found for each in own_lists if (found := each.effect())],
        )

    def _arm(self, key: str, days: list[Day]) -> Arm:
        rows = self._history.rows(days)
        columns = [name for name in rows.columns if name.startswith(SCORE)]
        if len({each.batch for each in days}) > 1:
            # A score that is only sent again keeps the time at which it first came.
            first = pl.min("received").over("entity", "time", *columns)
            rows = rows.with_columns(first).unique(["entity", "time"], keep="last")
        values = {name: rows[name] for name in columns}
        scores = FileScores(
            RowKeys(rows.select("entity", as_of="time")), values, cast(Any, None), []
        )
        grace = self._terms.grace(key, days)
        matched = match(self._keys, scores, as_of_until=LAST_TARGET, grace=grace)
        is_fresh = (matched.ages <= self._terms.oldest(key).total_seconds()).fill_null(False)
        if is_fresh.any() and self._roles[key] != Batch.Role.CHALLENGER:
            received = rows["received"].gather(matched.source_rows).filter(is_fresh)
            late = received - self._keys["time"].filter(is_fresh)
            self.last_received = max(self.last_received, cast(datetime, received.max()))
            self.most_late = max(self.most_late, cast(timedelta, late.max()))
        aligned = {
            name.removeprefix(SCORE): np.where(is_fresh, matched.aligned(name), np.nan)
            for name in columns
        }
        is_declared = any(
            e.batch.scores and "score_transform" in e.batch.scores.options for e in days
        )
        return Arm(self._history.names[key], self._keys, aligned.get("", aligned), is_declared)

    def _is_a_rival(self, key: str, arm: Arm) -> bool:
        least = self._terms.protocol.terms["min_coverage"]
        is_comparator = self._roles[key] == Batch.Role.COMPARATOR
        return bool(is_comparator and arm.covered.any() and arm.covered.mean() >= least)

    def _checks(self, hold_out: HoldOut, targets: pl.DataFrame) -> dict[str, Arm]:
        terms = self._terms
        known = _Known(terms, self._events, targets, self._earlier())
        snapshot = KnownAtOrigin(known.dataset, known, self._plan.span)
        file = copy(hold_out.file)
        file.label = copy(file.label)
        file.label.definition = file.label.definition | {"feature_columns": known.own_features}
        names = terms.protocol.terms["reference_checks"] or [GATE_REFERENCE]
        return Trainer(snapshot, replace(hold_out, file=file)).arms(names)

    def _requirements(
        self, hold_out: HoldOut, references: list[str], arms: dict[str, Arm]
    ) -> Iterator[Requirement]:
        """The protocol's. A check that it does not declare is held to its metrics."""
        inputs, label = self._terms.inputs, hold_out.label
        own_lists = (e for e in inputs.safeguards(label) if e.rule.safeguard == "their_list")
        declared = [*inputs.requirements(label.id), *own_lists]
        for arm in references:
            metrics = self._terms.protocol.terms["metrics"]
            usual = [Requirement(label.id, arm, default_rule(name, {})) for name in metrics]
            for each in [each for each in declared if each.arm == arm] or usual:
                is_possible = each.metric != THEIR_LIST or arms[arm].is_yes_or_no
                if is_possible and criterion_applies(label.task, each.metric, arm):
                    yield each

    def _compare(
        self, graded: GradedLabel, wanted: list[Requirement], *, is_reversed: bool
    ) -> list[Compared]:
        found: list[tuple[Any, Difference]] = []
        for each in wanted:
            is_graded = each.metric == THEIR_LIST or graded.has(each.metric)
            if is_graded and (grading := graded.within(each.rule.slice, each.metric)):
                for name in graded.classes_of(find_metric(each.metric)):
                    pair = (each.arm, MODEL_ARM) if is_reversed else (MODEL_ARM, each.arm)
                    shown = grading.difference(*pair, each.metric, of_class=name)
                    ours = grading.difference(MODEL_ARM, each.arm, each.metric, of_class=name)
                    criterion = judged(blank(self._terms.inputs, each, of_class=name), shown)
                    found.append((criterion, ours))
        comparisons = sum(not is_unjudged(criterion) for criterion, _ in found)
        return [
            Compared(
                name=graded.arms[criterion.arm].name,
                criterion=criterion,
                is_proven=is_proven_behind(
                    difference,
                    looks=self._terms.monitor.looks,
                    comparisons=comparisons,
                    margin=0 if criterion.kind == "superiority" else criterion.margin,
                ),
            )
            for criterion, difference in found
        ]


class _Sent:
    """One list, on a period's targets."""

    def __init__(self, delivery: Delivery, targets: pl.DataFrame) -> None:
        self.delivery, self._targets = delivery, targets
        self.chance = float((delivery.summary or {}).get("control_chance", 0))
        self.is_contacted = np.ones(targets.height, dtype=np.bool_)  # if its file was purged
        self.is_control = ~self.is_contacted
        if not delivery.storage_key:
            self.chance = 0.0
            return
        table = delivered_table(delivery)
        self.is_contacted, self.is_control = (
            targets["entity"].is_in(table.filter(each)["entity_id"].implode()).to_numpy()
            for each in (
                pl.col("list") | pl.col("alert"),
                table.get_column("control", default=False),
            )
        )

    def effect(self) -> Effect | None:
        """On each entity's target that is nearest to the list's time."""
        gap = (pl.col("time") - self.delivery.as_of).abs()
        rows = self._targets.with_columns(is_control=self.is_control)
        rows = rows.filter(self.is_control | self.is_contacted)
        rows = rows.sort(gap, maintain_order=True).unique(
            "entity", keep="first", maintain_order=True
        )
        outcomes = rows["value"] == name if (name := self.delivery.of_class) else rows["value"]
        weights = rows[WEIGHT].to_numpy() if WEIGHT in rows else np.ones(rows.height)
        is_control = rows["is_control"].to_numpy()
        found = effect_of_contact(outcomes.cast(pl.Float64).to_numpy(), is_control, weights)
        if not (difference := Measurement.of(found)):
            return None
        return Effect(
            delivery_id=self.delivery.id,
            n_contacted=int((~is_control).sum()),
            n_control=int(is_control.sum()),
            difference=difference,
        )


def _left_alone(sent: list[_Sent], n_targets: int) -> tuple[Contact, Floats | None, Flags]:
    kept = ~np.any([np.zeros(n_targets, np.bool_), *(e.is_contacted for e in sent)], axis=0)
    if kept.all():
        return "none", None, kept
    weights = weights_if_left_alone([(e.is_contacted | e.is_control, e.chance) for e in sent])
    return "contacted" if weights is None else "controlled", weights, kept


class _Known(Snapshot):
    """The report's targets and some later ones, for checks to learn from; and the period's."""

    def __init__(
        self, terms: Terms, events: Events, tested: pl.DataFrame, earlier: pl.DataFrame | None
    ) -> None:
        self.dataset: Dataset = copy(terms.inputs.dataset)
        super().__init__(self.dataset)
        self._events, self._label = events, terms.file.label
        parts = [Snapshot(self.dataset).all_targets(terms.file), *[earlier] * (earlier is not None)]
        frames = cast(list[pl.DataFrame], [*parts, tested])
        shared = [n for n in tested.columns if all(n in each for each in frames)]
        self.own_features = [name for name in shared if name.startswith(FEATURE_PREFIX)]
        splits = ["train"] * len(parts) + ["test"]
        self._targets = (
            pl.concat(
                (
                    each.select(
                        *TARGET_COLUMNS, *self.own_features, split=pl.lit(split)
                    ).with_columns(each.get_column(WEIGHT, default=pl.lit(1.0).alias(WEIGHT)))
                    for each, split in zip(frames, splits, strict=True)
                ),
                how="vertical_relaxed",
            )
            .unique(["entity", "time"], keep="last")
            .sort("entity", "time")
        )
        # A check that learned from stale events would be too easy to keep up with.
        last = cast(datetime, tested["time"].max())
        ends = (events.reach(each, last - QUIET) for each in self.dataset.event_source_ids)
        if not all(end and end + QUIET >= last for end in ends):
            self.dataset.features_key = ""

    def all_targets(self, file: TargetFile) -> pl.DataFrame:
        return self._targets

    @cached_property
    def all_features(self) -> pl.DataFrame:
        features = self._events.features(self._label, self._targets)
        assert features is not None
        return features
