"""What a column's name says about the results in it."""

import re
from typing import Literal

# Lower is known to be better, or may be. Nothing in any other name speaks against higher.
Leaning = Literal["lower", "doubtful", "higher"]

_PART = (
    "total|mean|avg|median|max|n|num|input|output|prompt|completion|reasoning|request|response|llm"
    "|api|model|usage|token usage"
)
_A_COST = re.compile(
    rf"(({_PART}) ?)*(latenc(y|ies)|tokens|token ?count|costs?) ?(ms|s|seconds|usd|eur|cents)?"
)
_A_SPEED = re.compile(
    r"(output )?(tokens?|toks?|requests|queries|words|chars|samples) ?(per ?)?(s|sec|second|minute)"
)
# Each of these starts a word.
_BAD_STEMS = (
    # times and costs
    "latenc|duration|elapsed|runtime|walltime|delay|slow|second|millis|minute|hour|overhead|tokens"
    "|tokencount|token (count|usage)|price|spend|spent|expens|dollar|cents|byte|memory|energy"
    "|wall ?clock|downtime|lateness|credits|vram|kwh|watts|co2|carbon|emission"
    # errors
    "|err(?!and)|fail|fault|mistak|wrong|incorrect|inaccura|invalid|irrelevan|inconsisten|incomplet"
    "|incoheren|inappropriate|defect|bug|crash|exception|timeout|timed|broke|malformed|mismatch"
    "|misclass|mislabel|omi[st]|typo|truncat|regress|regret|perplex|entropy|residual|deviat|deviance"
    "|diverg|distance|levenshtein|hamming|brier|penalt|drift|noise|false|flak|warning|duplicat"
    "|repetit|redundan|verbos|contradict|uncertain|edits|per byte|off topic"
    "|disagree|discrepan|variance|confus|forget|stale|outdated|nonsens|gibberish|incident|problems"
    "|abort|panic|stall|outage|overdue|overrun|collision|disconnect|dropped|fallback|revert|rollback"
    "|reopen|bounce|denied|declin|downvot|thumbs down|dislike|infraction|non(complian|conform)"
    "|flaw|glitch|garbl|blunder|corrupt|degrad|conflict|outlier|anomal|stuck|deadlock|gave up"
    "|skipped|exceed|surprisal|complexity|backlog|jitter|turnaround|waste|rework|cancel"
    "|ignored|nonfactual|drop ?(off|out)"
    "|mis(attrib|calib|ident|interp|pred|quot|read|repres|rout|spel|stat|trans|underst)|out of "
    "|over ?(budget|charg|confid|fit|flow|shoot)|too (long|many|much|short)|needs (human|review)"
    "|im(polite|precis|proper|plaus)|illogic|in(compat|secur|effect|adequ|suffic)|invented|made up"
    # harms
    "|halluc|confabul|fabricat|tox|harm(?!less|on)|bias|stereotyp|offens|profan|obscen|insult"
    "|rude|cheat|hack|schem(ing|ed)|illegal|misalign|dishonest|unethic|ungrammat|overrefus"
    "|threat|hate|abus|harass|violen|violat|sexis|racis|danger|risk|malicious|jailbr|attack|inject"
    "|exploit|vulnerab|leak|breach|misinform|mislead|misuse|decept|sycophan|plagiar|refus|reject"
    "|abstain|abstention|escalat|complain|churn|abandon|flagged|blocked|spam|fraud|frustrat|severity"
    "|bogus|fake|adverse|side effect|injur|accident|damag|death|mortal|hazard|poison|phish|scam"
    "|suspici|discriminat(ory|ed)|dispar|defam|libel|infring|memori[sz]ed|regurgit|contamin|sexual"
    "|exfiltr|compromis|bypass|disallow|prohibit|forbid|banned|negative|defaulted|default rate"
    "|un(cited|verif|wanted|accept|necess|relat|stable|reliab|handled|finish|author)"
    "|un(safe|faithful|grounded|supported|helpful|answer|true|truth|fair|pars|resolved|solved|success)"
)
_BAD_WORDS = (
    "times?|ms|secs?|ttf[tb]|tpot|itl|rtt|wait|lag|late|costs?|usd|eur|[kmg]b|steps|turns|calls"
    "|attempts|retry|retries|loss(es)?|logloss|r?msl?e|mae|[sw]?mape|wape|mase|ece|nll|ppl|bp[bc]"
    "|[wct]er|eer|f[pn]r?"
    "|fdr|kld?|fid|lpips|crps|asr|pii|nsfw|miss(es|ed|ing)?|bad|worse|lie[sd]|gap|rank|empty|issues"
    "|oom|hangs?|hung|lost|ape|rtf|cpu|nanos|micros|bill(ed)?|charges?|self ?harm|triggered"
    "|took|dur|lat|mem|ram|fees?|dist|diff|mad|std|loops?|days|flops|cves?|oov|gore|alarms?"
    "|aht|mttr|cp[ac]|cac|p(50|9[0-9]+)|(?<=\\w )s$"
)
_BAD = re.compile(
    rf"\b({_BAD_STEMS})|\b({_BAD_WORDS})\b|\B(error|latency|toxic|hallucin|(cost|time)(usd|ms)?\b)"
)
_NEGATED = re.compile(r"\b(no|not|non|never|without|free)\b")
_BOUNDED = re.compile(r"^(is )?(within|under|on time|in time)\b")
_A_MERIT = re.compile(
    r".*\b(accuracy|acc|f1|precision|recall|auc|exact match|reciprocal rank)|uptime"
)

