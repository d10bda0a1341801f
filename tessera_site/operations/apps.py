from importlib import import_module
from typing import Any

from django.apps import AppConfig
from django.db.backends.signals import connection_created
from django.utils.module_loading import autodiscover_modules

# Each has chores that receive the signal `upkeep`.
_UPKEEP = (
    "tessera_core.uploads.expiry",
    "tessera_core.notifications.scheduling",
    "tessera_core.entities.reapplying",
    "tessera_core.entities.reviews",
    "tessera_core.purges.services",
    "tessera_flows.monitors.services",
    "tessera_site.backups.access",
)


class OperationsConfig(AppConfig):
    name = "tessera_site.operations"

    def ready(self) -> None:
        connection_created.connect(make_commits_durable)
        for name in _UPKEEP:
            import_module(name)
        import_module("tessera_flows.deliveries.promotion")  # It waits for reports.
        autodiscover_modules("erasure")  # Where each app declares its part in a deletion.


def make_commits_durable(connection: Any, **_: Any) -> None:
    """A file is discarded right after the commit that frees it, so no crash may undo a commit."""
    if connection.vendor == "sqlite":
        connection.connection.execute("PRAGMA synchronous=FULL")
        connection.connection.execute("PRAGMA fullfsync=ON")  # For macOS.
    else:
        # Any other value is as safe here, and may be the operator's choice for their replicas.
        connection.connection.execute(
            "SELECT set_config('synchronous_commit', 'on', false) "
            "WHERE current_setting('synchronous_commit') = 'off'"
        )
