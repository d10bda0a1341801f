"""How a request is declared: as a TypedDict, with a `Field` for what a type cannot say.

The API's validation and schema, the forms, the flags and the client all derive from that.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import (
    Annotated,
    Any,
    Literal,
    NotRequired,
    Required,
    TypedDict,
    TypeVar,
    get_args,
    get_origin,
    get_type_hints,
    is_typeddict,
)

import msgspec

from tessera_core.tables.options import (
    DecimalMark,
    RepeatedHour,
    check_time_format,
    check_timezone,
)

Validator = Callable[[Any], object]  # It raises ValueError, with the remedy.
_Validator = TypeVar("_Validator", bound=Validator)

# PostgreSQL gives a large float back as a whole number, which JSON must still carry exactly.
LARGEST_NUMBER = 10**15
MOST_DAYS = 36_500
# The type of entities whose type nobody gave. `scope` says which deletions cut them.
UNKNOWN_TYPE = "entity"


@dataclass(frozen=True, eq=False)
class Field:
    about: str | None = None
    title: str | None = None  # A term that has one gets a place on the forms, and a flag.
    default: Any = None
    least: float | None = None  # These two bound a number, or the length of anything else.
    most: float | None = None
    validator: Validator | None = None
    invalid: str | None = None  # What to say of a value of another type.
    sent_as: str | None = None  # Its name in JSON, where that is another.
    schema: dict[str, Any] | None = None  # Of a value that is taken as it comes.
    format: Literal["date-time", "slug"] | None = None
    may_repeat: bool | None = None  # Otherwise a list names each thing once.
    may_be_single: bool | None = None  # One object stands for a list of it.


@dataclass(frozen=True)
class Declared:
    """A type, and all that its annotations say."""

    type: Any
    field: Field

    @property
    def origin(self) -> Any:
        """`list` for `list[str]`, and `dict` for a declaration."""
        return dict if is_typeddict(self.type) else get_origin(self.type) or self.type

    @property
    def parts(self) -> list["Declared"]:
        """A list's item, a mapping's key and value, or a union's members."""
        return list(map(read_annotation, get_args(self.type)))


VALIDATORS: dict[type, list[Validator]] = defaultdict(list)


def validates(*declarations: type) -> Callable[[_Validator], _Validator]:
    """For a rule about several fields, which may also fill one in. No subclass inherits it."""

    def register(validator: _Validator) -> _Validator:
        for each in declarations:
            VALIDATORS[each].append(validator)
        return validator

    return register


def read_annotation(hint: Any) -> Declared:
    """Where two `Field`s say the same thing, the outer one holds."""
    if get_origin(hint) in (Required, NotRequired):
        return read_annotation(*get_args(hint))
    if get_origin(hint) is not Annotated:
        return Declared(hint, Field())
    kind, *fields = get_args(hint)
    said = {key: value for each in fields for key, value in vars(each).items() if value is not None}
    return Declared(kind, Field(**said))


@cache
def fields_of(declaration: type) -> Mapping[str, Declared]:
    hints = get_type_hints(declaration, include_extras=True)
    return {name: read_annotation(hint) for name, hint in hints.items()}


def titled_fields(declaration: type, prefix: str = "") -> Iterator[tuple[str, Declared]]:
    """At any depth, each by its path: `banding_policy.list_size`."""
    for name, each in fields_of(declaration).items():
        if each.field.title:
            yield prefix + name, each
        elif is_typeddict(each.type):
            yield from titled_fields(each.type, f"{prefix}{name}.")


def defaults_of(declaration: type) -> dict[str, Any]:
    """What a field that is left out stands for. A list or a mapping is then empty."""
    return {
        name: each.origin() if each.field.default is None else each.field.default
        for name, each in fields_of(declaration).items()
        if each.field.default is not None or get_origin(each.type) in (list, dict)
    }


def inline_schema(kind: Any) -> Any:
    """The JSON Schema of a msgspec type, with every reference written out in place."""
    [schema], parts = msgspec.json.schema_components([kind], ref_template="{name}")

    def inlined(node: Any) -> Any:
        if isinstance(node, dict):
            if "$ref" in node:
                return inlined(parts[node["$ref"]])
            return {key: inlined(value) for key, value in node.items()}
        return [inlined(each) for each in node] if isinstance(node, list) else node

    return inlined(schema)


Instant = Annotated[str, Field(format="date-time")]
EntityType = Annotated[str, Field("Such as `customer`.", most=64, format="slug")]
Seed = Annotated[int, Field(default=0, least=0, most=2**53 - 1)]  # JSON carries no more exactly.
Days = Annotated[int, Field(least=0, most=MOST_DAYS)]
Switch = Annotated[bool, Field(default=False)]
CellValue = str | Annotated[int, Field(least=-LARGEST_NUMBER, most=LARGEST_NUMBER)] | float | bool


class ReadingOptions(TypedDict, total=False):
    """Those that any kind of file may have."""

    timezone: Annotated[
        str, Field("The IANA zone of times that name none.", validator=check_timezone)
    ]
    time_format: Annotated[
        str, Field("How times are spelled, if they do not show it.", validator=check_time_format)
    ]
    repeated_hour: Annotated[
        RepeatedHour, Field("Which is meant, of a time that clocks show twice.")
    ]
    decimal_mark: Annotated[DecimalMark, Field("Settles numbers such as 1,234 and 1.234.")]
