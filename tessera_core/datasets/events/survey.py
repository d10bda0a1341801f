"""Counting the rows of an event file that may be no purchases.

A cell is recorded only if it is made of the words below, so no free text leaves the file.
"""

import re
from collections.abc import Mapping, Sequence

import polars as pl

from tessera_core.datasets.doubts import Kind, RowStanding
from tessera_core.tables.cells import spells_null
from tessera_core.tables.columns import column_key
from tessera_core.tables.number_formats import is_number, undressed
from tessera_core.tables.outcomes import comparable
from tessera_core.tables.table import Table
from tessera_core.tables.violations import UnusableFile

TALLY_KEYS = ["column", "kind", "standing", "word"]
TALLY_SCHEMA = {**dict.fromkeys(["type", *TALLY_KEYS], pl.String), "count": pl.Int64}

_UNDONE = (
    "fail(?:ed|ure)?|declined?|denied|refused|rejected|void(?:ed)?|cancel(?:l?ed|l?ation)?|refund(?:ed)?"
    "|unpaid|bounced|fraud(?:ulent)?|dishono(?:u)?red|insufficient[ _-]funds|written[ _-]off"
    "|abgelehnt|storno|refus[ée]e?|fallid[ao]|fallit[ao]|falhou|mislukt|terugbetaald"
    "|charged?[ _-]?back|reversed|reversal|storniert|fehlgeschlagen|erstattet|annul[ée]e?"
    "|rembours[ée]e?|[ée]chou[ée]e?|cancelad[ao]|reembolsad[ao]|rechazad[ao]|recusad[ao]"
    "|estornad[ao]|annullat[ao]|rimborsat[ao]|geannuleerd"
)
# These say so only when they are all that a cell says.
_NEVER_DONE = (
    "return(?:ed)?|expired|abandoned|incomplete|unavailable|unsuccessful|uncaptured|uncollectible"
    "|requires[ _]payment[ _]method|not[ _-](?:paid|completed)|blocked|disputed"
    "|past[ _-]due|overdue|ko|error|draft|trash|deleted|test|credit[ _-]?(?:note|memo)"
    "|errored|aborted|time[d]?[ _-]?out|reverted|lapsed|nsf|no[ _-]?show|refunds|returns"
    "|returned[ _]to[ _]sender|write[ _-]?off|not[ _-](?:charged|authori[sz]ed|successful)"
)
_DONE = (
    "paid|ok|done|accepted|succeeded|success(?:ful)?|completed?|captured|settled|approved|authori[sz]ed|confirmed"
    "|processing|processed|invoiced|shipped|delivered|fulfilled|sale|purchase|order|payment|charge"
    "|partial(?:ly)?[ _-](?:paid|refund(?:ed)?)|bezahlt|pay[ée]e?|pagad[ao]|pag[ao]|pagat[ao]"
    "|betaald|cleared|collected|charged|posted|paid[ _-]out"
)
_FILLER = (
    "(?:wc|order|payment|charge|transaction|invoice|checkout|card|auto|full|fully|by|the|customer"
    "|user|buyer|seller|merchant|admin|system)"
)
_AS_A_STATUS = f"^(?:{_FILLER}[ _.-]?){{0,2}}(?:%s)(?:[ _.-]{_FILLER}){{0,3}}$"
_IS_DOUBTFUL = _AS_A_STATUS % f"{_UNDONE}|{_NEVER_DONE}"
_IS_UNDONE = _AS_A_STATUS % _UNDONE
_IS_SOUND = _AS_A_STATUS % _DONE
_SAYS_UNDONE = rf"(?:^|\P{{L}})({_UNDONE})(?:\P{{L}}|$)"
_SAYS_NOT_QUITE = r"(?:^|\P{L})(?:part(?:ial(?:ly)?|ly)?|not?|non)(?:\P{L}|$)"
_YES, _NO = ["1", "t", "yes", "y"], ["0", "f", "no", "n"]

