"""What the pseudonym key does with ids: hashing them, and locking them away for a while."""

import hashlib
import json
from collections.abc import Iterable

from django.core.exceptions import ImproperlyConfigured

from tessera_core.entities.models import KeyCheck
from tessera_core.projects.encryption import cipher, derived_key


def pseudonym(environment_id: str, entity_id: str) -> str:
    """How a report names an entity. It differs between environments, so none can be linked."""
    return f"hash:{_digests(f'pseudonym:{environment_id}', [entity_id])[0]}"


def tombstone_digests(environment_id: str, entity_ids: Iterable[str]) -> list[str]:
    return _digests(f"tombstone:{environment_id}", entity_ids)


def encrypt(entity_ids: list[str]) -> str:
    return cipher("encryption").encrypt(json.dumps(entity_ids).encode()).decode()


def decrypt(token: str) -> list[str]:
    entity_ids: list[str] = json.loads(cipher("encryption").decrypt(token))
    return entity_ids


def key_check() -> str:
    """Tells one pseudonym key from another, and gives nothing of it away."""
    return derived_key("check").hex()


def check_key() -> None:
    """With another key, deleted entities would no longer be recognised in new uploads."""
    digest = key_check()
    # The first release asks for row 1, which the database refuses so as to turn it away.
    recorded, _ = KeyCheck.objects.get_or_create(pk=2, defaults={"digest": digest})
    if recorded.digest != digest:
        raise ImproperlyConfigured(
            "This database was set up with another pseudonym key. Set TESSERA_PSEUDONYM_KEY to "
            "that key, or restore pseudonym.key in the data folder."
        )


def _digests(purpose: str, entity_ids: Iterable[str]) -> list[str]:
    keyed = hashlib.blake2s(key=derived_key(purpose), digest_size=16)
    digests = []
    for entity_id in entity_ids:
        digest = keyed.copy()
        digest.update(entity_id.encode())
        digests.append(digest.hexdigest())
    return digests
