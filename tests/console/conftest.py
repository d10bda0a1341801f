import pytest
from django.contrib.auth.models import User


@pytest.fixture
def console(db, client):
    """A browser in which a superuser who is not staff, nor anyone's member, has signed in."""
    root = User.objects.create_user("root", is_superuser=True)
    client.force_login(root, backend="django.contrib.auth.backends.ModelBackend")
    client.defaults["SERVER_NAME"] = "localhost"
    return client
