"""A comparison's numbers and reasons as a reader sees them, in the terminal and on pages."""

from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Decimal

from metrics_core import paired
from tessera_core.wording import IN_A_SUITE, explain, rounded
from tessera_flows.suites.results import Decided, Measured, Result

METHODS = {
    paired.BOUNDED: "bounded mean",
    paired.CONDITIONAL_EXACT: "conditional exact",
    paired.EXACT_UNCONDITIONAL: "exact unconditional",
    paired.ORDER_STATISTIC: "order statistics",
    paired.BOOTSTRAP: "paired bootstrap",
}


def figure(
    value: float, metric: Measured, rounding: str = ROUND_HALF_EVEN, *, signed: bool = True
) -> str:
    """From the float's shortest digits, in the unit that the metric is printed in."""
    number = _in_units(value, metric)
    return rounded(number, metric.decimals, rounding, signed=signed, grouped=False)


def with_unit(text: str, metric: Measured) -> str:
    return f"{text} {metric.unit}".rstrip()


def ends(metric: Measured) -> tuple[str, str]:
    """Rounded outwards, so that an interval never looks more decisive than it is."""
    lower = "-inf" if metric.lower is None else figure(metric.lower, metric, ROUND_FLOOR)
    upper = "+inf" if metric.upper is None else figure(metric.upper, metric, ROUND_CEILING)
    return lower, upper


def difference(metric: Measured) -> str:
    if metric.estimate is None:
        return "no interval"
    text = f"{with_unit(figure(metric.estimate, metric), metric)} [{', '.join(ends(metric))}]"
    return text if metric.kind == "rate" else with_unit(text, metric)


def level(value: float, metric: Measured) -> str:
    """One run's own value."""
    text = figure(value, metric, signed=False)
    return f"{text}%" if metric.kind == "rate" else with_unit(text, metric)


def of_one_case(value: float | None, metric: Measured) -> str:
    if value is None:
        return "–"
    if metric.kind == "rate":
        return "true" if value else "false"
    return with_unit(f"{value:.10g}", metric)


def headline(result: Result) -> str:
    """Names the rules that stand in the way."""
    by_outcome = {
        verb: [rule.id for rule in result.decisions if rule.decision == outcome]
        for outcome, verb in (("FAIL", "Failed"), ("INSUFFICIENT_EVIDENCE", "Undecided"))
    }
    blocking = [f"{verb}: {', '.join(ids)}." for verb, ids in by_outcome.items() if ids]
    total = len(result.decisions)
    if not blocking:
        return "Every rule passed." if total > 1 else f"The rule “{result.decisions[0].id}” passed."
    passed = total - sum(map(len, by_outcome.values()))
    return " ".join([f"{passed} of {counted(total, 'rule')} passed.", *blocking])


def margin(value: float, metric: Measured) -> str:
    """In full, however many digits that takes."""
    digits = f"{_in_units(value, metric).normalize():f}"
    return with_unit(
        f"{digits}.0" if metric.kind == "rate" and "." not in digits else digits, metric
    )


def question(rule: Decided, metric: Measured) -> str:
    if rule.margin is None:
        return "superiority" if rule.higher_is_better else "superiority, lower is better"
    size = margin(rule.margin, metric)
    if rule.kind == "equivalence":
        return f"equivalence, margin ±{size}"
    return (
        f"non-inferiority, margin {size}" if rule.higher_is_better else f"maximum increase {size}"
    )


def facts(metric: Measured) -> list[str]:
    """What an interval rests on."""
    found = [f"{metric.paired} paired", f"{metric.missing} missing"]
    if metric.percentile:
        found.insert(0, f"p{metric.percentile:g} of per-case differences")
    if metric.excluded or not metric.percentile:
        found.append(f"{metric.excluded} excluded")
    if metric.approximate:
        over = f" over {counted(metric.groups, 'group')}" if metric.groups else ""
        found.append(f"{METHODS[metric.method]}{over}, approximate")
    return found


def advice(rule: Decided, metric: Measured) -> str | None:
    """The line under an undecided rule. There is none where no size can be computed."""
    sizing = rule.sizing
    if sizing is None or metric.estimate is None:
        return None
    if sizing.more_cases:
        rate = (
            "" if sizing.discordance is None else f" at {_percent(sizing.discordance)} discordance"
        )
        groups = ", in further groups like these" if metric.groups else ""
        return (
            f"about {counted(sizing.more_cases, 'more paired case')} would decide it, if the "
            f"difference holds ({sizing.total_cases} in total{rate}{groups})"
        )
    if sizing.obstacle == "wrong_side":
        itself = with_unit(figure(metric.estimate, metric), metric)
        verdict = "is outside the margin, so more cases would move it toward FAIL"
        if rule.kind == "superiority":
            verdict = f"is not {'above' if rule.higher_is_better else 'below'} zero"
        return f"no sample size would make this PASS: the difference itself ({itself}) {verdict}"
    if sizing.obstacle == "too_many_cases":
        return (
            f"no sample size up to {paired.LARGEST_ADVISED_SIZE:,} paired cases would decide it, "
            "if the difference holds"
        )
    return None


def plan(rule: Decided, metric: Measured) -> str:
    """The advice with the time that it takes, or why there is none."""
    if rule.advice:
        seconds = rule.sizing and rule.sizing.seconds
        time = (
            f"; about {duration(seconds)} to run them on both sides, one at a time"
            if seconds
            else ""
        )
        return rule.advice + time
    if not (metric.missing and metric.paired):
        return explain(rule.reason, IN_A_SUITE)
    pairs = f"{counted(metric.missing, 'missing pair')} {'is' if metric.missing == 1 else 'are'}"
    treated = "left out by the bootstrap" if metric.approximate else "bounded at their worst"
    return (
        f"{pairs} {treated}, and the advice does not size under missingness; resolve them and "
        "compare again"
    )


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    units = (("days", 86_400), ("h", 3_600), ("min", 60), ("s", 1))
    unit, size = next((each for each in units if seconds >= 2 * each[1]), ("ms", 0.001))
    return f"{seconds / size:.{1 if seconds < 10 * size else 0}f} {unit}"


def _percent(share: float) -> str:
    return f"{100 * share:.1g}%" if 0 < share < 0.01 else f"{share:.0%}"


def _in_units(value: float, metric: Measured) -> Decimal:
    return Decimal(repr(value)).scaleb(2 if metric.kind == "rate" else 0)
