from importlib import import_module

from django.apps import apps
from django.contrib import admin
from django.urls import path
from django.utils.module_loading import module_has_submodule

# Libraries' own admins edit rows directly, and show hashes. `accounts` stands in for them.
_LIBRARIES = ("django.", "axes", "rest_framework")

for app in apps.get_app_configs():
    if not app.name.startswith(_LIBRARIES) and module_has_submodule(app.module, "admin"):
        import_module(f"{app.name}.admin")
for name in ("accounts", "core"):
    import_module(f"tessera_site.console.{name}")

urlpatterns = [path("", admin.site.urls)]
