"""The shape of a backtest's report."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from evaluations.report.schema import (
    Basis,
    ComparatorBlock,
    Criterion,
    Fingerprint,
    LabelBasis,
    Warning,
)
from metrics_core.blocks import Block, Count
from protocols.rules import Claim
from tessera_core.remedies import Remedy

Overall = Literal["pass", "fail", "inconclusive", "bar_only"]


class PeriodReport(Block, kw_only=True):
    """The test targets from `origin` up to `until`, graded alone. The last period has no end."""

    origin: str
    until: str | None = None
    overall: Overall
    labels: list[LabelBasis]
    criteria: list[Criterion]
    warnings: list[Warning]


class PooledCriterion(Criterion, kw_only=True):
    """Its values are means over `n_periods`, in which each period counts the same."""

    n_periods: Count
    periods_left_out: Annotated[dict[str, str], Meta(description="Origin to reason.")] = {}


class PooledVerdict(Block, kw_only=True):
    provenance: Literal["production", "exploratory"]
    overall: Overall
    claim: Claim
    headline: str
    criteria: list[PooledCriterion]
    losses: list[PooledCriterion] = []


class BacktestReport(Block, kw_only=True):
    backtest_id: str
    model_name: str | None = None
    model_fingerprint: Fingerprint | None = None
    seed: Count
    evaluation_basis: Basis
    comparators: list[ComparatorBlock]
    periods: list[PeriodReport]
    verdict: PooledVerdict
    warnings: list[Warning]
    remedies: list[Remedy] = []


def decode_backtest(report_json: str) -> BacktestReport:
    return msgspec.json.decode(report_json, type=BacktestReport)


def identity_of(criterion: Criterion) -> tuple[str | None, ...]:
    """The same for a criterion in every period, and pooled."""
    return criterion.label, criterion.metric, criterion.arm, criterion.rule_id, criterion.of_class
