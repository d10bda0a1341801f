"""Signs that a score file does not mean what it seems to, so that beating it would prove nothing.

A doubt keeps an arm from being judged until its owner says which reading is right.
"""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np
import polars as pl

from comparators.declarations import MOST_GRACE_HOURS
from comparators.matching import Match
from comparators.models import ScoreFile
from comparators.scores import unfolds
from evaluations.arms import Arm, Doubt, HoldOut
from metrics_core.arrays import Floats
from metrics_core.handicaps import (
    HOUR,
    Side,
    differ_in_rate,
    late_targets,
    rises_on_both,
    stops_at_a_half,
    turns_between,
)
from tessera_core.remedies import Remedy
from tessera_core.tables.column_names import named
from tessera_core.tables.column_names import words as name_in_words
from tessera_core.tables.columns import column_key
from tessera_core.tables.outcomes import comparable, comparable_words, read_binary_outcomes
from tessera_core.tables.preview import Profile
from tessera_core.tables.violations import UnusableFile, quoted
from tessera_core.uploads.reading import once, profiles_of, read_upload
from tessera_core.wording import duration, plural

_A_CONFIDENCE = re.compile(r"(?i)confidence|certainty")
_A_PREDICTED_CLASS = re.compile(r".*(label|class|pred|decision).*|y ?hat|i .*")
_MOST_COLUMNS = 10
_FEWEST_IN_A_CLASS = 5  # to be named in a remedy: a rare cell could be anything, even an id
_LONGEST_CLASS = 80


def doubts_about(
    score_file: ScoreFile, matched: Match, hold_out: HoldOut, *, is_model: bool
) -> Iterator[Doubt]:
    options = score_file.options
    if "as_of_grace_hours" not in options and (late := late_rows(matched)):
        yield _late_doubt(score_file, late, hold_out)
    if hold_out.task != "binary" or {"score_transform", "confidence_in"} & set(options):
        return
    column = cast(str, score_file.columns_for(hold_out.label.id))
    scores = matched.scores.values[column].drop_nulls().to_numpy()
    if not len(scores):
        return
    if scores.min() < scores.max():
        yield from _confidence_doubt(score_file, column, scores, matched, hold_out)
    elif not is_model and matched.source_rows.has_nulls():
        yield Doubt(
            "only_the_listed",
            f"{score_file.name} has one score for some targets and none for the rest. If it lists "
            "those who were picked, add everyone else to it with a score of 0.",
            [_as_it_is(score_file.name, "Judge it on its own rows, where it ranks nobody")],
        )


def guard_remedies(arm: Arm, reason: str | None) -> list[Remedy]:
    """For the doubts that only a grading can raise."""
    if reason == "comparator_looks_misscaled":
        return [_as_it_is(arm.name, "If its units are right, judge it as it is")]
    if reason != "comparator_looks_inverted":
        return []
    as_it_is = _as_it_is(arm.name, "If it really is worse than chance, judge it as it is")
    return [turned_round(arm), as_it_is]


def turned_round(arm: Arm) -> Remedy:
    turned = {"score_transform": "complement" if arm.has_probabilities else "negate"}
    return Remedy("score_meaning", "If it runs backwards, turn it round", turned, file=arm.name)


@dataclass(frozen=True)
class LateRows:
    count: int
    most_seconds: float  # by which one missed its target
    stand_in_age: float  # the median of the older scores that served instead

    @property
    def hours(self) -> int:
        return math.ceil(self.most_seconds / HOUR)

    @property
    def can_be_graced(self) -> bool:
        return self.hours <= MOST_GRACE_HOURS


def late_rows(matched: Match) -> LateRows | None:
    if not (matched.missed_by > 0).any():
        return None
    ages, missed_by = matched.ages.to_numpy(), matched.missed_by.to_numpy()
    gaps = matched.keys["time"].unique().sort().diff().dt.total_seconds()
    late = late_targets(ages, missed_by, spacing=cast(float, gaps.median() or math.inf))
    if not late.any():
        return None
    return LateRows(int(late.sum()), float(missed_by[late].max()), float(np.median(ages[late])))


