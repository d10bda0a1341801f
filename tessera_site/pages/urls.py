from django.contrib.auth.views import LoginView, LogoutView
from django.urls import path

from comparators import pages as comparators
from evaluations.backtests import pages as backtests
from evaluations.pages import evaluations, models, protocols, reports
from protocols.pages import views as declaring
from tessera_core.datasets.pages import builds, labels, sources
from tessera_core.notifications import pages as notifications
from tessera_core.pages import archiving
from tessera_core.purges import pages as purges
from tessera_core.web.sign_in import ChangePassword, sign_in_by_link
from tessera_flows.bakeoffs.pages import views as bakeoffs
from tessera_flows.deliveries import pages as deliveries
from tessera_flows.monitors import pages as monitors
from tessera_flows.suites.pages import comparisons, runs
from tessera_site.pages import access, deletions, home

_MODULES = (
    *(home, bakeoffs, evaluations, reports, declaring, protocols, models, deliveries),
    *(backtests, comparators, sources, labels, builds, runs, comparisons, deletions, access),
    *(monitors, archiving, purges, notifications),
)

urlpatterns = [
    *(page for module in _MODULES for page in module.pages),
    path("sign-in", LoginView.as_view(template_name="sign_in.html"), name="sign-in"),
    path("sign-in/<int:user_id>/<slug:token>", sign_in_by_link, name="sign-in-link"),
    path("sign-out", LogoutView.as_view(), name="sign-out"),
    path("password", ChangePassword.as_view(), name="password"),
]
