"""Remedies for words where numbers belong.

A remedy is stored, so it names only words from the lists here. Any other could be a person's.
"""

from collections.abc import Mapping

import polars as pl

from tessera_core.remedies import Remedy
from tessera_core.tables.outcomes import comparable

LEAVING_UNCOVERED = Remedy(
    "missing_scores", "Leave the rows with no score uncovered", {"missing_scores": "uncovered"}
)

# Each runs from the least to the most.
_SCALES = (
    (
        *("informational", "minimal", "very low", "low", "medium", "moderate", "elevated"),
        *("high", "very high", "severe", "critical"),
    ),
    ("very unlikely", "unlikely", "possible", "likely", "very likely"),
    ("cold", "cool", "warm", "hot"),
    ("false", "true"),
    ("no", "yes"),
    ("n", "y"),
    ("f", "t"),
)
_OUTCOMES = (
    *("active", "approved", "bad", "canceled", "cancelled", "churn", "churned", "converted"),
    *("default", "defaulted", "fail", "failed", "fraud", "good", "inactive", "left", "legit"),
    *("lost", "neg", "negative", "paid", "pass", "passed", "pos", "positive", "rejected"),
    *("renewed", "retained", "stayed", "unpaid", "won"),
)


def score_maps(cells: pl.Series, *, given: Mapping[str, float]) -> list[Remedy]:
    """For the cells of a score column that are not numbers."""
    is_slip, cells = _is_a_slip(cells), cells.unique()
    words = cells.str.to_lowercase().str.replace_all("[_-]", " ")
    for scale in _SCALES if not given else ():
        if len(words) and words.is_in(scale).all():
            used = [each for each in scale if each in words]
            spellings = sorted(zip(map(used.index, words), cells.str.to_lowercase(), strict=True))
            ranks = {word: round(rank / max(len(used) - 1, 1), 3) for rank, word in spellings}
            order = " < ".join(used)
            return [Remedy("score_map", f"Rank its words as {order}", {"score_map": ranks})]
    # A map is no cure for a damaged number or a spreadsheet's error.
    if not given and (is_slip or cells.str.contains("^#|^[^A-Za-z]*[0-9]").all()):
        return []
    example = {"score_map": {**given, "WORD": 0.5} if given else {"High": 0.9, "Low": 0.1}}
    return [Remedy("score_map", "Give a number for each of its words", example, is_example=True)]


def positive_values(cells: pl.Series) -> list[Remedy]:
    """For the cells of an outcome column that say neither yes nor no."""
    words = comparable(cells.unique()).unique().sort()
    if 1 < len(words) <= 4 and words.is_in(_OUTCOMES).all():
        return [
            Remedy("positive_value", f'Count "{each}" as positive', {"positive_value": each})
            for each in words
        ]
    if _is_a_slip(cells) or cells.str.starts_with("#").all():
        return []
    example = {"positive_value": "churned"}
    return [Remedy("positive_value", "Name the positive outcome", example, is_example=True)]


def _is_a_slip(cells: pl.Series) -> bool:
    """One stray number, such as a total, calls for a correction and not for an option."""
    return len(cells) == 1 and cells.str.contains(r"\d").all()
