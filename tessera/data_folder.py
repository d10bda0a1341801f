"""Working on the local data folder, with no server."""

from typing import TYPE_CHECKING

from tessera_core.errors import InvalidArgument, Unavailable

if TYPE_CHECKING:
    from tessera_core.projects.access import Actor
    from tessera_core.projects.models import Project

# Whoever has the shell has the data folder too, so commands act as an admin.
OPERATOR = "command line"


def operator(project: "Project", environment: str = "live") -> "Actor":
    from tessera_core.projects.access import Actor
    from tessera_core.projects.models import Role

    return Actor(OPERATOR, project.environments.get(name=environment), Role.ADMIN)


def open_data_folder(*, as_a_guest: bool = False) -> None:
    """Starts Django on a migrated database. A guest leaves the host program's settings alone."""
    from django.core.exceptions import ImproperlyConfigured
    from django.db import DatabaseError

    from tessera_site.startup import database_is_out, migrate, set_up_as_a_guest, set_up_django

    try:
        (set_up_as_a_guest if as_a_guest else set_up_django)()
        migrate()
        from tessera_core.entities.crypto import check_key

        check_key()
    except ImproperlyConfigured as error:
        raise InvalidArgument("improperly_configured", str(error)) from None
    except DatabaseError as error:
        message = f"Cannot use the database. Check DATABASE_URL. {error}"
        if database_is_out(error):
            raise Unavailable("database_unavailable", message) from None
        raise InvalidArgument("improperly_configured", message) from None
