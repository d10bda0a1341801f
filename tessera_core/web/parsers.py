import json
from collections import Counter
from collections.abc import Mapping
from typing import IO, Any

import msgspec
from django.conf import settings
from rest_framework.parsers import BaseParser

from tessera_core.errors import InvalidArgument, ResourceExhausted


class BoundedJson(BaseParser):
    media_type = "application/json"

    def parse(
        self,
        stream: IO[Any],
        media_type: str | None = None,
        parser_context: Mapping[str, Any] | None = None,
    ) -> Any:
        limit = settings.TESSERA_MAX_JSON_BYTES
        body = stream.read(limit + 1)
        if len(body) > limit:
            raise ResourceExhausted(
                "body_too_large", f"A JSON body may be {limit:,} bytes at most.", limit_bytes=limit
            )
        try:
            fields = msgspec.json.decode(body, type=dict)
            # msgspec, which is the stricter otherwise, lets a repeated key replace the first.
            json.loads(body, object_pairs_hook=_refuse_repeats, parse_int=str)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise InvalidArgument(
                "invalid_json", f"The body must be one JSON object in UTF-8. {error}"
            ) from None
        return fields


def _refuse_repeats(entries: list[tuple[str, Any]]) -> None:
    for key, count in Counter(key for key, _ in entries).items():
        if count > 1:
            message = f"The key {key[:80]!a} is in one object more than once. Give it once."
            raise InvalidArgument("repeated_key", message)
