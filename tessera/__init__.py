"""Is this model really better than the scores we use today?

`bakeoff` answers that for a table. `connect` and `Client` reach every other action, `File` says how
to read a table, and `grade` gives the statistics alone.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from metrics_core import grade
    from tessera.notebook import bakeoff, connect
    from tessera_site.client import Client, File

__all__ = ["Client", "File", "bakeoff", "connect", "grade"]
_HOMES = {"grade": "metrics_core", "bakeoff": "tessera.notebook", "connect": "tessera.notebook"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # Loaded on first use, so that the command waits only for what it needs.
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_HOMES.get(name, "tessera_site.client")), name)
