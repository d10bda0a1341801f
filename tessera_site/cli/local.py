"""Runs a command against the local data folder."""

import atexit
import gc
import os
import traceback
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from foundation.errors import Internal, Refusal

if TYPE_CHECKING:
    from foundation.projects.access import Actor
    from foundation.projects.models import Project

# Whoever has the shell has the data folder too, so commands act as an admin.
OPERATOR = "command line"
EXIT_INTERNAL_ERROR = 5
EXIT_INTERRUPTED = 130
EXIT_BROKEN_PIPE = 141
# Failures of a job that are not the input's fault.
_OUR_FAULTS = {"internal_error", "worker_lost", "timeout"}
_OUR_FAULTS |= {"disk_full", "database_unavailable", "storage_unavailable"}


class BadInput(click.ClickException):
    exit_code = 2


def exit_code_of_failure(reason: str | None) -> int:
    return EXIT_INTERNAL_ERROR if reason in _OUR_FAULTS else BadInput.exit_code


def exit_codes(command: Callable[..., None]) -> Callable[..., None]:
    """Turns errors into the documented exit codes, so that none can pass for a verdict."""

    @wraps(command)
    def run(**arguments: Any) -> None:
        try:
            command(**arguments)
        except Internal as error:
            click.echo(f"Error: {error}", err=True)
            raise SystemExit(EXIT_INTERNAL_ERROR) from None
        except Refusal as error:
            raise BadInput(str(error)) from None
        except (KeyboardInterrupt, click.Abort):
            raise SystemExit(EXIT_INTERRUPTED) from None
        except click.ClickException:
            raise
        except BrokenPipeError:
            os._exit(EXIT_BROKEN_PIPE)  # Exiting normally would try the pipe again.
        except Exception:
            traceback.print_exc()
            raise SystemExit(EXIT_INTERNAL_ERROR) from None

    return run


def local(command: Callable[..., None]) -> Callable[..., None]:
    """For a command that always works on the local data folder."""

    @wraps(command)
    def run(**arguments: Any) -> None:
        start_locally()
        command(**arguments)

    return exit_codes(run)


def operator(project: "Project", environment: str = "live") -> "Actor":
    from foundation.projects.access import Actor
    from foundation.projects.models import Role

    return Actor(OPERATOR, project.environments.get(name=environment), Role.ADMIN)


def start_locally() -> None:
    """Starts Django on a migrated database."""
    # Loading the libraries makes a million lasting objects, none of them worth a collection.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    from django.core.exceptions import ImproperlyConfigured
    from django.db import DatabaseError

    from tessera_site.startup import migrate, set_up_django

    try:
        set_up_django()
        migrate()
        from foundation.entities.secrecy import check_key

        check_key()
    except ImproperlyConfigured as error:
        raise BadInput(str(error)) from None
    except DatabaseError as error:
        raise BadInput(f"Cannot use the database. Check DATABASE_URL. {error}") from None
