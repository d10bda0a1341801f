"""Ids are a prefix and 26 lower-case base32 characters."""

from ulid import ULID


def new_id(prefix: str) -> str:
    return f"{prefix}_{str(ULID()).lower()}"


def derived_id(prefix: str, fingerprint: str) -> str:
    return f"{prefix}_{str(ULID.from_hex(fingerprint[:32])).lower()}"
