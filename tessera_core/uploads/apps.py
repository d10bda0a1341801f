from importlib import import_module

from django.apps import AppConfig


class UploadsConfig(AppConfig):
    name = "tessera_core.uploads"

    def ready(self) -> None:
        import_module(f"{self.name}.expiry")
