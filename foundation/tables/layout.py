"""How a file was read, and how much of one may be read."""

from dataclasses import dataclass, field

from foundation.tables.violations import UnusableFile


@dataclass(frozen=True)
class Layout:
    """All that was inferred from a file, kept so that removing rows cannot change the others.

    `encoding`, `delimiter` and `header_row` (the line on which the header starts, from 1) are
    None for Parquet. `decimal_marks` has "." or "," for each text column read so far, or None
    where the column's cells did not settle it. `feature_kinds` has "numbers" or "categories" for
    each text column read as a feature.
    """

    encoding: str | None = None
    delimiter: str | None = None
    header_row: int | None = None
    decimal_marks: dict[str, str | None] = field(default_factory=dict, hash=False)
    feature_kinds: dict[str, str] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Limits:
    """`max_decoded_bytes` bounds the mapped columns once decoded: those of a file, or of a part."""

    max_rows: int
    max_columns: int
    max_decoded_bytes: int

    def check_rows(self, count: int) -> None:
        if count > self.max_rows:
            raise UnusableFile(
                "too_many_rows",
                f"The file has more than the limit of {self.max_rows:,} rows. "
                "Leave out the rows that are not needed.",
            )

    def check_columns(self, count: int) -> None:
        if count > self.max_columns:
            raise UnusableFile(
                "too_many_columns",
                f"The file has more than the limit of {self.max_columns:,} columns. "
                "Leave out the columns that are not needed.",
            )

    def check_decoded_bytes(self, count: int) -> None:
        if count > self.max_decoded_bytes:
            raise UnusableFile(
                "too_large_decoded",
                f"The mapped columns expand past the limit of {self.max_decoded_bytes:,} bytes. "
                "Leave out the rows that are not needed.",
            )
