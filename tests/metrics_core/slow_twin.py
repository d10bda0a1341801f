"""The bootstrap done the obvious way: repeat each row by its weight, then ask scikit-learn.

It shares nothing with the kernel but the weights.
"""

import math
from collections import namedtuple
from fractions import Fraction

import numpy as np
from sklearn import metrics as sk

from metrics_core.weights import LANES, draw_block, empty_block

Row = namedtuple("Row", "entity time y score")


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


def unless_empty(score, **options):
    return lambda drawn: score(*columns(drawn), **options) if drawn else math.nan


OVER_ALL_TARGETS = {
    "auc": auc,
    "auc_within_time": auc_within_time,
    "average_precision": average_precision,
    "brier": unless_empty(sk.brier_score_loss, labels=[0, 1]),
    "log_loss": unless_empty(sk.log_loss, labels=[0, 1]),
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
    positives = sum(row.y for row in ranked)
    hits = sum(row.y for row in top)
    if share_ties:
        hits = sum(np.mean([tied.y for tied in ranked if tied.score == row.score]) for row in top)
    if name.startswith("net_value"):
        per_contact = money.value_per_positive * hits / len(top) if top else 0.0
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
    if "@" in name:
        latest = {id: max(row.time for row in rows if row.entity == id) for id in ids}
        sample = [row for row in sample if row.time == latest[row.entity]]
    if not is_defined(name, sample):
        return None

    def measure(drawn):
        if "@" in name:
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
    if name == "auc":
        return has_both_classes(sample)
    if name == "auc_within_time":
        return any(has_both_classes([r for r in sample if r.time == row.time]) for row in sample)
    if name == "average_precision" or name.startswith(("lift", "capture", "recall", "value")):
        return any(row.y for row in sample)
    if name == "r2":
        return len({row.y for row in sample}) > 1
    return bool(sample)
