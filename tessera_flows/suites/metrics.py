"""What a metric's name stands for, given the columns of two runs."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from fractions import Fraction
from typing import Literal, NotRequired, TypedDict

from tessera_core.tables.columns import column_key
from tessera_flows.suites.naming import Leaning, leaning_of

CASE_ID, GROUP_ID, ERROR, EXCLUDED = "case_id", "group_id", "error", "excluded"
# Only some runs have these: a hash of what each case asked, and which exclusions follow results.
CONTENT, EXCLUDED_BY_RESULT = "doc_hash", "excluded_by_result"
LATENCY, LABEL, SCORE = "latency_ms", "label", "score"
ROC_AUC, MEDIAN_LATENCY = "roc_auc", "latency_p50"
LONGEST_NAME = 200

MetricKind = Literal["rate", "score", "quantile", "auc"]

_QUANTILE = re.compile(r"(.+)_p([1-9][0-9]?(?:\.[0-9]{1,4})?)")
_MIXED = {"rate", "score"}


class RunColumn(TypedDict):
    """One of a run's columns. One of kind `other` is not kept, and `fault` says why."""

    name: str
    kind: Literal["rate", "score", "empty", "other"]
    fault: NotRequired[str]
    is_share: NotRequired[bool]  # a score made of verdicts, so from 0 to 1
    marks_errors: NotRequired[bool]


@dataclass(frozen=True)
class CaseMetric:
    name: str
    kind: MetricKind
    column: str  # by its key
    column_name: str
    level: Fraction | None = None
    is_rate_in_one_run: bool = False  # and a score in the other
    is_share: bool = False

    @property
    def unit(self) -> str:
        if self.kind == "rate":
            return "points"
        return "ms" if self.column == LATENCY else ""

    def shares_a_scale_with(self, other: "CaseMetric") -> bool:
        return self.column == other.column and (self.kind == "auc") == (other.kind == "auc")

    @property
    def leaning(self) -> Leaning:
        return leaning_of(self.column_name, is_rate=self.kind == "rate")


class Catalogue:
    """The metrics that both runs have."""

    def __init__(self, candidate: Sequence[RunColumn], baseline: Sequence[RunColumn]) -> None:
        self._sides = {
            side: {column_key(column["name"]): column for column in columns}
            for side, columns in (("candidate", candidate), ("baseline", baseline))
        }

    def find(self, name: str) -> CaseMetric | None:
        key = column_key(name)
        if kinds := self._kinds(key):
            # Scores that happen to be all 0 or 1 in one run are still scores.
            kind: MetricKind = "score" if "score" in kinds or key == LATENCY else "rate"
            is_share = (
                kind == "score"
                and key != LATENCY
                and all(
                    side[key]["kind"] != "score" or side[key].get("is_share")
                    for side in self._sides.values()
                )
            )
            return CaseMetric(name, kind, key, self._name(key), None, kinds == _MIXED, is_share)
        if key == ROC_AUC and self._kinds(SCORE) and self._label_kinds - {"empty"} == {"rate"}:
            return CaseMetric(name, "auc", SCORE, SCORE)
        if match := _QUANTILE.fullmatch(key):
            column = self._column_of_quantile(match[1])
            if kinds := self._kinds(column):
                level = Fraction(match[2]) / 100
                return CaseMetric(
                    name, "quantile", column, self._name(column), level, kinds == _MIXED
                )
        return None

    def all(self) -> list[CaseMetric]:
        """Each column with results in both runs, as it is usually compared."""
        usual = {LATENCY: MEDIAN_LATENCY} | (
            {LABEL: "", SCORE: ROC_AUC} if self.find(ROC_AUC) else {}
        )
        names = [usual.get(key, each["name"]) for key, each in self._sides["candidate"].items()]
        found = filter(None, map(self.find, dict.fromkeys(names)))
        return [metric for metric in found if "empty" not in self._kinds(metric.column)]

    def why_not(self, name: str) -> str:
        """Why `find` finds nothing."""
        key = column_key(name)
        quantile = _QUANTILE.fullmatch(key)
        needs = [SCORE, LABEL] if key == ROC_AUC else [key]
        if quantile and not self._is_anywhere(key):
            needs = [self._column_of_quantile(quantile[1])]
        for needed in filter(self._is_anywhere, needs):
            for side, columns in self._sides.items():
                if needed in columns and (fault := columns[needed].get("fault")):
                    return f"The {side}'s column `{needed}` could not be read as a metric. {fault}"
                if needed not in columns and needed != LABEL:
                    return f"The {side} has no column `{needed}`."
        if key == ROC_AUC:
            return "It needs a `score` in both runs, and a `label` of true/false or 0/1."
        names = [metric.name for metric in self.all()]
        return f"Both runs have: {', '.join(names[:20])}." if names else "The runs share no metric."

    def near(self, name: str) -> list[str]:
        """The metrics that a name which neither run has may stand for."""
        key, names = column_key(name), {column_key(each.name): each.name for each in self.all()}
        if self._is_anywhere(key):
            return []
        longer = [each for each in names if key in each]
        return [names[each] for each in longer[:3] or get_close_matches(key, names)]

    def faults(self) -> list[str]:
        """Why each column that holds results in one run is no metric in the other."""
        kinds: dict[str, set[str]] = defaultdict(set)
        for columns in self._sides.values():
            for key, column in columns.items():
                kinds[key].add(column["kind"])
        spoilt = [
            key for key, each in kinds.items() if "other" in each and each & {"rate", "score"}
        ]
        return [self.why_not(key) for key in spoilt]

    def _name(self, key: str) -> str:
        return self._sides["candidate"][key]["name"]

    def _kinds(self, key: str) -> set[str]:
        """None unless both runs have a column of results under this key."""
        kinds = {side[key]["kind"] if key in side else "other" for side in self._sides.values()}
        return set() if "other" in kinds else set(kinds)

    @property
    def _label_kinds(self) -> set[str]:
        return {side[LABEL]["kind"] for side in self._sides.values() if LABEL in side}

    def _is_anywhere(self, key: str) -> bool:
        return any(key in side for side in self._sides.values())

    def _column_of_quantile(self, stem: str) -> str:
        is_short = stem == "latency" and (self._is_anywhere(LATENCY) or not self._is_anywhere(stem))
        return LATENCY if is_short else stem
