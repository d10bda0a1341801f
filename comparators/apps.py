from importlib import import_module

from django.apps import AppConfig


class ComparatorsConfig(AppConfig):
    name = "comparators"

    def ready(self) -> None:
        import_module(f"{self.name}.erasure")
