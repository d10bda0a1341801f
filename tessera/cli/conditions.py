"""`--where` text as the API's conditions, and back."""

import math
import re
import shlex
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from tessera.cli.local import BadInput
from tessera_core.datasets.declarations import values_in

_QUOTED = r'"(?:[^"]|"")*"'
_CONDITION = re.compile(
    rf"\s*(?P<column>{_QUOTED}|.*?)\s*(?P<sign>[!<>=]=|<>|!<|[<>=])\s*(?P<value>.*?)\s*", re.DOTALL
)
_SIGNS = {"==": "=", "<>": "!="}
_OF_A_LIST = {"=": "in", "!=": "not_in"}
_OF_NOTHING = {"=": "is_empty", "!=": "not_empty"}
_SIGN_OF = {name: sign for names in (_OF_A_LIST, _OF_NOTHING) for sign, name in names.items()}


def parse_conditions(texts: Iterable[str]) -> list[dict[str, Any]]:
    """Every condition must hold, but several `=` on one column allow any of their values."""
    conditions: list[dict[str, Any]] = []
    listed: dict[tuple[str, str], dict[str, Any]] = {}
    for text in texts:
        condition = _parse(text)
        sign = condition["comparison"]
        first = listed.setdefault((condition["column"].casefold(), sign), condition)
        if first is condition or sign not in _OF_A_LIST:
            conditions.append(condition)
        else:
            values = list(dict.fromkeys([*values_in(first["value"]), condition["value"]]))
            first |= {"comparison": _OF_A_LIST[sign], "value": values}
    return conditions


def spell_conditions(conditions: Iterable[Mapping[str, Any]], flag: str = "--where") -> str:
    """The flags, quoted for a shell."""
    flags = []
    for condition in conditions:
        column = _quoted_if("[<>=]|!$", condition["column"])
        sign = _SIGN_OF.get(condition["comparison"], condition["comparison"])
        for value in values_in(condition.get("value", "")):
            text = str(value).removesuffix(".0") if isinstance(value, float) else str(value)
            flags += [flag, column + sign + _quoted_if("^[<>=]", text)]
    return shlex.join(flags)


def _parse(text: str) -> dict[str, Any]:
    parts = _CONDITION.fullmatch(text)
    if not (parts and parts["column"]) or parts["value"].startswith(tuple("<>=")):
        raise BadInput(
            f"Write the condition {text!r} as COLUMN=VALUE, or with !=, <, <=, >, >= or !<. "
            "Put it in quotes, since a shell takes < and > for itself."
        )
    column, value = _unquoted(parts["column"]), _unquoted(parts["value"])
    sign = _SIGNS.get(parts["sign"], parts["sign"])
    if sign in _OF_A_LIST:
        if not value:
            return {"column": column, "comparison": _OF_NOTHING[sign]}
        return {"column": column, "comparison": sign, "value": value}
    with suppress(ValueError):
        if math.isfinite(number := float(value)):
            return {"column": column, "comparison": sign, "value": number}
    raise BadInput(f"In the condition {text!r}, {sign} takes a plain number, such as 0 or 9.5.")


def _unquoted(text: str) -> str:
    if re.fullmatch(_QUOTED, text):
        return text[1:-1].replace('""', '"')
    return text[1:-1] if re.fullmatch("'[^']*'", text) else text


def _quoted_if(pattern: str, text: str) -> str:
    is_plain = not re.search(pattern, text) and not text.startswith(("'", '"'))
    return text if is_plain else '"' + text.replace('"', '""') + '"'
