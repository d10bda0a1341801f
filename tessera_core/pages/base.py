"""A page acts as a signed-in member in one environment, with that member's role."""

from http import HTTPStatus
from typing import IO, Any, ClassVar

from django.contrib import messages
from django.contrib.auth.views import redirect_to_login
from django.db.models import QuerySet
from django.http import FileResponse, Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.utils.cache import add_never_cache_headers
from django.views import View
from django_htmx.http import HttpResponseClientRefresh
from rest_framework.exceptions import ValidationError

from tessera_core.errors import InvalidArgument, Refusal
from tessera_core.jobs.failures import JobFailure
from tessera_core.jobs.queue import expire_overdue
from tessera_core.pages.routes import record_url, scope_of
from tessera_core.projects.access import Actor, actors_of
from tessera_core.projects.models import Role
from tessera_core.web.parsers import Unambiguous
from tessera_core.web.serializers import DownloadQuery, Shape, validated

LAST_SCOPE = "last_scope"
# The site's navigation: each list's URL name and title, in groups.
GROUPS = {
    "": {"overview": "Home"},
    "Prove": {
        "bakeoffs": "Bake-offs",
        "evaluations": "Evaluations",
        "backtests": "Backtests",
        "protocols": "Protocols",
    },
    "Act": {"champions": "Champions", "monitors": "Monitors"},
    "Scores": {"models": "Models", "comparators": "Comparators"},
    "Outcomes": {"sources": "Sources", "labels": "Labels", "datasets": "Datasets"},
    "Test suites": {"comparisons": "Comparisons", "case-runs": "Case runs"},
    "Project": {
        "deletions": "Deletions",
        "purges": "Purges",
        "members": "Members",
        "keys": "API keys",
        "webhooks": "Notifications",
        "audit": "Audit log",
    },
}
TITLES = {name: title for group in GROUPS.values() for name, title in group.items()}
FOR_ADMINS = ("members", "keys", "webhooks", "audit")


class Page(View):
    template: ClassVar[str]
    section: ClassVar[str]  # The name of the list that this page belongs under.
    role: ClassVar[Role] = Role.VIEWER
    # For a page whose address names a record, and so that record's environment.
    queryset: QuerySet[Any]

    actor: Actor
    record: Any = None

    def dispatch(self, request: HttpRequest, *args: Any, **path: Any) -> HttpResponseBase:
        if not request.user.is_authenticated:
            if self.is_poll:
                return HttpResponseClientRefresh()
            return redirect_to_login(request.get_full_path())
        # With no worker alive, a reader is the only one left to notice a deadline.
        expire_overdue()
        self._actors = actors_of(request.user)
        self.actor = self._actor_at(**path)
        if request.session.get(LAST_SCOPE) != scope_of(self.actor.environment):
            request.session[LAST_SCOPE] = scope_of(self.actor.environment)
        request.GET, request.POST = Unambiguous.of(request.GET), Unambiguous.of(request.POST)
        try:
            self.actor.require(self.role)
            _refuse_null_characters(request)
            response = super().dispatch(request)
        except Refusal as refusal:
            response = self._refused(refusal.message, refusal.http_status)
        except JobFailure as failure:  # A stored file is not what it should be.
            response = self._refused(str(failure), HTTPStatus.BAD_REQUEST)
        add_never_cache_headers(response)
        return response

    def get(self, request: HttpRequest) -> HttpResponseBase:
        return self.render()

    def context(self) -> dict[str, Any]:
        return {}

    def ids_asked(self, name: str, records: QuerySet[Any]) -> list[str]:
        """Those that the query gives under this name. Each must be one of the records'."""
        return [self.actor.get(records, each).id for each in self.request.GET.getlist(name)]

    @property
    def is_poll(self) -> bool:
        return self.request.headers.get("HX-Trigger") == "poll"

    def render(self, template: str = "", *, status: int = 200, **more: Any) -> HttpResponse:
        """The page, or with `template` something else in its frame."""
        frame = {
            "page": self,
            "record": self.record,
            "scope": self.actor.environment,
            "places": [actor.environment for actor in self._actors],
            "navigation": GROUPS,
            "for_admins": FOR_ADMINS,
            "section_title": TITLES[self.section],
            "is_analyst": self.actor.has(Role.ANALYST),
            "is_admin": self.actor.has(Role.ADMIN),
        }
        context = frame | ({} if template else self.context()) | more
        return render(self.request, template or self.template, context, status=status)

    def _actor_at(self, *, scope: str = "", id: str = "") -> Actor:
        """Whatever the user cannot enter is as good as absent."""
        if id:
            self.record = self.queryset.filter(id=id).first()
        for actor in self._actors:
            place = actor.environment
            if scope_of(place) == scope or (self.record and self.record.environment_id == place.id):
                return actor
        raise Http404

    def _refused(self, message: str, status: int) -> HttpResponse:
        title = "Your role does not allow this" if status == 403 else "That cannot be done"
        return self.render("message.html", status=status, title=title, text=message)


class RecordPage(Page):
    """One record. While its job runs, `kit/state.html` polls this page for progress."""

    waiting: ClassVar[str] = "Working on it."

    @property
    def title(self) -> str:
        return str(self.record.name)

    def get(self, request: HttpRequest) -> HttpResponseBase:
        if not self.is_poll:
            return self.render()
        if self.progress is None:
            return HttpResponseClientRefresh()
        return self.render("kit/progress.html")

    @property
    def progress(self) -> float | None:
        """None once there is nothing left to wait for."""
        return getattr(self.record, "progress", None)


class Action(Page):
    """A button on a record's page."""

    role = Role.ANALYST
    http_method_names = ["post"]

    def act(self) -> str:
        """Returns what to tell the user, if anything. The page of `record` comes next."""
        raise NotImplementedError

    def then(self) -> str:
        return record_url(self.record.id)

    def post(self, request: HttpRequest) -> HttpResponseBase:
        try:
            if news := self.act():
                messages.success(request, news)
        except Refusal as refusal:
            messages.error(request, refusal.message)
        return redirect(self.then())


class Download(Page):
    """A record's file, in the format that the query names."""

    query: ClassVar[type[Shape]] = DownloadQuery

    def file(self, **query: Any) -> IO[bytes]:
        raise NotImplementedError

    def ending(self, file_format: str) -> str:
        return file_format

    def get(self, request: HttpRequest) -> HttpResponseBase:
        try:
            query = validated(self.query, request.GET.dict())
        except ValidationError:
            raise Http404 from None
        name = "-".join([self.record.id, *(query[key] for key in query if key != "format")])
        return FileResponse(
            self.file(**query),
            as_attachment=True,
            filename=f"{name}.{self.ending(query['format'])}",
        )


def _refuse_null_characters(request: HttpRequest) -> None:
    """PostgreSQL cannot be asked about them."""
    for fields in (request.GET, request.POST):
        if any("\0" in value for _, values in fields.lists() for value in values):
            raise InvalidArgument("invalid_value", "The request holds a null character.")
