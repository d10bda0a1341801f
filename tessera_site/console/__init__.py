"""The admin console."""

from django.contrib.admin.apps import SimpleAdminConfig


class ConsoleConfig(SimpleAdminConfig):
    """Finds each app's admin when the URLs load, so that commands never pay for it."""

    default_site = "tessera_site.console.site.AdminConsole"
