"""One spelling for each value, so that equal things have equal fingerprints."""

import hashlib
from datetime import UTC, datetime
from typing import Any

import rfc8785


def fingerprint(value: Any) -> str:
    """SHA-256 of RFC 8785 JSON. Absent fields are left out, so a new one changes no old value."""
    return hashlib.sha256(rfc8785.dumps(_without_absent_fields(value))).hexdigest()


def rfc3339(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def short_rfc3339(moment: datetime) -> str:
    """As reports spell a time: a whole second has no fraction."""
    return rfc3339(moment).replace(".000000Z", "Z")


def _without_absent_fields(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            key: _without_absent_fields(item) for key, item in value.items() if item is not None
        }
    if isinstance(value, list | tuple):
        return [_without_absent_fields(item) for item in value]
    return value
