"""Tessera from Python. It imports no Django, and needs only a server's address and a key."""

from importlib import import_module
from typing import TYPE_CHECKING

from tessera_core.errors import (
    FailedPrecondition,
    Internal,
    InvalidArgument,
    NotFound,
    PermissionDenied,
    Refusal,
    ResourceExhausted,
    Unauthenticated,
    Unavailable,
)
from tessera_flows.suites.results import Compared
from tessera_site.client.failures import JobFailed, Unreachable
from tessera_site.client.files import File

if TYPE_CHECKING:
    from tessera_site.client.base import Preflight, Verification
    from tessera_site.client.http import Client
    from tessera_site.client.outcome import Outcome

__all__ = [
    "Client",
    "Compared",
    "FailedPrecondition",
    "File",
    "Internal",
    "InvalidArgument",
    "JobFailed",
    "NotFound",
    "Outcome",
    "PermissionDenied",
    "Preflight",
    "Refusal",
    "ResourceExhausted",
    "Unauthenticated",
    "Unavailable",
    "Unreachable",
    "Verification",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # Loaded on first use, so that a local comparison does not wait for the report's types.
        if name in __all__:
            return getattr(
                import_module(f"{__name__}.{'http' if name == 'Client' else 'base'}"), name
            )
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
