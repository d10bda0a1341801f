from importlib import import_module

from django.apps import AppConfig


class PurgesConfig(AppConfig):
    name = "tessera_core.purges"

    def ready(self) -> None:
        import_module(f"{self.name}.retention")
