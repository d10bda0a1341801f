"""From a score file to an arm on one label's test targets, or to why it cannot be one."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, cast

import polars as pl

from comparators.declarations import LAST_TARGET
from comparators.matching import Leak, Match, match
from comparators.models import ScoreFile
from comparators.scores import FileScores, read_scores
from evaluations.arms import Arm, HoldOut
from evaluations.score_doubts import doubts_about, grace_remedy, late_remedies, late_rows
from metrics_core.handicaps import HOUR
from protocols.criteria import comparators_apply
from tessera_core.canonical import short_rfc3339
from tessera_core.entities.crypto import pseudonym
from tessera_core.entities.tombstones import hashing_to
from tessera_core.entities.versions import history
from tessera_core.jobs.failures import JobFailure
from tessera_core.remedies import Remedy
from tessera_core.tables import column_names
from tessera_core.tables.columns import column_key
from tessera_core.tables.violations import MAX_LISTED_VIOLATIONS, quoted
from tessera_core.uploads.reading import profiles_of, reading_once

# With nothing to show that rows were made for their targets, a longer grace is not suggested.
_LIKELY_GRACE = timedelta(days=3)


class UnfitScores(JobFailure):
    """The scores cannot be graded fairly. It fails a comparator's block, or a model's run."""


@dataclass(frozen=True)
class Alignment:
    """One score file on the labels that it applies to, by label id."""

    entities: pl.Series  # of its rows
    arms: dict[str, Arm]
    refusals: dict[str, UnfitScores]


def align_each(score_file: ScoreFile, hold_outs: list[HoldOut], *, is_model: bool) -> Alignment:
    arms, refusals = {}, {}
    with reading_once([score_file.upload]):
        scores = read_scores(score_file)
        for each in hold_outs:
            if is_model or comparators_apply(each.task):
                try:
                    arms[each.label.id] = Aligner(score_file, scores, each, is_model=is_model).arm()
                except UnfitScores as unfit:
                    refusals[each.label.id] = unfit
    return Alignment(scores.keys["entity"], arms, refusals)


class Aligner:
    """Each remedy that it offers has been tried on the file."""

    def __init__(
        self, score_file: ScoreFile, scores: FileScores, hold_out: HoldOut, *, is_model: bool
    ) -> None:
        self._file = score_file
        self._scores = scores
        self._hold_out = hold_out
        self._is_model = is_model

    def arm(self) -> Arm:
        """Raises UnfitScores."""
        try:
            matched = self._match()
        except Leak as leak:
            raise self._leaked(leak) from None
        columns: Any = self._file.columns_for(self._hold_out.label.id)
        arm = Arm(
            name=self._file.name,
            keys=matched.keys,
            scores={name: matched.aligned(column) for name, column in columns.items()}
            if isinstance(columns, dict)
            else matched.aligned(columns),
            direction_declared="score_transform" in self._file.options,
            doubts=list(doubts_about(self._file, matched, self._hold_out, is_model=self._is_model)),
            ages=matched.ages,
            n_rows_without_target=matched.n_rows_without_target,
            n_rows_set_aside=matched.n_rows_set_aside,
            n_rows_unused=matched.n_rows_unused,
        )
        if self._is_model:
            self._require_full_coverage(arm)
        return arm

    def _match(self, **changes: Any) -> Match:
        options = self._file.options | changes
        return match(
            self._hold_out.targets,
            self._scores,
            as_of_until=options.get("as_of_until"),
            grace=timedelta(hours=options.get("as_of_grace_hours", 0)),
        )

    def _require_full_coverage(self, arm: Arm) -> None:
        """A model that could leave targets out could choose its own cases."""
        label, targets = self._hold_out.label, self._hold_out.targets
        if isinstance(arm.scores, dict) and not set(targets["value"].unique()) <= set(arm.scores):
            raise UnfitScores(
                "model_lacks_class",
                f"The label {label.name!r} has a class with no column in the `scores` of "
                f"{self._file.name}. Map a column for every class, spelled as in the outcomes.",
                details={"label": label.id},
            )
        gaps = targets.filter(~arm.covered)
        if gaps.height:
            entities = gaps["entity"].unique(maintain_order=True).head(MAX_LISTED_VIOLATIONS)
            raise UnfitScores(
                "model_coverage_gap",
                f"{self._file.name} has no score at or before {gaps.height:,} of the "
                f"{targets.height:,} test targets of {label.name!r}, and must cover them all. "
                "Score those too, with their ids spelled as in the outcomes."
                f"{self._about_the_deleted(gaps)}",
                remedies=list(self._gap_remedies(gaps, arm)),
                violations=[{"entity": self._pseudonym(each)} for each in entities],
                violation_count=gaps.height,
                details={"label": label.id},
            )

    def _about_the_deleted(self, gaps: pl.DataFrame) -> str:
        """A deletion may reach one file and not the other, and then no new score can help."""
        digests = {each for change in history(self._file.upload) for each in change.digests}
        if not (count := len(hashing_to(digests, gaps["entity"], self._file.environment_id))):
            return ""
        return (
            f" But deletions cut {count:,} of those entities from the model's file and not from "
            "the outcomes. If they are the same, delete them there too, with `include_untyped`. "
            "If not, give the model an `entity_type`."
        )

    def _gap_remedies(self, gaps: pl.DataFrame, arm: Arm) -> Iterator[Remedy]:
        """A `split` is for the next build."""

        def remedy(words: str, **split: str) -> Remedy:
            return Remedy("score_times", words, {"split": split}, file=self._file.name)

        ids = self._scores.keys["entity"].drop_nulls().unique()
        # Ids that are spelled another way leave gaps too, but then few of the file's are tested.
        is_hold_out = 3 * ids.is_in(self._hold_out.targets["entity"].implode()).sum() > len(ids)
        if is_hold_out and not gaps["entity"].is_in(ids.implode()).any():
            yield remedy(
                "If it was run on a hold-out, test only the entities that it scores",
                method="listed",
                upload_id=self._file.upload_id,
                entity_id_column=self._file.column_mapping["entity_id"],
            )
        times = self._hold_out.targets["time"]
        if start := cast(Any, times.filter(times > gaps["time"].max()).min()):
            words = "If its scores begin later than the outcomes, test only from then on"
            yield remedy(words, method="temporal", test_from=short_rfc3339(start))
        if self._match().source_rows.filter(~arm.covered).is_null().all():
            yield from self._grace_that_covers()

    def _leaked(self, leak: Leak) -> UnfitScores:
        rows = "1 row was" if leak.count == 1 else f"{leak.count:,} rows were"
        label = self._hold_out.label
        remedies = list(self._leak_remedies(leak))
        advice = "" if remedies else " Score each target from what was known at its own time."
        return UnfitScores(
            "point_in_time_violation",
            f"In {self._file.name}, {rows} scored after the entity's last test target of "
            f"{label.name!r}, when the outcome may have been known.{advice}",
            remedies=remedies,
            violations=[{"row": row, "entity": self._pseudonym(who)} for row, who in leak.listed],
            violation_count=leak.count,
            details={"label": label.id},
        )

    def _leak_remedies(self, leak: Leak) -> Iterator[Remedy]:
        yield from self._other_times()
        until = {"as_of_until": LAST_TARGET}
        rest = self._match(**until)
        if not self._covers_enough(rest):
            yield from self._grace_that_covers()
        elif "as_of_grace_hours" not in self._file.options and (late := late_rows(rest)):
            for each in late_remedies(self._file, late):
                still_leaks = leak.latest_by > timedelta(hours=each.settings["as_of_grace_hours"])
                yield replace(each, settings=each.settings | (until if still_leaks else {}))
        else:
            words = "If its history runs on past the targets, set the later rows aside"
            yield Remedy("score_times", words, until, file=self._file.name)

    def _other_times(self) -> Iterator[Remedy]:
        """Scores made today for past targets, as from the targets export, name both times."""
        taken = set(map(column_key, self._file.reading.mapped))
        columns = [each for each in profiles_of(self._file.upload) if each.key not in taken]
        for each in column_names.named(columns, column_names.WHEN_TARGETED):
            words = f"If they use only what was known at {quoted(each.name)}, date them by it"
            one_time = {"as_of_value": None} if "as_of_value" in self._file.options else {}
            yield Remedy(
                "score_times", words, {"as_of": each.name, **one_time}, file=self._file.name
            )

    def _grace_that_covers(self) -> Iterator[Remedy]:
        """For rows that are dated a little after their targets, with none before them."""
        try:
            graced = self._match(as_of_grace_hours=_LIKELY_GRACE.total_seconds() / HOUR)
        except Leak:
            return
        if self._covers_enough(graced):
            taken = self._scores.keys["as_of"].gather(graced.source_rows)
            latest_by = cast(timedelta, (taken - graced.keys["time"]).max())
            yield grace_remedy(self._file, math.ceil(latest_by.total_seconds() / HOUR))

    def _covers_enough(self, matched: Match) -> bool:
        uncovered = matched.source_rows.null_count()
        return uncovered == 0 if self._is_model else 2 * uncovered <= len(matched.source_rows)

    def _pseudonym(self, entity: str) -> str:
        return pseudonym(self._file.environment_id, entity)
