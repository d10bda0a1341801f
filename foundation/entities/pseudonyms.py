import hashlib

from django.conf import settings


def pseudonym(environment_id: str, entity_id: str) -> str:
    """A keyed hash of the id, which differs between environments so that none can be linked."""
    key = hashlib.sha256(settings.TESSERA_PSEUDONYM_KEY.encode()).digest()
    digest = hashlib.blake2s(f"{environment_id}:{entity_id}".encode(), key=key, digest_size=16)
    return f"hash:{digest.hexdigest()}"