_A_STATUS = re.compile(
    r"stat(us|ut)|\b(state?|sts|result|outcome|disposition|estado|stato|situa[cç][aã]o)\b"
)
_A_TYPE = re.compile(
    r"((event|trans(action)?|t[xr]n|order|payment|invoice|doc(ument)?|record|entry|reporting) ?)?"
    r"(type|kind|category)|event( name)?|action"
)
# The state of a parcel, a customer or a card check says nothing of whether a row was paid for.
_OF_SOMETHING_ELSE = re.compile(
    r"fulfil|ship|deliver|courier|tracking|subscri|customer|client|account|member|user|plan"
    r"|contract|mail|sms|marketing|consent|sync|cv[cv]|avs|check\b|3d|dispute|risk|tax|stock"
    r"|product|review|kyc|verif|payout|reason|refund|return|churn|loyalty|warranty|coupon"
    r"|voucher|lead\b"
)
_OF_THE_PAYMENT = re.compile(
    r"(?<!refund )\b(payment|charge|transaction|t[xr]n|order|invoice) (stat|result|outcome)"
)
# There, `failed` and `rejected` are of the refund.
_OF_A_REFUND = re.compile(r"(refund|return) stat(us|e)")
_IS_GIVEN_BACK = "^(fully[ _-])?(refunded|returned)$"
_FLAG = (
    r"((is|was|has) ?)?((order|payment|charge|transaction|txn) ?)?(%s)"
    r"( ?(order|payment|mode|flag))?"
)
_BAD_IF_TRUE = re.compile(_FLAG % f"{_UNDONE}|return(ed)?|disputed|deleted|test|sandbox")
_BAD_IF_FALSE = re.compile(
    _FLAG % "paid|captured|settled|approved|completed|succeeded|success(ful)?|live|(?<=[a-z] )ok"
)
# Not a refund's date: a partial refund has one too.
_FILLED_IF_UNDONE = re.compile(
    r"(order )?(date (cancell?ed|voided)|(cancel(l?ed|l?ation)?|void(ed)?) ?(at|on|date))( utc)?"
    r"|(payment )?((failure|decline|error) (code|reason|message)|(failed|declined) (at|on))"
)
_AN_AMOUNT = re.compile(r"amount|total|price|quantity|qty|revenue|\b(sales|spend|gross|units)\b")
_SIGNED_BY_NATURE = re.compile(
    r"discount|coupon|promo|fee|tax|vat|profit|margin|balance|refund|adjust|round|change|delta|diff"
    r"|gift|credit|points|outstanding|stock|score|offset|temp|\b(lat|lon|lng|long)(itude|gitude)?\b"
)
# A mapped column with an unknown name and more negative cells than this is a measurement.
_MOST_NEGATIVE = 1 / 3
_MOST_STATUSES = 8


class Survey:
    """Chooses its columns by their names and `first` rows, then counts in every part."""

    def __init__(
        self,
        mapping: Mapping[str, str],
        amounts: Sequence[str],
        first: Table | None,
        names: Sequence[str],
    ) -> None:
        self._type_key = column_key(mapping.get("event_type", ""))
        self._amount_keys = set(map(column_key, amounts))
        keys = {column_key(mapping.get(r, "")) for r in ("entity_id", "occurred_at", "event_id")}
        kinds = {
            name: self._kind_of(name, _text(first, name))
            for name in names
            if first and column_key(name) not in keys
        }
        self.kinds = {name: kind for name, kind in kinds.items() if kind}
        self._counts = [pl.DataFrame(schema=TALLY_SCHEMA)]

    @property
    def tally(self) -> pl.DataFrame:
        """Rows by event type, column, and what the cell says."""
        keys = ["type", *TALLY_KEYS]
        return pl.concat(self._counts).group_by(keys).agg(pl.sum("count")).sort(keys)

    def add(
        self,
        table: Table,
        kept: pl.Series,
        types: pl.Series | None,
        numbers: Mapping[str, pl.Series],
    ) -> None:
        """`numbers` are the mapped amounts by key, null where empty."""
        for name, kind in self.kinds.items():
            if kind == Kind.NEGATIVE:
                read = numbers.get(column_key(name))
                cells = (_loose_numbers(_text(table, name)) if read is None else read).sign()
            else:
                cells = _text(table, name)
                cells = spells_null(cells) if kind == Kind.DATE else cells
            rows = pl.DataFrame({"cell": cells} | ({} if types is None else {"type": types}))
            counts = rows.filter(kept).group_by(rows.columns).len("count")
            standing, word = _judged(name, kind, counts["cell"])
            counts = counts.with_columns(
                type=pl.lit("") if types is None else pl.col("type").str.to_lowercase(),
                column=pl.lit(name),
                kind=pl.lit(kind.value),
                standing=standing,
                word=word,
            )
            counts = counts.group_by("type", *TALLY_KEYS).agg(pl.sum("count").cast(pl.Int64))
            self._counts.append(counts)

    def _kind_of(self, name: str, first: pl.Series) -> Kind | None:
        words, key = _words(name), column_key(name)
        if _BAD_IF_TRUE.fullmatch(words) or _BAD_IF_FALSE.fullmatch(words):
            cells = comparable(first.filter(~spells_null(first)))
            if cells.is_in([*_YES, *_NO]).all():
                return Kind.FLAG
        if _FILLED_IF_UNDONE.fullmatch(words):
            return Kind.DATE
        if key in self._amount_keys or _AN_AMOUNT.search(words):
            if _SIGNED_BY_NATURE.search(words):
                return None
            negative = first.str.starts_with("-").sum()
            is_amount = _AN_AMOUNT.search(words) or negative <= _MOST_NEGATIVE * len(first)
            return Kind.NEGATIVE if is_amount else None
        if key == self._type_key or _A_TYPE.fullmatch(words):
            return Kind.STATUS
        if _OF_THE_PAYMENT.search(words) or _OF_A_REFUND.fullmatch(words):
            return Kind.STATUS
        if _OF_SOMETHING_ELSE.search(words):
            return None
        if _A_STATUS.search(words):
            return Kind.STATUS
        return Kind.STATUS if _holds_statuses(first.str.to_lowercase()) else None


