"""What a column's name says about it."""

import re
from collections.abc import Iterable
from typing import TypeVar

from tessera_core.tables.preview import FileColumn

AnyColumn = TypeVar("AnyColumn", bound=FileColumn)

_WHEN = r"(at|on|date|time|datetime|timestamp|ts)( utc)?"

WHEN_OBSERVED = re.compile(
    rf"as ?of( {_WHEN})?"
    rf"|(scored?|scoring|predicted|prediction|snapshot|observed|observation|cut ?off) {_WHEN}"
)
WHEN_SCORED = re.compile(
    rf"(.* )?(scored?|scoring|predicted|prediction|inference)( created)? {_WHEN}"
)
WHEN_TARGETED = re.compile(rf"{WHEN_OBSERVED.pattern}|target {_WHEN}")
TARGET_TIME = re.compile(r"target time")  # as the targets export has it
WHEN_IT_HAPPENED = re.compile(
    rf"(occurred|event|order|ordered|(order )?purchase|purchased|transaction|invoice) ?{_WHEN}"
)
WHEN_CREATED = re.compile(rf"(date )?created( {_WHEN}| utc)?")
ANY_TIME = re.compile(
    r"(.* )?(date|time|datetime|timestamp|ts)( .*)?|.* at( utc)?|day|month|period"
)
IN_UTC = re.compile(r".* utc")
# Times in an entity's life, which say nothing of when it was scored.
OTHER_TIME = re.compile(
    r"(.* )?(created|added|signup|sign up|signed up|joined|registered|registration|birth|dob|since"
    r"|first|last|next|active|login|shipped|ship|delivered|fulfilled|cancell?ed|refunded)( .*)?"
)
# Whatever else its name says, as in `last_scored` and `prediction_created_at`.
OF_SCORING = re.compile(r"(.* )?(score|scored|scoring|prediction|inference|run|snapshot)( .*)?")

_ID = r"(id|key|number|no|num|nr)"
AN_ENTITY = re.compile(
    rf"(account|client|customer|entity|member|patient|person|subscriber|user)( ?{_ID})?"
)
AN_ID = re.compile(rf"(.* )?(id|e ?mail( address| billing)?|uuid|guid)|{AN_ENTITY.pattern}")
A_BARE_ID = re.compile(r"(row )?id")
AN_INDEX = re.compile(
    r"index|idx|unnamed \d+|(index )?level \d+|row ?(ids|index|names?|number|num|no)?|inst no|c0"
)
# What tools and people call a column that only counts rows, though others may be called so too.
A_COUNTER = re.compile(
    rf"{AN_INDEX.pattern}|[xvfni]? ?\d*|(column|col|field|var) ?\d*|obs|line|seq|sequence|position"
    r"|(s|sl|sr|serial)? ?(no|nr|num|number)"
)
A_FOLD = re.compile(r"(cv |k ?)?fold( id| no| num| number)?|resample|repeat|split|partition|seed")
AN_ORDER_ID = re.compile(rf"(order|invoice|transaction|receipt|basket)( ?{_ID})?")
# These number a shop's events too, but in a file of scores they may be what is scored.
A_SALE_ID = re.compile(
    r"id|(bestell|rechnungs|auftrags|beleg)(nummer| ?nr)"
    r"|(order|invoice|inv|trans(action)?|t[xr]n|receipt|sales?( order)?|purchase|booking|ticket"
    rf"|reservation|bill|cart|checkout|doc(ument)?|charge|payment|event) ?({_ID}|ref(erence)?|code)"
)
# Of what an event is or involves, and not of whom it happened to.
A_THING_ID = re.compile(
    rf"{AN_ORDER_ID.pattern}|(.* )?(order|invoice|event|line|item|product|variant|store|session"
    rf"|payment|intent|charge|card|location) {_ID}"
)
A_LINE_ITEM = re.compile(r"line ?item .*")
A_PLACE_OR_PRODUCT = re.compile(
    r"(.* )?(zip\d?|(zip|post|postal|stock|bar|product|item) ?code|postal|plz|sku|ean|upc|gtin"
    r"|isbn|lat|latitude|lon|lng|longitude)( .*)?"
)
A_CODE = re.compile(
    rf"{A_PLACE_OR_PRODUCT.pattern}|(\w*phone|mobile|tel|fax)( home| work| billing| shipping)?"
    r"|(.* )?(\w*code|\w*phone|telefon|mobile|tel|fax|no|\w*number|\w*nummer|num|nr|key|ref"
    r"|reference|last ?4|suffix|prefix|year)( ?\d)?"
)
AN_AMOUNT = re.compile(
    r"(.* )?(amount|amt|total|subtotal|\w*price|revenue|sales|value|spend|cost|quantity|qty)( .*)?"
)
A_QUANTITY = re.compile(r"(.* )?(quantity|qty)( ordered)?|units")
A_UNIT_PRICE = re.compile(r"((unit|item|line ?item|product) ?)?price( each| per unit)?")
A_TOTAL = re.compile(r"((line|order|net|gross|total) )?(amount|total|subtotal|revenue|sales|price)")

A_CHANCE = re.compile(r"(.* )?\w*?(probs?|proba|probability|probabilities)\d*( .*)?|p ?\d*|p .*")
A_PREDICTION = re.compile(
    rf"{A_CHANCE.pattern}|(.* )?(preds?|predict|predicted|predictions?|scored|y ?hat)\d*( .*)?"
    r"|scores?"
)
A_CONFIDENCE = re.compile(r"(.* )?(confidence|certainty)( .*)?")
A_SCORE = re.compile(
    rf"{A_PREDICTION.pattern}|.*(score|risk|propensity|likelihood|forecast|confidence).*"
)
# What tools call the class that they predict, when its cells are classes.
A_PREDICTED_CLASS = re.compile(
    r"(.* )?(pred|predict|predicted|prediction|scored|y ?hat|classification)( .*)?"
    r"|label|class|response|i .*"
)
A_RANK = re.compile(r"(.* )?(rank|ranking|position|decile)")
THE_TRUTH = re.compile(
    r"y true|y test|true|truth|ground truth|actual|obs|(true|actual) (label|class)"
)
AN_OUTCOME = re.compile(rf"{THE_TRUTH.pattern}|y|label|target|outcome")


def is_named(column: FileColumn, *patterns: re.Pattern[str]) -> bool:
    spelled = words(column.name)
    return any(pattern.fullmatch(spelled) for pattern in patterns)


def named(columns: Iterable[AnyColumn], *patterns: re.Pattern[str]) -> list[AnyColumn]:
    return [each for each in columns if is_named(each, *patterns)]


def not_named(columns: Iterable[AnyColumn], *patterns: re.Pattern[str]) -> list[AnyColumn]:
    return [each for each in columns if not is_named(each, *patterns)]


def words(name: str) -> str:
    """`scoredAt`, `Scored At` and `scored_at` are all "scored at"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub(r"(?<=\w) ?#$", " no", name))
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))