def late_remedies(score_file: ScoreFile, late: LateRows) -> list[Remedy]:
    words = "If they could not have been used in time, judge the older scores that stand in"
    return [
        *([grace_remedy(score_file, late.hours)] if late.can_be_graced else []),
        Remedy("score_times", words, {"as_of_grace_hours": 0}, file=score_file.name),
    ]


def grace_remedy(score_file: ScoreFile, hours: int) -> Remedy:
    return Remedy(
        "score_times",
        "If they use only what was known at the target's time, let rows up to "
        f"{plural(hours, 'hour')} late serve it",
        {"as_of_grace_hours": hours},
        file=score_file.name,
    )


def _late_doubt(score_file: ScoreFile, late: LateRows, hold_out: HoldOut) -> Doubt:
    advice = " If they use only what was known at their targets' time, date them by that."
    return Doubt(
        "late_scores",
        f"{score_file.name} is late for {late.count:,} of the {hold_out.targets.height:,} targets: "
        f"their rows are dated up to {duration(late.most_seconds)} after them, so scores that are "
        f"{duration(late.stand_in_age)} old would stand in.{'' if late.can_be_graced else advice}",
        late_remedies(score_file, late),
    )


def _confidence_doubt(
    score_file: ScoreFile, column: str, scores: Floats, matched: Match, hold_out: HoldOut
) -> Iterator[Doubt]:
    """A confidence is high both for a sure yes and for a sure no, so it ranks very badly."""
    low, high = scores.min(), scores.max()
    is_in_range = 0.5 <= low <= high <= 1 or 50 <= low <= high <= 100
    is_named_so = bool(_A_CONFIDENCE.search(column))
    values, outcomes = matched.scores.values[column], hold_out.targets["value"]
    remedies: list[Remedy] = []
    long_shots: list[Remedy] = []  # for a class that is no sign in itself
    has_class = is_a_chance = False
    for name, cells in _classes_beside(score_file, matched.scores.column_names).items():
        tested = pl.DataFrame({"score": values, "class": cells})[matched.source_rows]
        tested = tested.with_columns(outcome=outcomes, entity=matched.keys["entity"]).drop_nulls()
        if _tell_alike(tested["class"], tested["outcome"]):
            continue  # It is the outcome.
        is_a_prediction = bool(_A_PREDICTED_CLASS.fullmatch(name_in_words(name)))
        if _follows_from(values, cells):
            is_a_chance |= is_a_prediction and cells.drop_nulls().n_unique() == 2
            continue
        sides = _sides(tested)
        seems_so = is_a_prediction and (is_in_range or is_named_so) and not rises_on_both(sides)
        if seems_so or turns_between(sides):
            has_class = True
            if is_in_range or any(
                unfolds(values, cells == each) for each in cells.drop_nulls().unique()
            ):
                remedies += _as_a_chance(score_file, name, cells, tested, hold_out)
        elif is_in_range and differ_in_rate(sides) and not rises_on_both(sides):
            long_shots += _as_a_chance(score_file, name, cells, tested, hold_out)
    is_plain = is_in_range and (is_named_so or (not is_a_chance and stops_at_a_half(scores)))
    if not (has_class or is_plain):
        return
    remedies = remedies or long_shots
    export = "" if remedies else " If so, export the chance of the positive outcome instead."
    yield Doubt(
        "score_is_confidence",
        f"the scores of {score_file.name} look like the confidence in a predicted class, which is "
        f"as high for a sure no as for a sure yes. They run from {low:g} to {high:g}.{export}",
        [
            *remedies,
            _as_it_is(score_file.name, "If higher does mean more likely, judge it as it is"),
        ],
        starts_with_name=False,
    )


