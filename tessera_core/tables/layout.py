"""How a file was read, and how much of one may be read."""

from dataclasses import dataclass, field

from tessera_core.tables.violations import UnusableFile

EDITION = 2


@dataclass(frozen=True)
class Layout:
    """All that was inferred from a file, kept so that removing rows cannot change the others.

    Layouts are stored, so the default of a newer field is how files were read without it.
    """

    # Of a CSV file.
    encoding: str | None = None
    delimiter: str | None = None
    header_row: int | None = None  # the line on which the header starts, from 1
    has_row_names: bool = False  # whether each row starts with a cell that the header lacks
    escapes_quotes: bool = False  # whether a quote inside quotes is \"
    # By the key of each text column that has called for one.
    decimal_marks: dict[str, str | None] = field(default_factory=dict, hash=False)
    feature_kinds: dict[str, str] = field(default_factory=dict, hash=False)
    date_formats: dict[str, list[str]] = field(default_factory=dict, hash=False)
    units: dict[str, str | None] = field(default_factory=dict, hash=False)
    id_digits: dict[str, int] = field(default_factory=dict, hash=False)
    guarded_ids: dict[str, bool] = field(default_factory=dict, hash=False)
    # The first edition of the rules kept the ' of the id '-a, took $3 for a category, and took a
    # lone point for a negative outcome.
    edition: int = 1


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
