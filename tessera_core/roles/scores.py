"""Which column is the outcome, and which the score."""

import re
from collections.abc import Collection, Sequence
from itertools import combinations

import polars as pl

from tessera_core.roles import Candidates
from tessera_core.roles.keys import is_unique
from tessera_core.tables import column_names as names
from tessera_core.tables.column_names import is_named, named, not_named
from tessera_core.tables.preview import Profile
from tessera_core.tables.violations import quoted

YES = frozenset({"1", "true", "t", "yes", "y", "pos", "positive"})
NO = frozenset({"0", "false", "f", "no", "n", "neg", "negative"})

_ROUNDING = 0.011  # of two chances that are written to two places
_MOST_CHANCES = 20
_MOST_CLASSES = 100
# Around the class in `prob_1`, `X1`, `churn_1_PREDICTION` and `Scored Probabilities_1`.
_PADDING = re.compile(r"p|x|prob\w*|pred\w*|scor\w+|class|for|of")


def outcome_column(columns: Sequence[Profile]) -> Candidates:
    data = _data(columns)
    if len(data) == 1:
        return Candidates(data)
    possible = list(filter(_could_be_outcome, data))
    scores = [each for each in named(possible, names.A_PREDICTION) if each.has_fractions]
    scores += [each for pair in _complementary(possible) for each in pair]
    if not scores:
        return Candidates(possible)
    classes = _predicted_classes(possible)
    others = [each for each in possible if each not in scores + classes]
    if truths := [each for each in named(others, names.THE_TRUTH) if not is_unique(each)]:
        return Candidates(truths)
    # Beside a score, `label` is the truth to some tools and the predicted class to others.
    if labels := not_named(classes, names.A_PREDICTION):
        doubt = f"Beside a score, {quoted(labels[0].name)} may be the class that was predicted."
        return Candidates(others + labels, doubt)
    if not others:
        return Candidates([], "It holds predictions, and nothing that says what happened.")
    return Candidates(others)


def score_column(
    columns: Sequence[Profile],
    *,
    outcomes: Collection[str] = (),
    positives: Collection[str] = YES,
    negatives: Collection[str] = NO,
    has_direction: bool = False,
    predicted: str = "",
) -> Candidates:
    """`outcomes` are the keys of the labels' columns, and the classes are spelled as `words` does.

    `has_direction` says that the user has declared which way the score runs, and `predicted` is the
    key of the column that they have declared to be a predicted class.
    """
    data = not_named(_data(columns), names.AN_ID)
    # A file of predictions often carries the outcome too, which would score perfectly.
    namesakes = [each for each in data if each.key in outcomes or is_named(each, names.AN_OUTCOME)]
    classes = _predicted_classes(data) + [each for each in data if each.key == predicted]
    likely = _likely_scores(data, namesakes, classes, is_binary=bool(positives))
    offered = [each for each in not_named(namesakes, names.THE_TRUTH) if each.is_numeric]
    if not likely:
        return Candidates(offered, "It may hold the outcome, and no score." if offered else "")

    def is_of(column: Profile, classes: Collection[str]) -> bool:
        return is_chance_of(column, classes, outcomes)

    pairs = _complementary(likely)
    for pair in pairs:
        for one, other in (pair, pair[::-1]):
            if is_of(one, positives) and not is_of(other, positives) and not has_direction:
                rivals = [each for each in likely if not _restates(each, one)]
                chances = [e for e in not_named(rivals, names.A_SCORE) if e.could_be_chances]
                return Candidates([one, *named(rivals, names.A_SCORE), *chances])
    if len(likely) > 1:
        forwards = [each for each in likely if has_direction or not is_of(each, negatives)]
        doubt = "It has a chance for each class." if pairs else "Several columns could be scores."
        return Candidates(forwards or likely, doubt)
    [only] = likely
    name = quoted(only.name)
    # Scores on any scale may bear the outcome's name, beside a feature that is no score at all.
    if not (is_named(only, names.A_SCORE) or only.could_be_chances) and (
        rivals := [each for each in offered if each != only and not each.is_constant]
    ):
        return Candidates([*rivals, only], "Several columns could be scores.")
    if not has_direction and (is_of(only, negatives) or is_named(only, names.A_RANK)):
        return Candidates(likely, f"By its name, a lower {name} may mean more likely.", True)
    if only.has_classes and (lists := _unreadable_chances(columns)):
        return Candidates(
            likely,
            f"{name} is only the predicted class, and {quoted(lists[0].name)} has several numbers "
            "in a cell. Export the positive class's chance as a column of its own.",
        )
    return Candidates(likely)


def is_chance_of(column: Profile, classes: Collection[str], outcomes: Collection[str] = ()) -> bool:
    """Whether its name ends with one of these classes, as `p0`, `P_BAD0` and `.pred_No` do."""
    spelled = names.words(re.sub(r"(?<=\d)\.0\b|(?<=\d)\.0_", " ", column.name))
    # An outcome such as `no_show` says nothing of the class.
    for outcome in map(names.words, outcomes):
        if outcome not in classes:
            spelled = re.sub(rf"\b{re.escape(outcome)}(?![^\W\d])", " ", spelled)
    parts = [each for each in re.findall(r"\d+|[^\W\d]+", spelled) if not _PADDING.fullmatch(each)]
    if len(parts) > 1 and parts[0] in ("no", "not", "non"):
        return " ".join(parts) in classes or (is_named(column, names.A_SCORE) and "no" in classes)
    if parts == ["not"]:
        return "no" in classes
    return any(f" {' '.join(parts)}".endswith(f" {each}") for each in classes if each)


