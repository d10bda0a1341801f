"""Runs a command against the local data folder."""

import atexit
import gc
import io
import os
import shlex
import sys
import traceback
from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from tessera.data_folder import open_data_folder
from tessera_core.errors import Internal, Refusal
from tessera_core.remedies import Remedy

EXIT_INTERNAL_ERROR = 5
EXIT_OUTAGE = 6
EXIT_INTERRUPTED = 130
EXIT_BROKEN_PIPE = 141
# Failures of a job that are not the input's fault.
_OUR_FAULTS = {"internal_error", "worker_lost", "timeout"}
_OUTAGES = {"disk_full", "database_unavailable", "storage_unavailable"}


class BadInput(click.ClickException):
    exit_code = 2


def exit_code_of_failure(reason: str | None) -> int:
    if reason in _OUTAGES:
        return EXIT_OUTAGE
    return EXIT_INTERNAL_ERROR if reason in _OUR_FAULTS else BadInput.exit_code


def exit_codes(command: Callable[..., None]) -> Callable[..., None]:
    """Turns errors into the documented exit codes, so that none can pass for a verdict."""

    @wraps(command)
    def run(**arguments: Any) -> None:
        _print_any_text()
        try:
            command(**arguments)
        except (KeyboardInterrupt, click.Abort):
            raise SystemExit(EXIT_INTERRUPTED) from None
        except click.ClickException:
            raise
        except BrokenPipeError:
            os._exit(EXIT_BROKEN_PIPE)  # Exiting normally would try the pipe again.
        except Exception as error:
            raise SystemExit(_report(error)) from None

    return run


def _report(error: Exception) -> int:
    """Prints it, and returns its exit code."""
    from tessera_core.jobs.outages import outage_behind
    from tessera_site.client.failures import Unreachable, is_outage

    known = error if isinstance(error, Refusal | Unreachable) else outage_behind(error)
    if known is None:
        traceback.print_exception(error)
        return EXIT_INTERNAL_ERROR
    click.echo(f"Error: {known.message if isinstance(known, Refusal) else known}", err=True)
    if isinstance(known, Refusal) and (parts := [e for e in known.remedies if e.need == "part"]):
        from tessera.cli.printing import print_remedies  # Loads rich.

        print_remedies(parts, spell_part)
    if is_outage(known):
        return EXIT_OUTAGE
    return EXIT_INTERNAL_ERROR if isinstance(known, Internal) else BadInput.exit_code


def spell_part(remedy: Remedy) -> str:
    """The path to give for one sheet or member, whichever flag or argument had the file."""
    from tessera_core.uploads.unpacking import with_part

    return shlex.quote(with_part(str(remedy.file), remedy.settings["part"]))


def _print_any_text() -> None:
    """Windows gives a pipe or a file its code page, while JUnit, JSON and Markdown are UTF-8."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        encoding = sys.stdout.encoding if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")


def local(command: Callable[..., None]) -> Callable[..., None]:
    """For a command that always works on the local data folder."""

    @wraps(command)
    def run(**arguments: Any) -> None:
        start_locally()
        command(**arguments)

    return exit_codes(run)


def start_locally() -> None:
    # Loading the libraries makes a million lasting objects, none of them worth a collection.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # DRF would load PostgreSQL's driver for these fields, which no model has.
    sys.modules.setdefault("django.contrib.postgres", None)  # type: ignore[arg-type]
    open_data_folder()
