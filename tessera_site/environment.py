"""Reads settings from environment variables. Each complaint names its variable and the remedy."""

import difflib
import os
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, parse_qsl, urlsplit

import environ
from django.core.exceptions import ImproperlyConfigured
from django.http.request import split_domain_port

_SQLITE = "django.db.backends.sqlite3"
_known = {"TESSERA_URL", "TESSERA_API_KEY", "TESSERA_PASSWORD", "TESSERA_RETRY_SECONDS"}


def text(name: str, default: str = "") -> str:
    """An empty variable is an unset one, which is how a compose file leaves it."""
    _known.add(name)
    return os.environ.get(name) or default


def items(name: str) -> list[str]:
    return [item.strip() for item in text(name).split(",") if item.strip()]


def host_names(name: str) -> list[str]:
    for item in items(name):
        host, port = split_domain_port(item)
        if item != "*" and (port or not host):
            raise ImproperlyConfigured(
                f"{name} must be host names with no scheme or port, such as tessera.example.com."
            )
    return items(name)


def count(name: str, default: int, *, least: int = 1) -> int:
    given = text(name, str(default))
    if not (given.isdecimal() and int(given) >= least):
        bound = f"above {least - 1}" if least else "from 0"
        raise ImproperlyConfigured(f"{name} must be a whole number {bound}, not {given!r}.")
    return int(given)


def choice(name: str, choices: tuple[str, ...], default: str) -> str:
    given = text(name, default).lower()
    if given not in choices:
        raise ImproperlyConfigured(f"{name} must be one of {', '.join(choices)}, not {given!r}.")
    return given


def networks(name: str) -> list[IPv4Network | IPv6Network]:
    try:
        return [ip_network(item, strict=False) for item in items(name)]
    except ValueError as error:
        raise ImproperlyConfigured(
            f"{name} must be addresses or networks, such as 127.0.0.1,10.0.0.0/8: {error}."
        ) from None


def url(name: str, schemes: tuple[str, ...], *, example: str) -> SplitResult | None:
    """The complaint never quotes the value, which may hold a password."""
    if not text(name):
        return None
    with suppress(ValueError):
        parts = urlsplit(text(name))
        # The port is parsed only when it is asked for. Several hosts each have their own.
        has_port = "," in parts.netloc or ";" in parts.netloc or parts.port != 0
        # A slash in a password ends the host early, and the driver would quote the rest.
        is_cut_short = ":" in parts.netloc and "@" in parts.path and "@" not in parts.netloc
        if parts.scheme in schemes and has_port and not is_cut_short:
            return parts
    raise ImproperlyConfigured(
        f"{name} must look like {example}. Percent-encode any punctuation in a password."
    )


def public_url(name: str) -> SplitResult | None:
    example = "https://tessera.example.com"
    parts = url(name, ("https", "http"), example=example)
    if parts and (not parts.hostname or parts.path.strip("/") or parts.query or parts.username):
        raise ImproperlyConfigured(
            f"{name} must be a host of its own with no path, such as {example}."
        )
    return parts


def database(name: str, *, default_file: Path) -> dict[str, Any]:
    schemes = ("postgres", "postgresql", "psql", "pgsql", "sqlite")
    example = "postgres://USER:PASSWORD@HOST:5432/NAME"
    found: dict[str, Any] = {"ENGINE": _SQLITE, "NAME": default_file}
    if url(name, schemes, example=example):
        found = environ.Env.db_url_config(text(name))
        if found["NAME"] in ("", ":memory:") and "service" not in found.get("OPTIONS", {}):
            raise ImproperlyConfigured(f"{name} must end in a database's name, as in {example}.")
    else:
        with suppress(OSError):  # SQLite would let anyone read it, in a folder that does.
            default_file.touch(mode=0o600, exist_ok=False)
    if found["ENGINE"] == _SQLITE:
        found["OPTIONS"] = {
            # A transaction that reads and then writes fails under load unless it locks at once.
            "transaction_mode": "IMMEDIATE",
            "timeout": 30,
            "init_command": "PRAGMA journal_mode=WAL;PRAGMA secure_delete=ON",
        }
    else:
        # Left to the system, a database that vanishes holds a thread for a quarter of an hour.
        patience = {"connect_timeout": 5, "keepalives_idle": 30, "tcp_user_timeout": 60_000}
        found["OPTIONS"] = patience | found.get("OPTIONS", {})
    return found


def mail(name: str, *, server: str) -> tuple[str, dict[str, Any]]:
    """The sender, and Django's settings for the mail server. With no server, both are empty."""
    sender, example = text(name), "smtp+tls://USER:PASSWORD@HOST:587"
    if not (parts := url(server, ("smtp", "smtp+tls", "smtp+ssl"), example=example)):
        return "", {}
    if not parts.hostname or "," in parts.netloc.rpartition("@")[2]:
        raise ImproperlyConfigured(f"{server} must name one host, as in {example}.")
    if "@" not in sender or not sender.isprintable():
        raise ImproperlyConfigured(f"With {server}, {name} must be the address to send from.")
    return sender, environ.Env.email_url_config(text(server))


def bucket(name: str, given: str) -> dict[str, str]:
    with suppress(ValueError):
        parts = urlsplit(given)
        options = dict(parse_qsl(parts.query))
        is_bucket = parts.scheme == "s3" and parts.netloc and "@" not in parts.netloc
        if is_bucket and set(options) <= {"endpoint_url", "region_name"}:
            return {"bucket_name": parts.netloc, "location": parts.path.strip("/"), **options}
    raise ImproperlyConfigured(
        f"{name} must be s3://BUCKET/PREFIX, with ?endpoint_url= or ?region_name= if need be. "
        "Credentials go in the AWS_ variables."
    )


def misspellings() -> Iterator[tuple[str, str]]:
    """Each variable that is set but read by nothing, with the setting that it resembles."""
    for name in sorted(os.environ.keys() - _known):
        if name.startswith("TESSERA_"):
            spellings = {each.removeprefix("TESSERA_"): each for each in _known}
            for near in difflib.get_close_matches(name.removeprefix("TESSERA_"), spellings, 1, 0.8):
                yield name, spellings[near]
