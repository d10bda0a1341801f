"""Which of a file's columns could have each role, by their names and by what is in them."""

from dataclasses import dataclass, field

from tessera_core.tables.preview import Profile


@dataclass(frozen=True)
class Candidates:
    """The columns that could have a role, the likeliest first."""

    columns: list[Profile] = field(default_factory=list)
    doubt: str = ""  # a sentence on why none can be taken, even if there is only one
    is_perhaps_backwards: bool = False  # of a score

    @property
    def chosen(self) -> Profile | None:
        return self.columns[0] if len(self.columns) == 1 and not self.doubt else None
