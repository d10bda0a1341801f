"""Is this model really better than the scores we use today?

`Client` works with a server, `File` says how to read a table, and `grade` works on arrays alone.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from metrics_core import grade
    from tessera_site.client import Client, File

__all__ = ["Client", "File", "grade"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # Loaded on first use, so that the command waits only for what it needs.
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        home = "metrics_core" if name == "grade" else "tessera_site.client"
        return getattr(import_module(home), name)
