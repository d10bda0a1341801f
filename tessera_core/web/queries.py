"""Query strings and form bodies in which a name that is given twice cannot lose a value."""

from typing import Any

from django.http import QueryDict

from tessera_core.errors import InvalidArgument


class Unambiguous(QueryDict):
    """Where Django takes a name's last value, this refuses. `getlist` still gives them all."""

    @classmethod
    def of(cls, given: QueryDict) -> Any:
        copy = cls(mutable=True)
        for name, values in given.lists():
            copy.setlist(name, values)
        return copy

    def __getitem__(self, name: str) -> Any:
        if len(set(self.getlist(name))) > 1:
            message = f"`{name[:80]}` is given more than once, and takes one value."
            raise InvalidArgument("repeated_parameter", message, field=name[:80])
        return super().__getitem__(name)