def _data(columns: Sequence[Profile]) -> list[Profile]:
    plain = [each for each in columns if each.is_readable and each.kind != "time"]
    return not_named(plain, names.AN_INDEX)


def _could_be_outcome(column: Profile) -> bool:
    if column.counts_rows or column.is_empty or is_named(column, names.AN_ID, names.A_FOLD):
        return False
    # An outcome that nobody had is still the outcome.
    if column.is_constant and not column.is_numeric:
        return column.filled[0].lower() in YES | NO
    return not _is_free_text(column)


def _likely_scores(
    data: list[Profile], namesakes: list[Profile], classes: list[Profile], *, is_binary: bool
) -> list[Profile]:
    lists = _unreadable_chances(data)
    # A competition's entry has the outcome's name, but chances are no copy of yes and no.
    others = [
        each
        for each in data
        if each not in lists and (each not in namesakes or (is_binary and each.could_be_chances))
    ]
    # The score may be words, percentages or blank at the top, beside some other number.
    likely = [
        each
        for each in others
        if each not in classes
        and (
            is_named(each, names.A_SCORE)
            or ((each.is_numeric or each.kind == "empty") and not _cannot_rank(each))
        )
    ]
    likely.sort(key=lambda each: (each.has_classes, not is_named(each, names.A_SCORE)))
    scores = not_named(named(likely, names.A_SCORE), names.A_RANK)
    ranks = [e for e in named(likely, names.A_RANK) if any(_ranks(e, each) for each in scores)]
    likely = [each for each in likely if each not in ranks]
    # A tool writes its class and its score after the features that it was given.
    if scored := [e for e in likely if any(_goes_with(each, e) for each in classes)]:
        return [each for each in likely if each in scored + scores]
    return likely or [each for each in others if not (_is_free_text(each) or _is_a_fold(each))]


def _cannot_rank(column: Profile) -> bool:
    is_a_count = column.counts_rows and not is_named(column, names.A_RANK)
    return is_a_count or column.is_constant or _is_a_fold(column) or is_named(column, names.A_CODE)


def _is_a_fold(column: Profile) -> bool:
    return is_named(column, names.A_FOLD) and not column.has_fractions


def _predicted_classes(columns: Sequence[Profile]) -> list[Profile]:
    """Those that have their score beside them."""
    classes = not_named(named(columns, names.A_PREDICTED_CLASS), names.THE_TRUTH)
    has_pair = bool(_complementary(columns))
    return [
        each
        for each in classes
        if each.has_classes and (has_pair or any(_goes_with(each, score) for score in columns))
    ]


def _goes_with(classes: Profile, score: Profile) -> bool:
    """Whether the score is a chance of which the class is a cut, or a confidence in the class."""
    if not (is_named(score, names.A_PREDICTION, names.A_CONFIDENCE) and score.could_be_chances):
        return False
    if not 0 < len(classes.distinct) <= 2 or len(classes.cells) != len(score.cells):
        return False
    rows = pl.DataFrame({"score": score.numbers, "class": classes.cells}).drop_nulls()
    ends = rows.group_by("class").agg(low=pl.min("score"), high=pl.max("score"))
    is_cut = (pl.len() == 2) & (pl.max("low") >= pl.min("high"))
    return bool(ends.select(is_cut | (pl.min("low") >= 0.5)).item())


def _ranks(rank: Profile, score: Profile) -> bool:
    """Whether it only puts the rows in the score's order, as its decile does."""
    if len(rank.cells) != len(score.cells):
        return False
    rows = pl.DataFrame({"score": score.numbers, "rank": rank.numbers}).drop_nulls()
    return not rows.is_empty() and any(
        rows.sort("score", "rank", descending=[down, False])["rank"].is_sorted()
        for down in (False, True)
    )


def _complementary(columns: Sequence[Profile]) -> list[tuple[Profile, Profile]]:
    """The pairs that add up to 1: the chances of two classes."""
    chances = [each for each in columns if each.could_be_chances][-_MOST_CHANCES:]
    return [
        (one, other)
        for one, other in combinations(chances, 2)
        if len(one.cells) == len(other.cells)
        and ((one.numbers + other.numbers - 1).abs() <= _ROUNDING).all()
    ]


def _restates(column: Profile, chance: Profile) -> bool:
    """Whether each cell is that chance or its complement, as is the confidence in a class."""
    if not column.could_be_chances or len(column.cells) != len(chance.cells):
        return False
    gaps = (column.numbers - 0.5).abs() - (chance.numbers - 0.5).abs()
    return bool((gaps.abs() <= _ROUNDING).all())


def _unreadable_chances(columns: Sequence[Profile]) -> list[Profile]:
    """Such as Spark's vector, or a nested column."""
    return [
        each
        for each in named(columns, names.A_PREDICTION)
        if not each.is_readable or each.filled.str.contains(r"^[\[({]").any()
    ]


def _is_free_text(column: Profile) -> bool:
    is_varied = len(column.distinct) > _MOST_CLASSES and not column.is_numeric
    return is_varied and not column.filled.str.contains(r"^\W?[0-9.,]+ ?\W?$").any()
