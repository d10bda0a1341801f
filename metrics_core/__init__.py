"""All of Tessera's statistics: arrays in, typed results out. Start at `grade`."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from metrics_core.grading import Grading, grade

__all__ = ["ENGINE_VERSION", "Grading", "grade"]

# Part of every report id. Raise it whenever the same inputs and seed would give another number.
ENGINE_VERSION: str = "4"

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # Loaded on first use, so that web processes and commands never wait for numba.
        if name in ("Grading", "grade"):
            from metrics_core import grading

            return getattr(grading, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
