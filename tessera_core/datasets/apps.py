from importlib import import_module

from django.apps import AppConfig


class DatasetsConfig(AppConfig):
    name = "tessera_core.datasets"

    def ready(self) -> None:
        import_module(f"{self.name}.erasure")
