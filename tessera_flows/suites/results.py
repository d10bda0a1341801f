"""What a comparison found. It holds no case's id, and no clock time."""

from msgspec import Struct

from metrics_core.decisions import Kind, Outcome, Overall
from metrics_core.paired import Obstacle
from tessera_flows.suites.metrics import MetricKind

EXIT_CODES: dict[Overall, int] = {"pass": 0, "fail": 1, "inconclusive": 3}


class Notice(Struct):
    reason: str
    message: str


class Measured(Struct, kw_only=True):
    """Candidate minus baseline. With an estimate, a bound of None is a side left open."""

    kind: MetricKind
    method: str
    approximate: bool
    estimate: float | None
    lower: float | None
    upper: float | None
    paired: int
    missing: int
    excluded: int
    groups: int | None
    candidate: float | None  # each run's own value, on the paired cases
    baseline: float | None
    increased: int  # cases
    decreased: int
    higher_is_better: bool
    column: str
    percentile: float | None
    unit: str
    decimals: int  # to print, in that unit


class Sizing(Struct, kw_only=True):
    """What would decide a rule: more cases, or else the `obstacle` to giving a number."""

    obstacle: Obstacle | None = None
    total_cases: int | None = None
    more_cases: int | None = None
    discordance: float | None = None
    seconds: float | None = None  # to run the further cases on both sides, one at a time


class Decided(Struct, kw_only=True):
    id: str
    metric: str
    kind: Kind
    margin: float | None
    higher_is_better: bool
    decision: Outcome
    reason: str
    advice: str | None = None
    sizing: Sizing | None = None


class Result(Struct, kw_only=True):
    overall: Overall
    exit_code: int
    paired: int
    metrics: dict[str, Measured]
    decisions: list[Decided]
    unmeasured: list[str]
    warnings: list[Notice]


class Compared(Result, kw_only=True):
    """A result with what it is of, as the API and `tessera compare --json` give it."""

    comparison_id: str
    fingerprint: str
    candidate_run_id: str
    baseline_run_id: str
