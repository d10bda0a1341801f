import logging
import os
import random
import time
import uuid
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import msgspec

from tessera_core.errors import InvalidArgument, NotFound, Refusal, refusal_from
from tessera_flows.suites.results import Compared
from tessera_site.client.base import BaseClient
from tessera_site.client.failures import (
    Json,
    Unreachable,
    WrongAddress,
    is_outage,
    succeeded,
    with_remedies,
)
from tessera_site.client.files import Content

if TYPE_CHECKING:
    import httpx

logger = logging.getLogger(__name__)

_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 1.0
_PAUSE_GROWTH = 1.04  # So a job's end is seen at most 4% late.
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 0.25, 5.0
_PATIENCE_SECONDS = 120
_BLOCK_BYTES = 1 << 20
_A_PROXY_IN_AN_OUTAGE = (429, 502, 503, 504)


class Client(BaseClient):
    """A server's API. The address and key default to TESSERA_URL and TESSERA_API_KEY.

    A request is repeated through an outage or a rate limit for `retry_seconds`, which defaults to
    TESSERA_RETRY_SECONDS, or else to two minutes.
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        timeout: float = 300,
        retry_seconds: float | None = None,
    ) -> None:
        url = url or os.environ.get("TESSERA_URL")
        api_key = api_key or os.environ.get("TESSERA_API_KEY")
        if not (url and api_key and api_key.isascii() and api_key.strip().isprintable()):
            raise InvalidArgument(
                "server_required", "A server needs both TESSERA_URL and a valid TESSERA_API_KEY."
            )
        self._url = f"{url.rstrip('/').removesuffix('/v1')}/v1"
        self._headers, self._timeout = {"Authorization": f"Bearer {api_key.strip()}"}, timeout
        self._patience = (
            _patience_from_the_environment() if retry_seconds is None else retry_seconds
        )

    def __exit__(self, *_: object) -> None:
        """An outcome may still ask for its figures, and then it connects again."""
        if connections := vars(self).pop("_http", None):
            connections.close()

    @cached_property
    def _http(self) -> "httpx.Client":
        import httpx  # Slow to load, and a local command has no use for it.

        return httpx.Client(headers=self._headers, timeout=self._timeout)

    def get(self, path: str) -> Json:
        """Any route, by its path after `/v1/`. A refusal raises the error of its code."""
        return self._request("GET", path)

    def post(self, path: str, body: Json | None = None) -> Json:
        """It takes effect once, however often it has to be sent."""
        headers = {"Idempotency-Key": uuid.uuid4().hex}
        return self._request("POST", path, json=body or {}, headers=headers)

    def wait(self, path: str) -> Json:
        """The record at this path, once its job has ended."""
        pause = _FIRST_PAUSE
        while "progress" in (record := self.get(path)):
            self._show_job(path, record["progress"])
            time.sleep(pause)
            pause = min(_PAUSE_GROWTH * pause, _LONGEST_PAUSE)
        return record

    def _upload(self, content: Content, for_source: bool) -> str:
        fields = {"file_name": content.file_name, "format": content.format}
        upload = self.post("uploads", fields | {"for_source": for_source})
        # By path, since a server behind a proxy may not know its own address.
        path = upload["upload_url"].partition("/v1/")[2]
        if content.part is not None:
            path += f"&part={quote(content.part, safe='', errors='replace')}"
        self._request(
            "PUT", path, content=content.stream, headers={"Content-Length": str(content.size)}
        )
        return str(upload["upload_id"])

    def _download(self, path: str) -> bytes:
        return self._send("GET", path).content

    def _register_run(self, **body: Any) -> str:
        run_id: str = self.post("case-runs", body)["run_id"]
        succeeded(self.wait(f"case-runs/{run_id}"))
        return run_id

    def _run_comparison(self, **body: Any) -> Compared:
        return self._find_comparison(self.post("comparisons", body)["comparison_id"])

    def _find_comparison(self, reference: str) -> Compared:
        if reference.startswith("sha256:"):
            fingerprint = reference.removeprefix("sha256:")
            if not (found := self.get(f"comparisons?fingerprint={fingerprint}")["items"]):
                message = f"This environment has no comparison {reference}."
                raise NotFound("comparison_not_found", message)
            reference = found[0]["comparison_id"]
        return msgspec.convert(succeeded(self.wait(f"comparisons/{reference}")), Compared)

    def _request(self, method: str, path: str, **options: Any) -> Json:
        return self._json(self._send(method, path, **options))

    def _send(self, method: str, path: str, **options: Any) -> "httpx.Response":
        """Tries again through an outage or a rate limit. Every request here is safe to repeat."""
        give_up, pause = None, _FIRST_RETRY_SECONDS
        while True:
            try:
                return self._send_once(method, path, **options)
            except (Refusal, Unreachable) as error:
                is_first, now = give_up is None, time.monotonic()
                give_up = give_up or now + self._patience
                asked = error.facts.get("retry_after_seconds")
                if not is_outage(error) or now + (asked or 0) >= give_up:
                    raise
                if is_first:
                    logger.warning("%s Trying again for up to %g s.", error, self._patience)
                # At random, or all who were turned away together would come back together.
                time.sleep(min((asked or 0) + random.uniform(pause / 2, pause), give_up - now))
                pause = min(2 * pause, _LONGEST_RETRY_SECONDS)

    def _send_once(self, method: str, path: str, **options: Any) -> "httpx.Response":
        import httpx

        if stream := options.get("content"):
            stream.seek(0)
            options["content"] = iter(partial(stream.read, _BLOCK_BYTES), b"")
        try:
            response = self._http.request(method, f"{self._url}/{path}", **options)
        except (httpx.TransportError, httpx.InvalidURL) as error:
            is_wrong = isinstance(error, httpx.InvalidURL | httpx.UnsupportedProtocol)
            kind = WrongAddress if is_wrong or _is_refused_by_tls(error) else Unreachable
            raise kind(f"Cannot reach {self._url}: {str(error).rstrip('.')}.") from None
        if response.is_success:
            return response
        try:
            refusal = refusal_from(self._json(response)["error"])
        except (LookupError, TypeError):
            raise self._stranger(response) from None
        refusal.args = (with_remedies(refusal.message, refusal.remedies),)
        raise refusal

    def _json(self, response: "httpx.Response") -> Json:
        try:
            return msgspec.json.decode(response.content, type=dict)
        except msgspec.DecodeError:
            raise self._stranger(response) from None

    def _stranger(self, response: "httpx.Response") -> Unreachable:
        kind = Unreachable if response.status_code in _A_PROXY_IN_AN_OUTAGE else WrongAddress
        error = kind(f"{self._url} answered {response.status_code}, but not as Tessera does.")
        if (wait := response.headers.get("Retry-After", "")).isdecimal():
            error.facts["retry_after_seconds"] = int(wait)
        return error


def _is_refused_by_tls(error: BaseException | None) -> bool:
    """A bad certificate, or a port that speaks no TLS; not a handshake that was cut short."""
    import ssl

    while error is not None and not isinstance(error, ssl.SSLError):
        error = error.__cause__ or error.__context__
    return type(error) in (ssl.SSLError, ssl.SSLCertVerificationError)


def _patience_from_the_environment() -> float:
    given = os.environ.get("TESSERA_RETRY_SECONDS") or str(_PATIENCE_SECONDS)
    if not given.isdecimal():
        raise InvalidArgument("invalid_value", "TESSERA_RETRY_SECONDS must be a whole number.")
    return int(given)
