from importlib import import_module

from django.apps import AppConfig


class EntitiesConfig(AppConfig):
    name = "tessera_core.entities"

    def ready(self) -> None:
        import_module(f"{self.name}.reapplying")
        import_module(f"{self.name}.reviews")
