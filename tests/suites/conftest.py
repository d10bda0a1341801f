import pytest
from django.contrib.auth.models import User

from tessera_core.projects.models import Environment, Membership
from tests.site.conftest import tessera

__all__ = ["tessera"]


@pytest.fixture
def scope(api):
    return Environment.objects.get(project__name="shop", name="live")


@pytest.fixture
def member(client, scope):
    membership = Membership.objects.create(
        user=User.objects.create_user("ana"), project=scope.project, role="analyst"
    )
    client.force_login(membership.user, "django.contrib.auth.backends.ModelBackend")
    return membership