def _holds_statuses(cells: pl.Series) -> bool:
    """Under a name that says nothing. `test` or `return` alone may be a group or a ticket."""
    is_sound = cells.str.contains(_IS_SOUND)
    if cells.str.contains(_IS_UNDONE).any():
        if cells.n_unique() <= _MOST_STATUSES:
            return True
    elif not is_sound.any():
        return False
    return 2 * (is_sound | cells.str.contains(_IS_DOUBTFUL)).sum() > len(cells)


def _judged(name: str, kind: Kind, cells: pl.Series) -> tuple[pl.Expr, pl.Expr]:
    """The standing of each distinct cell, and the word that is recorded for it."""
    nothing = pl.lit("")
    if kind == Kind.NEGATIVE:
        sign = pl.lit(cells)
        return _first_of(
            (sign.is_nan(), RowStanding.OTHER, nothing),
            (sign < 0, RowStanding.DOUBTFUL, nothing),
            (sign > 0, RowStanding.SOUND, nothing),
            (sign == 0, RowStanding.ZERO, nothing),
            (sign.is_null(), RowStanding.EMPTY, nothing),
        )
    if kind == Kind.DATE:
        empty = pl.lit(cells)
        return _first_of(
            (empty, RowStanding.EMPTY, nothing), (~empty, RowStanding.DOUBTFUL, nothing)
        )
    text, words = pl.lit(cells.str.to_lowercase()), _words(name)
    is_empty = (pl.lit(spells_null(cells)), RowStanding.EMPTY, nothing)
    if kind == Kind.FLAG:
        bad, good = (_YES, _NO) if _BAD_IF_TRUE.fullmatch(words) else (_NO, _YES)
        answer = pl.lit(comparable(cells))
        word = pl.when(text.is_in(["true", "false"])).then(text).otherwise(answer)
        return _first_of(
            (answer.is_in(bad), RowStanding.DOUBTFUL, word),
            (answer.is_in(good), RowStanding.SOUND, word),
            is_empty,
        )
    if _OF_A_REFUND.fullmatch(words):
        return _first_of((text.str.contains(_IS_GIVEN_BACK), RowStanding.DOUBTFUL, text), is_empty)
    # Among types of event, `email_failed` and `plan_cancelled` are no failed orders.
    says_so = text.str.contains(_SAYS_UNDONE) & ~text.str.contains(_SAYS_NOT_QUITE)
    says_so &= bool(_A_STATUS.search(words))
    return _first_of(
        (text.str.contains(_IS_DOUBTFUL), RowStanding.DOUBTFUL, text),
        (text.str.contains(_IS_SOUND), RowStanding.SOUND, text),
        (says_so, RowStanding.DOUBTFUL_IN_OTHER_WORDS, text.str.extract(_SAYS_UNDONE)),
        is_empty,
    )


def _first_of(*cases: tuple[pl.Expr, RowStanding, pl.Expr]) -> tuple[pl.Expr, pl.Expr]:
    standings = (pl.when(applies).then(pl.lit(standing.value)) for applies, standing, _ in cases)
    words = (pl.when(applies).then(word) for applies, _, word in cases)
    return pl.coalesce(*standings, pl.lit(RowStanding.OTHER.value)), pl.coalesce(*words, pl.lit(""))


def _loose_numbers(text: pl.Series) -> pl.Series:
    """Numbers with the cells' signs: null where empty, and NaN for what is no number."""
    numbers = text.cast(pl.Float64, strict=False).fill_nan(None)
    places = (numbers.is_null() & (text != "")).arg_true()
    rest = text.gather(places)
    digits, _ = undressed(rest)
    signs = pl.select(
        pl.when(spells_null(rest))
        .then(None)
        .when(~is_number(rest))
        .then(float("nan"))
        .when(~digits.str.contains("[1-9]"))
        .then(0.0)
        .when(digits.str.contains("^[-−]"))
        .then(-1.0)
        .otherwise(1.0)
    )
    return numbers.scatter(places, signs.to_series()) if len(places) else numbers


def _text(table: Table, name: str) -> pl.Series:
    try:
        return table.text(name)
    except UnusableFile:  # A column that nobody mapped is no reason to refuse a file.
        return pl.repeat("", table.row_count, eager=True)


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
