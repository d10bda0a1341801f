"""What a column's name says about it."""

import re
from collections.abc import Iterable

from foundation.tables.preview import Column

_WHEN = r"(at|on|date|time|datetime|timestamp|ts)( utc)?"

WHEN_SCORED = re.compile(
    rf"as ?of( {_WHEN})?|(scored?|scoring|predicted|prediction|snapshot) {_WHEN}"
)
WHEN_OBSERVED = re.compile(rf"{WHEN_SCORED.pattern}|(observed|observation|cut ?off) {_WHEN}")
WHEN_TARGETED = re.compile(rf"{WHEN_OBSERVED.pattern}|target {_WHEN}")
WHEN_IT_HAPPENED = re.compile(
    rf"(occurred|event|order|ordered|purchase|purchased|transaction|invoice) {_WHEN}"
)
ANY_TIME = re.compile(r"(.* )?(date|time|datetime|timestamp|ts)( .*)?|.* at|day|month|period")
# Times in an entity's life, which say nothing of when it was scored.
OTHER_TIME = re.compile(
    r"(.* )?(created|added|signup|sign up|signed up|joined|registered|registration|birth|dob|since"
    r"|first|last|next|active|login|shipped|ship|delivered)( .*)?"
)
AN_ENTITY = re.compile(
    r"(account|client|customer|entity|member|patient|person|subscriber|user)( (id|key|number|no))?"
)
AN_ID = re.compile(r"(.* )?(id|email|uuid)")
AN_INDEX = re.compile(r"index|unnamed \d+|index level \d+")
A_SCORE = re.compile(r".*(score|risk|prob|pred|propensity|likelihood|forecast).*|p")
AN_OUTCOME = re.compile(r"y|y true|y test|true|truth|ground truth|label|actual|target|outcome")


def named(columns: Iterable[Column], pattern: re.Pattern[str]) -> list[Column]:
    return [each for each in columns if pattern.fullmatch(_words(each.name))]


def not_named(columns: Iterable[Column], pattern: re.Pattern[str]) -> list[Column]:
    return [each for each in columns if not pattern.fullmatch(_words(each.name))]


def _words(name: str) -> str:
    """`scoredAt`, `Scored At` and `scored_at` are all "scored at"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))
