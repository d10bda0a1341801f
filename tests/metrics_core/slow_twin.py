"""The bootstrap done the obvious way: repeat each row by its weight, then ask scikit-learn.

It shares nothing with the kernel but the weights.
"""

import math
import re
from collections import namedtuple
from fractions import Fraction
from itertools import groupby

import numpy as np
from scipy import stats
from sklearn import metrics as sk

from metrics_core.kernels import draw_block
from metrics_core.weights import LANES, empty_block

Row = namedtuple("Row", "entity time y score copies value", defaults=[1, None])


def weights_of(n_entities, resamples, seed):
    """[resample, entity]. Row 0 is the sample itself."""
    blocks = [empty_block(n_entities) for _ in range(resamples // LANES + 1)]
    for number, block in enumerate(blocks):
        draw_block(block, seed, number)
    return np.hstack(blocks).T[: resamples + 1].astype(int)


def columns(rows):
    return [row.y for row in rows], [row.score for row in rows]


def has_both_classes(rows):
    return len({row.y for row in rows}) == 2


def auc(drawn):
    return sk.roc_auc_score(*columns(drawn)) if has_both_classes(drawn) else 0.5


def auc_within_time(drawn):
    def at(time, rows):
        return [row for row in rows if row.time == time]

    times = {row.time for row in drawn if has_both_classes(at(row.time, drawn))}
    return np.mean([auc(at(time, drawn)) for time in times]) if times else 0.5


def average_precision(drawn):
    return sk.average_precision_score(*columns(drawn)) if any(row.y for row in drawn) else 0.0


def r2(drawn):
    return sk.r2_score(*columns(drawn)) if len({row.y for row in drawn}) > 1 else math.nan


def ks(drawn):
    if not has_both_classes(drawn):
        return 0.0
    yes, no = ([row.score for row in drawn if row.y == y] for y in (1, 0))
    return stats.ks_2samp(yes, no, alternative="less", method="asymp").statistic


def recall_at(drawn, share):
    if not has_both_classes(drawn):
        return float(share)
    false_positive_rate, recall, _ = sk.roc_curve(*columns(drawn), drop_intermediate=False)
    return np.interp(float(share) + 1e-14, false_positive_rate, recall)


def with_ties_averaged(drawn):
    """The outcomes from the lowest score up, each as the mean of its tie."""
    ties = groupby(sorted(drawn, key=lambda row: row.score), key=lambda row: row.score)
    outcomes = ([row.y for row in tie] for _, tie in ties)
    return [np.mean(tie) for tie in outcomes for _ in tie]


def bad_rate_at(drawn, share):
    approved = float(share * len(drawn))
    ascending = enumerate(with_ties_averaged(drawn))
    return sum(y * min(max(approved - place, 0), 1) for place, y in ascending) / (approved or 1)


def normalized_gini(drawn):
    """As Kaggle's insurance contests define it, less the division by the total, which cancels."""
    if len({row.y for row in drawn}) < 2:
        return math.nan

    def area(ascending):
        return np.cumsum(ascending[::-1]).sum() - sum(ascending) * (len(ascending) + 1) / 2

    return area(with_ties_averaged(drawn)) / area(sorted(row.y for row in drawn))


AT_A_CUT = {"fpr": recall_at, "approval": bad_rate_at}


def unless_empty(score, **options):
    return lambda drawn: score(*columns(drawn), **options) if drawn else math.nan


OVER_ALL_TARGETS = {
    "auc": auc,
    "auc_within_time": auc_within_time,
    "average_precision": average_precision,
    "brier": unless_empty(sk.brier_score_loss, labels=[0, 1]),
    "log_loss": unless_empty(sk.log_loss, labels=[0, 1]),
    "gini": lambda drawn: 2 * auc(drawn) - 1,
    "ks": ks,
    "normalized_gini": normalized_gini,
    "poisson_deviance": unless_empty(sk.mean_poisson_deviance),
    "r2": r2,
    "mae": unless_empty(sk.mean_absolute_error),
    "rmse": unless_empty(sk.root_mean_squared_error),
}


def macro_f1(drawn, classes):
    if not drawn:
        return 0.0
    return sk.f1_score(*columns(drawn), labels=classes, average="macro", zero_division=0)


def list_rate(name, drawn, share, *, share_ties=False, n_entities=None, money=None):
    ranked = sorted(drawn, key=lambda row: (-row.score, row.entity.encode()))
    top = ranked[: math.ceil(share * len(ranked))]
    if name.startswith("net_value"):
        worth = money.value_per_positive
        ranked = [r._replace(y=r.y * (worth if r.value is None else r.value)) for r in ranked]
        top = ranked[: len(top)]
    positives = sum(row.y for row in ranked)
    hits = sum(row.y for row in top)
    if share_ties:
        hits = sum(np.mean([tied.y for tied in ranked if tied.score == row.score]) for row in top)
    if name.startswith("net_value"):
        per_contact = hits / len(top) if top else 0.0
        return float(share * n_entities) * (per_contact - money.cost_per_contact)
    if "precision" in name:
        return hits / len(top) if top else 0.0
    if name.startswith("lift"):
        return (hits / len(top)) / (positives / len(ranked)) if positives else 1.0
    return hits / positives if positives else float(share)


def list_share(name, n_entities, policy):
    size = name.partition("@")[2]
    if size.endswith("pct"):
        n_top = math.ceil(Fraction(size.removesuffix("pct")) * n_entities / 100)
    else:
        n_top = min({"list": policy.list_size, "budget": policy.alert_budget}[size], n_entities)
    return Fraction(n_top, n_entities)


def draws(name, rows, covered, *, policy, resamples, seed, share_ties=False, money=None):
    """The metric on the covered rows, then on each resample of them. None if it is undefined."""
    ids = sorted({row.entity for row in rows}, key=str.encode)
    sample = [row for row, is_covered in zip(rows, covered, strict=True) if is_covered]
    at_a_cut = re.fullmatch(r".*@([0-9.]+)(fpr|approval)", name)
    is_list = "@" in name and not at_a_cut
    if is_list:
        latest = {id: max(row.time for row in rows if row.entity == id) for id in ids}
        sample = [row for row in sample if row.time == latest[row.entity]]
    sample = [row for row in sample for _ in range(row.copies)]
    if not is_defined(name, sample):
        return None

    def measure(drawn):
        if at_a_cut:
            return AT_A_CUT[at_a_cut[2]](drawn, Fraction(at_a_cut[1]) / 100)
        if is_list:
            share = list_share(name, len(sample), policy)
            return list_rate(
                name, drawn, share, share_ties=share_ties, n_entities=len(sample), money=money
            )
        if name == "macro_f1":
            return macro_f1(drawn, sorted({row.y for row in rows}))
        return OVER_ALL_TARGETS[name](drawn)

    resampled = (dict(zip(ids, row, strict=True)) for row in weights_of(len(ids), resamples, seed))
    return np.array(
        [measure([row for row in sample for _ in range(times[row.entity])]) for times in resampled]
    )


def is_defined(name, sample):
    if name in ("auc", "gini", "ks") or name.endswith("fpr"):
        return has_both_classes(sample)
    if name == "auc_within_time":
        return any(has_both_classes([r for r in sample if r.time == row.time]) for row in sample)
    if name == "average_precision" or name.startswith(("lift", "capture", "recall", "value")):
        return any(row.y for row in sample)
    if name in ("r2", "normalized_gini"):
        return len({row.y for row in sample}) > 1
    return bool(sample)
