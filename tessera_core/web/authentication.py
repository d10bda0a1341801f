from django.db.models import Model
from rest_framework.authentication import BaseAuthentication
from rest_framework.request import Request

from tessera_core.errors import Unauthenticated
from tessera_core.projects.access import Actor
from tessera_core.projects.models import ApiKey, Environment, Role


def _lookup(model: type[Model], column: str) -> str:
    columns = ", ".join(str(field.column) for field in model._meta.concrete_fields)
    return f"SELECT {columns} FROM {model._meta.db_table} WHERE {column} = %s"


# Worded once: the ORM would spend a sixth of a small request on them.
_KEY_BY_PREFIX = _lookup(ApiKey, "prefix")
_ENVIRONMENT_BY_ID = _lookup(Environment, "id")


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
    keys: list[ApiKey] = list(ApiKey.objects.raw(_KEY_BY_PREFIX, [secret.partition(".")[0]]))
    for key in keys:
        if not key.revoked and key.is_valid(secret) and not key.has_expired:
            [key.environment] = Environment.objects.raw(_ENVIRONMENT_BY_ID, [key.environment_id])
            return key
    return None