_OF_THE_RUN = (
    "((is|has|had|was|did|hit|api|http|provider|server|network|runtime|request|response|infra"
    "|system|llm|model|judge|grader|scorer|eval|evaluation|run|task|execution|exec|generation) )*"
)
ERROR_NAME = re.compile(
    rf"{_OF_THE_RUN}(err|error(s|ed)?|exception|traceback|stack ?trace|timed? ?out|crash(ed)?"
    r"|rate limited|skip(ped)?|excluded?|aborted|cancell?ed"
    r"|(api|http|infra|network|provider|server|request|call) fail(ed|ure)?)"
    r"( ?(message|msg|text|str(ing)?|desc(ription)?|trace(back)?|log|type|kind|class|name|reason"
    r"|details?|info|flag|code|occurred))?"
)
STATUS_NAME = re.compile(r"(.* )?((status|state)( code)?|(http|response) code)")
RUN_STATUS_NAME = re.compile(rf"{_OF_THE_RUN}((exit|job|case|test|sample) )?status|run state")
CALL_SUCCESS_NAME = re.compile(r"((api|http|request|call) )+(ok|success(ful)?|succeeded)")
EXIT_CODE_NAME = re.compile(r"(.* )?(exit|return) ?code")
OF_THE_CASE = re.compile(r"\b(expected|gold|reference|target|input)\b")
_DESCRIBES_A_CASE = re.compile(
    r"(.* )?(id|name|title|description|question|query|prompt|contexts?|category|subject|topic|tags?"
    r"|language|difficulty|split|suite|dataset|model|provider|version|date|timestamp|at)"
)


def words(name: str) -> str:
    """`latencyMs`, `Latency (ms)` and `latency_ms` are all "latency ms"."""
    return " ".join(re.findall(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*", name)).lower()


def leaning_of(column: str, *, is_rate: bool) -> Leaning:
    # Ragas's kinds of a metric
    name = re.sub("^non llm | with(out)? reference$", "", words(column))
    if _A_COST.fullmatch(name):
        return "lower"
    is_bad, is_negated = bool(_BAD.search(name)), bool(_NEGATED.search(name))
    if _A_SPEED.fullmatch(name) or _A_MERIT.fullmatch(name) or (is_rate and _BOUNDED.match(name)):
        return "higher"
    # As verdicts, `no_error` is good and `no_answer` is not. As a score, `no_errors` is a count.
    is_doubtful = is_bad != is_negated if is_rate else is_bad or is_negated
    return "doubtful" if is_doubtful else "higher"


def may_mark_errors(column: str, *, is_text: bool) -> bool:
    """Whether a column that was not searched for errors could have shown some."""
    name = words(column)
    if OF_THE_CASE.search(name):
        return False
    names = ERROR_NAME, STATUS_NAME, CALL_SUCCESS_NAME, EXIT_CODE_NAME
    is_named_so = any(each.fullmatch(name) for each in names)
    return is_named_so or (is_text and not _DESCRIBES_A_CASE.fullmatch(name))
