from typing import Any

from django.contrib import admin
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from tessera_core.projects.models import AuditEntry

LATEST_ENTRIES = 12
# Django's own pages that change something without a service, or that nothing here uses.
_LEFT_OUT = {"password_change", "password_change_done", "autocomplete", "view_on_site"}


class AdminConsole(admin.AdminSite):
    site_header = site_title = "Tessera admin"
    index_title = "All records"
    enable_nav_sidebar = False  # Lists need the width.
    index_template = "admin/overview.html"

    def has_permission(self, request: HttpRequest) -> bool:
        return request.user.is_active and request.user.is_superuser

    def login(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        """Takes no password: the site's own page does, and throttles guesses."""
        if self.has_permission(request):
            return redirect("admin:index")
        if request.user.is_authenticated:
            text = "The admin console spans every project, so it is for superusers."
            context = {"title": "Superusers only", "text": text}
            return render(request, "message.html", context, status=403)
        return redirect_to_login(request.GET.get("next") or reverse("admin:index"))

    def index(self, request: HttpRequest, extra_context: Any = None) -> Any:
        return super().index(
            request, {"entries": AuditEntry.objects.order_by("-pk")[:LATEST_ENTRIES]}
        )

    def get_urls(self) -> Any:
        return [url for url in super().get_urls() if getattr(url, "name", None) not in _LEFT_OUT]
