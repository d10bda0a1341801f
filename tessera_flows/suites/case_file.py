"""A file of cases as a table, with the fields of its nested objects as further columns."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import msgspec
import polars as pl

from tessera_core.datasets.events.conditions import holds
from tessera_core.tables.columns import column_key
from tessera_core.tables.jsonl_file import JsonLinesFile, parse_json, standard_json
from tessera_core.tables.layout import Limits
from tessera_core.tables.reader import DataFile
from tessera_core.tables.violations import UnusableFile, quoted, storable
from tessera_flows.suites.naming import words

DIGEST = "case_digest"
_HOLDS_RESULTS = re.compile(r"(named )?scores?|score .*|metrics|grades|results?|(token )?usage")
_MAY_HOLD_AN_ERROR = re.compile(r"response|outputs?|meta(data)?|info|run|execution")
_MOST_FIELDS, _DEEPEST = 50, 3
_NAMES_SHOWN = 30


class CaseFile:
    """What `tessera_flows.suites.tools` knows of the tool that wrote it goes in the attributes."""

    def __init__(
        self, data: bytes, *, file_format: str, limits: Limits, required: Sequence[str] = ()
    ) -> None:
        self._data, self._format, self._limits = data, file_format, limits
        self.table, read = DataFile(data, file_format, limits).read_every_column(required)
        self.names = {column_key(name): name for name in read}
        self._own_keys = set(self.names)
        self.rows = pl.repeat(True, self.table.row_count, eager=True)  # that are selected
        self.id_column: str | None = None
        self.attempt_column: str | None = None  # numbers the attempts at one case
        self.not_results: set[str] = set()  # by key
        self.grades: set[str] = set()  # columns whose results run from 0 to 1

    def has(self, *columns: str) -> bool:
        return all(column_key(column) in self.names for column in columns)

    def put(self, column: str, cells: pl.Series | Iterable[Any]) -> None:
        self.names[column_key(column)] = column
        if not isinstance(cells, pl.Series):
            cells = pl.Series([as_cell(each) for each in cells], dtype=pl.String)
        self.table.put(column, cells)

    def values(self, column: str) -> list[Any]:
        """A column of the file itself, with its objects parsed. An absent one is all None."""
        if column_key(column) not in self._own_keys:
            return [None] * self.table.row_count
        if self._format == "jsonl":
            return self._lines.values(column)
        return [parse_json(standard_json(text.encode())) for text in self.table.text(column)]

    def reach(self, path: str) -> bool:
        """Whether there is such a column, once `doc.subject` has been taken out of `doc`."""
        column, *steps = path.strip().split(".")
        if steps and self.has(column) and not self.has(path):
            cells = [field_of(each, *steps) for each in self.values(column)]
            if any(cell is not None for cell in cells):
                self.put(path.strip(), cells)
                self.not_results.add(column_key(path))
        return self.has(path)

    def unpack_results(self) -> None:
        """The fields of `scores` and the like. Other objects hold prompts, and are left shut."""
        for key, column in list(self.names.items()):
            cells = self.table.stored(column)
            has_results = _HOLDS_RESULTS.fullmatch(words(column))
            if key in self.not_results or not (has_results or _MAY_HOLD_AN_ERROR.fullmatch(key)):
                continue
            if not (cells.dtype == pl.String and cells.str.starts_with("{").any()):
                continue
            # pandas writes an object that it holds as text as a JSON string.
            objects = [
                parse_json(each.encode()) if isinstance(each, str) else each
                for each in self.values(column)
            ]
            if has_results:
                rows = [dict(_fields(each, column, _DEEPEST)) for each in objects]
            else:
                rows = [dict(_error_fields(each, column)) for each in objects]
            paths = dict.fromkeys(path for row in rows for path in row)
            for path in paths if len(paths) <= _MOST_FIELDS else ():
                if not self.has(path):
                    self.put(path, (row.get(path) for row in rows))

    def select(self, where: Sequence[Mapping[str, Any]]) -> None:
        for condition in where:
            column = condition["column"]
            if not self.reach(column):
                shown = ", ".join(map(quoted, list(self.names.values())[:_NAMES_SHOWN]))
                message = f"A condition names {quoted(column)}, but the file has only {shown}."
                raise UnusableFile("missing_column", message)
            self.rows = self.rows & holds(self.table, **condition)
            if not self.rows.any():
                self.table.raise_violations()
                message = f"No row is left by the condition on {quoted(column)}. Check its value."
                raise UnusableFile("no_rows", message)
            self.table.ignore(~self.rows)

    @cached_property
    def _lines(self) -> JsonLinesFile:
        return JsonLinesFile(self._data, self._limits)


def field_of(value: Any, *steps: str) -> Any:
    for step in steps:
        value = value.get(step) if isinstance(value, dict) else None
    return value


def as_cell(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return msgspec.json.encode(value, order="sorted").decode()


def digests(texts: Iterable[str]) -> pl.Series:
    """Stands for a text that is not to be kept, however its lines end. An empty one has none."""
    spaced = (" ".join(text.split()).encode() for text in texts)
    found = [hashlib.sha256(text).hexdigest()[:16] if text else None for text in spaced]
    return pl.Series(found, dtype=pl.String)


def _error_fields(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    for key in ("error", "status", "status_code"):
        if (inner := field_of(value, key)) is not None:
            yield f"{path}.{key}", inner


def _fields(value: Any, path: str, depth: int) -> Iterator[tuple[str, Any]]:
    for key, inner in value.items() if isinstance(value, dict) and depth else ():
        if isinstance(inner, dict):
            yield from _fields(inner, f"{path}.{key}", depth - 1)
        elif not isinstance(inner, list):
            yield storable(f"{path}.{key}"), inner
