"""Posts to an address that a user chose, which must not reach the server's own network."""

import socket
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from socket import create_connection, getaddrinfo
from ssl import SSLError
from typing import TypeVar
from urllib.parse import SplitResult, urlsplit

from django.conf import settings

from tessera_core.errors import InvalidArgument
from tessera_core.jobs.failures import JobFailure

T = TypeVar("T")

TIMEOUT_SECONDS = 15.0
NO_ANSWER = "no_answer"
_NAT64, _GLOBAL_UNICAST = ip_network("64:ff9b::/96"), ip_network("2000::/3")
# Some releases of Python call these global. The last is Azure's own, inside each machine.
_NOT_GLOBAL = [*map(ip_network, ["192.0.0.0/24", "192.88.99.0/24", "3fff::/20", "168.63.129.16"])]


def is_allowed(address: IPv4Address | IPv6Address) -> bool:
    if any(address in each for each in settings.TESSERA_WEBHOOK_NETWORKS):
        return True
    if isinstance(address, IPv6Address):
        translated = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or translated or address
    is_special = address.is_multicast or any(address in each for each in _NOT_GLOBAL)
    is_assigned = address.version == 4 or address in _GLOBAL_UNICAST
    return address.is_global and is_assigned and not is_special


def allowed_addresses(url: SplitResult) -> list[str]:
    """Those that its host has now. If one is not allowed, none is."""
    host = url.hostname
    try:
        answers = within(TIMEOUT_SECONDS, lambda: getaddrinfo(host, None, type=socket.SOCK_STREAM))
    except (OSError, UnicodeError):
        raise InvalidArgument(
            "host_not_found", f"The host {host} was not found.", field="address"
        ) from None
    addresses = list(dict.fromkeys(str(place[0]) for *_, place in answers))
    if not all(is_allowed(ip_address(each)) for each in addresses):
        raise InvalidArgument(
            "address_not_allowed",
            f"The host {host} is not on the public internet. Whoever runs Tessera can allow its "
            "network in TESSERA_WEBHOOK_NETWORKS.",
            field="address",
        )
    return addresses


def post(address: str, body: bytes, headers: Mapping[str, str]) -> int:
    """The answer's status. Its body is never read, and nothing that it says is quoted.

    `http.client` follows no redirect, knows of no proxy, logs no URL and bounds the headers.
    """
    url, deadline = urlsplit(address), time.monotonic() + TIMEOUT_SECONDS
    try:
        with _connected(url, deadline) as plain, plain.dup() as handle:
            try:
                left = deadline - time.monotonic()
                return within(left, lambda: _exchange(plain, url, body, headers))
            finally:
                with suppress(OSError):  # This ends an exchange that has run out of time.
                    handle.shutdown(socket.SHUT_RDWR)
    except TimeoutError:
        failure = NO_ANSWER, f"The receiver did not answer in {TIMEOUT_SECONDS:g} seconds."
    except SSLError:
        failure = "tls_failed", "The receiver's certificate or its TLS could not be verified."
    except (OSError, HTTPException):
        failure = "connection_failed", "The receiver could not be reached, or did not speak HTTP."
    raise JobFailure(*failure)


def within(seconds: float, work: Callable[[], T]) -> T:
    """A socket's own timeout is for each read, which a byte now and then would always renew."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()  # A pool's would hold up the exit.
    return outcome.result(seconds)


def _connected(url: SplitResult, deadline: float) -> socket.socket:
    """To an address that was checked: a second look-up of the name could give another."""
    port, addresses = url.port or (443 if url.scheme == "https" else 80), allowed_addresses(url)
    error: OSError = TimeoutError()
    for tried, each in enumerate(addresses):
        if (left := deadline - time.monotonic()) > 0:
            try:
                return create_connection((each, port), left / (len(addresses) - tried))
            except OSError as failure:
                error = failure
    raise error


def _exchange(
    plain: socket.socket, url: SplitResult, body: bytes, headers: Mapping[str, str]
) -> int:
    import httpx  # For its certificates, since Python may have come with none.

    plain.settimeout(TIMEOUT_SECONDS)
    if url.scheme == "https":
        context = httpx.create_ssl_context()
        connection: HTTPConnection = HTTPSConnection(url.netloc, context=context)
        connection.sock = context.wrap_socket(plain, server_hostname=url.hostname)
    else:
        connection = HTTPConnection(url.netloc)
        connection.sock = plain
    with closing(connection):
        target = (url.path or "/") + (url.query and f"?{url.query}")
        connection.request("POST", target, body, headers)
        with connection.getresponse() as answer:
            return answer.status
