"""Reads the columns that `grade` is given out of frames: pandas, polars or any Arrow stream."""

from collections.abc import Iterable, Mapping
from typing import Any, Protocol, runtime_checkable


@runtime_checkable
class Frame(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class Table:
    """The outcomes, and the frame that holds them if `label` names them."""

    def __init__(self, y: Any, label: str | None) -> None:
        self._y, self._label = y, label
        self._columns = None
        if label is not None:
            if not isinstance(y, Frame):
                raise ValueError("label names a column, so y must be a frame.")
            self._columns = _Columns(y)
        elif isinstance(y, Frame) and hasattr(y, "columns"):
            raise ValueError("y is a frame. Name its column of outcomes with label.")
        self.outcomes = y if label is None else self.column(label, "label")

    def column(self, given: Any, what: str) -> Any:
        """The column of this name, or else what was given."""
        if not isinstance(given, str):
            return given
        if self._columns is None:
            raise ValueError(f"{what} names a column, so y must be a frame, with a label.")
        return self._columns.read(given, what)

    def arms(self, given: Any) -> Any:
        if isinstance(given, Frame):
            self._require_same_index(given)
        arms = self.by_name(given, "arms")
        if self._columns and isinstance(arms, Mapping) and self._label in arms:
            raise ValueError(f"{self._label!r} is the label, so it cannot be an arm too.")
        return arms

    def by_name(self, given: Any, what: str) -> Any:
        """A mapping of columns, from a frame or from names. Anything else is left to be refused."""
        if isinstance(given, Frame):
            columns = _Columns(given)
            return {str(name): columns.read(name, what) for name in columns.names}
        if self._columns is None or not isinstance(given, Iterable):
            return given
        if not isinstance(given, Mapping):
            names = [given] if isinstance(given, str) else given
            return {name: self._columns.read(name, what) for name in names}
        return {
            name: self.by_name(each, what) if isinstance(each, Mapping) else self.column(each, what)
            for name, each in given.items()
        }

    def _require_same_index(self, other: Any) -> None:
        """Rows are paired by position, where a pandas user expects the index to pair them."""
        both = hasattr(self._y, "iloc") and hasattr(other, "iloc")
        if both and not self._y.index.equals(other.index):
            raise ValueError(
                "y and arms have different indexes, so their rows may not be the same targets. "
                "Use arms.loc[y.index], or reset both indexes if the order is right."
            )


class _Columns:
    def __init__(self, frame: Any) -> None:
        import polars as pl  # Those who pass arrays never wait for it.

        # A stream is read once. pandas would convert every column for one, wanted or not.
        is_pandas = hasattr(frame, "iloc") and hasattr(frame, "columns")
        self._frame = frame if is_pandas else pl.DataFrame(frame)
        self.names = list(self._frame.columns)

    def read(self, name: Any, what: str) -> Any:
        import polars as pl

        if (found := self.names.count(name) if isinstance(name, str | int) else 0) != 1:
            raise ValueError(
                f"{what}: the frame has {found or 'no'} column{'s' * bool(found)} named {name!r}. "
                f"Its columns are {', '.join(map(repr, self.names))}."
            )
        try:
            column = pl.Series(self._frame[name])
        except (TypeError, ValueError) as error:
            raise ValueError(f"{what}: the column {name!r} mixes kinds of value.") from error
        return (column.cast(pl.Float64) if column.dtype.is_decimal() else column).to_numpy()
