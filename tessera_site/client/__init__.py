"""Tessera from Python. It imports no Django, and needs only a server's address and a key."""

from foundation.errors import (
    FailedPrecondition,
    Internal,
    InvalidArgument,
    NotFound,
    PermissionDenied,
    Refusal,
    ResourceExhausted,
    Unauthenticated,
)
from tessera_site.client.base import JobFailed, Outcome, Preflight, Verification
from tessera_site.client.files import File
from tessera_site.client.http import Client, Unreachable

__all__ = [
    "Client",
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
    "Unreachable",
    "Verification",
]
