from typing import Any, cast

from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.db.models import Case, When
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.http import require_safe

from evaluations.models import Evaluation
from evaluations.pages.contents import summary_of
from evaluations.pages.evaluations import ROWS
from evaluations.pages.reports import WHOLE
from tessera_core.pages.base import LAST_SCOPE, Page
from tessera_core.pages.routes import scope_of
from tessera_core.projects.access import actors_of
from tessera_core.projects.archivable import listed
from tessera_flows.deliveries.promotion import champions
from tessera_flows.monitors.models import Monitor

MOST_RECENT = 10
_IS_CALM = Case(When(state=Monitor.State.DEGRADED, then=0), default=1)


@require_safe
@login_required
def home(request: HttpRequest) -> HttpResponse:
    """Leads to where the user last was."""
    scopes = [scope_of(actor.environment) for actor in actors_of(cast(User, request.user))]
    if not scopes:
        return render(request, "no_project.html")
    last = request.session.get(LAST_SCOPE)
    return redirect("overview", last if last in scopes else scopes[0])


class Overview(Page):
    section = "overview"
    template = "home.html"
    title = "Home"

    def context(self) -> dict[str, Any]:
        recent = list(self.actor.visible(listed(ROWS)).order_by("-created_at", "-id")[:MOST_RECENT])
        done = (each for each in recent if each.status == Evaluation.Status.SUCCEEDED)
        latest = next((summary_of(WHOLE.get(id=each.id)) for each in done), None)
        reigning = self.actor.visible(champions()).select_related("label", "model")
        monitors = self.actor.visible(listed(Monitor.objects.all()))
        return {
            "champions": reigning.order_by("-created_at")[:MOST_RECENT],
            # Those that have degraded come first, however old.
            "monitors": monitors.order_by(_IS_CALM, "-created_at")[:MOST_RECENT],
            "recent": recent,
            "latest": latest,
        }


pages = [path("", home, name="home"), path("<scope:scope>", Overview.as_view(), name="overview")]
