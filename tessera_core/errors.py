"""Why a service refused a request. Each interface shows these in its own way."""

from collections.abc import Sequence
from typing import Any, ClassVar

from tessera_core.remedies import Remedy


class Refusal(Exception):
    code: ClassVar[str]
    http_status: ClassVar[int]

    def __init__(
        self, reason: str, message: str, *, remedies: Sequence[Remedy] = (), **facts: Any
    ) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message
        self.remedies = list(remedies)
        self.facts = facts


class InvalidArgument(Refusal):
    code = "invalid_argument"
    http_status = 400


class FailedPrecondition(Refusal):
    code = "failed_precondition"
    http_status = 400


class Unauthenticated(Refusal):
    code = "unauthenticated"
    http_status = 401


class PermissionDenied(Refusal):
    code = "permission_denied"
    http_status = 403


class NotFound(Refusal):
    code = "not_found"
    http_status = 404


class ResourceExhausted(Refusal):
    code = "resource_exhausted"
    http_status = 413


class RateLimited(ResourceExhausted):
    http_status = 429


class Internal(Refusal):
    code = "internal"
    http_status = 500

    def __init__(
        self,
        reason: str = "internal_error",
        message: str = "Tessera failed, not your request. The service log has the cause.",
    ) -> None:
        super().__init__(reason, message)


class Unavailable(Internal):
    """The database, the store or the disk is at fault, so the same request can succeed later."""

    code = "unavailable"
    http_status = 503


def refusal_from(error: dict[str, Any]) -> Refusal:
    """The refusal that the `error` of an API answer stands for."""
    kinds: tuple[type[Refusal], ...] = (*Refusal.__subclasses__(), Unavailable)
    kind = next((each for each in kinds if each.code == error["code"]), Internal)
    facts = dict(error["details"][0])
    refusal = kind(facts.pop("reason"), error["message"])
    refusal.remedies = [Remedy(**each) for each in facts.pop("remedies", ())]
    refusal.facts = facts
    return refusal
