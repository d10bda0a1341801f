from importlib import import_module

from django.apps import AppConfig


class BakeoffsConfig(AppConfig):
    name = "tessera_flows.bakeoffs"

    def ready(self) -> None:
        import_module(f"{self.name}.erasure")
