from typing import Any

import msgspec
from rest_framework.renderers import BaseRenderer
from rest_framework.utils.encoders import JSONEncoder


def _plain(value: Any) -> Any:
    # DRF's messages are a subclass of str, which msgspec does not take for one.
    return str.__str__(value) if isinstance(value, str) else JSONEncoder().default(value)


class FastJson(BaseRenderer):
    """Several times as fast as the standard library on a report, which is mostly numbers."""

    media_type = "application/json"
    format = "json"
    charset = None

    def render(self, data: Any, *_: Any, **__: Any) -> bytes:
        return b"" if data is None else msgspec.json.encode(data, enc_hook=_plain)