def _classes_beside(score_file: ScoreFile, column_names: list[str]) -> dict[str, pl.Series]:
    """The cells of the file's other columns that have at most two values."""
    upload, taken = score_file.upload, {"", *map(column_key, score_file.reading.mapped)}
    if taken.issuperset(map(column_key, column_names)):
        return {}
    free = [each for each in profiles_of(upload) if each.key not in taken and not each.is_varied]
    names = tuple(each.name for each in free)
    read = partial(_two_valued, score_file, free)
    return once(upload, ("classes", *score_file.key_columns, names), read)


def _two_valued(score_file: ScoreFile, columns: list[Profile]) -> dict[str, pl.Series]:
    few = [each for each in columns if 0 < comparable(each.distinct).n_unique() <= 2]
    # A tool writes its class after the features that it was given.
    likeliest = dict.fromkeys([*named(few, _A_PREDICTED_CLASS), *reversed(few)])
    names = [each.name for each in likeliest][:_MOST_COLUMNS]
    if not names:
        return {}
    classes = {}
    with suppress(UnusableFile):
        table = read_upload(
            score_file.upload, [*score_file.key_columns, *names], layout=score_file.layout
        )
        for name in names:
            with suppress(UnusableFile):
                cells = comparable(table.classes(name))
                if cells.drop_nulls().n_unique() <= 2:
                    classes[name] = cells
    return classes


def _sides(tested: pl.DataFrame) -> list[Side]:
    ranked = tested.with_columns(pl.col("score").rank())
    is_first = pl.col("class") == pl.col("class").first()
    return [
        Side(rows["score"].to_numpy(), rows["outcome"].to_numpy(), rows["entity"].n_unique())
        for rows in (ranked.filter(is_first), ranked.filter(~is_first))
    ]


def _as_a_chance(
    score_file: ScoreFile, column: str, cells: pl.Series, tested: pl.DataFrame, hold_out: HoldOut
) -> Iterator[Remedy]:
    def remedy(which: str = "", *, is_example: bool = False, **settings: object) -> Remedy:
        said = f"If it is the confidence in {quoted(column)}{which}, turn the two into a chance"
        settings = {"confidence_in": column, **settings}
        return Remedy("score_meaning", said, settings, is_example, score_file.name)

    names, positive = cells.drop_nulls().unique(), hold_out.label.positive_value
    if positive is not None and comparable_words([str(positive)]).item() in names:
        yield remedy(positive_value=positive)
        return
    if not read_binary_outcomes(names, positive=None).values.has_nulls():
        yield remedy()
        return
    by_class = tested.group_by("class").agg(pl.mean("outcome"), pl.len())
    classes = by_class.sort("outcome", "class", descending=True).filter(
        pl.col("len") >= _FEWEST_IN_A_CLASS, pl.col("class").str.len_chars() <= _LONGEST_CLASS
    )
    for each in classes["class"]:
        yield remedy(f", where {quoted(each)} is the positive", positive_value=each)
    if classes.height < 2:
        yield remedy(positive_value="CLASS", is_example=True)


def _follows_from(scores: pl.Series, classes: pl.Series) -> bool:
    """Whether one cut of the scores gives the classes, as it does for a chance."""
    rows = pl.DataFrame({"score": scores, "class": classes}).drop_nulls()
    ends = rows.group_by("class").agg(low=pl.min("score"), high=pl.max("score"))
    if ends.height == 1:
        # Chances from a half up all say yes. Beside a column of no, they are confidences.
        return bool(read_binary_outcomes(ends["class"], positive=None).values.item() != 0)
    return ends.is_empty() or cast(float, ends["low"].max()) >= cast(float, ends["high"].min())


def _tell_alike(classes: pl.Series, outcomes: pl.Series) -> bool:
    pairs = pl.DataFrame({"class": classes, "outcome": outcomes}).drop_nulls().unique()
    return pairs.height == pairs["class"].n_unique() == pairs["outcome"].n_unique()


def _as_it_is(file: str, words: str) -> Remedy:
    return Remedy("score_meaning", words, {"score_transform": "none"}, file=file)
