"""Runs a command against the local data folder."""

import traceback
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from foundation.errors import Refusal

if TYPE_CHECKING:
    from foundation.projects.access import Actor
    from foundation.projects.models import Project

# Whoever has the shell has the data folder too, so commands act as an admin.
OPERATOR = "command line"
EXIT_INTERNAL_ERROR = 5


class BadInput(click.ClickException):
    exit_code = 2


def local(command: Callable[..., None]) -> Callable[..., None]:
    """Starts Django on a migrated database, and turns errors into the documented exit codes."""

    @wraps(command)
    def run(**arguments: Any) -> None:
        from django.core.exceptions import ImproperlyConfigured

        try:
            _start()
            command(**arguments)
        except (Refusal, ImproperlyConfigured) as error:
            raise BadInput(str(error)) from None
        except (click.ClickException, click.Abort, BrokenPipeError):
            raise
        except Exception:
            traceback.print_exc()
            raise SystemExit(EXIT_INTERNAL_ERROR) from None

    return run


def operator(project: "Project", environment: str = "live") -> "Actor":
    from foundation.projects.access import Actor
    from foundation.projects.models import Role

    return Actor(OPERATOR, project.environments.get(name=environment), Role.ADMIN)


def _start() -> None:
    from django.db import OperationalError

    from tessera_site.startup import migrate, set_up_django

    set_up_django()
    try:
        migrate()
    except OperationalError as error:
        raise BadInput(f"Cannot use the database. Check DATABASE_URL. {error}") from None
