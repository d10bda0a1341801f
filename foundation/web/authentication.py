from rest_framework.authentication import BaseAuthentication
from rest_framework.request import Request

from foundation.errors import Unauthenticated
from foundation.projects.access import Actor
from foundation.projects.models import ApiKey, Role


class BearerKey(BaseAuthentication):
    """Sets `request.auth` to the key's actor. There is no anonymous access to fall back on."""

    def authenticate(self, request: Request) -> tuple[None, Actor]:
        scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            raise Unauthenticated(
                "api_key_missing",
                "Send the header `Authorization: Bearer KEY`. `tessera keys create` makes a key.",
            )
        key = _find_key(secret.strip())
        if key is None:
            raise Unauthenticated("api_key_invalid", "This API key is unknown or was revoked.")
        return None, Actor(f"key:{key.prefix}", key.environment, Role(key.role))


def _find_key(secret: str) -> ApiKey | None:
    if not secret.isprintable():
        return None
    keys = ApiKey.objects.get_usable_keys().select_related("environment")
    key: ApiKey | None = keys.filter(prefix=secret.partition(".")[0]).first()
    return key if key and key.is_valid(secret) and not key.has_expired else None
