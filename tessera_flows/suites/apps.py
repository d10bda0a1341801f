from importlib import import_module

from django.apps import AppConfig


class SuitesConfig(AppConfig):
    name = "tessera_flows.suites"

    def ready(self) -> None:
        import_module(f"{self.name}.erasure")
