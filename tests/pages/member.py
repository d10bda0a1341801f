"""A signed-in member without a browser: forms are sent with the values that their pages hold."""

import html
import re

from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client

from tessera_core.pages.routes import scope_of
from tessera_core.projects.models import Role
from tessera_core.projects.services import create_user, ensure_project
from tests.conftest import run_jobs
from tests.pages.form_values import form_values
from tests.shop import csv

PASSWORD = "correct horse battery"


def account(name, role="viewer", project="shop", superuser=False):
    return create_user(
        name,
        password=PASSWORD,
        project=ensure_project(project, by="tests"),
        role=Role(role),
        superuser=superuser,
        by="tests",
    )


def file(frame, name="file.csv"):
    return SimpleUploadedFile(name, frame if isinstance(frame, bytes) else csv(frame))


def words(response):
    """What a reader sees."""
    content = response.text.partition("<main")[2].partition(">")[2]
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", content)).split())


class Member:
    def __init__(self, name, role="admin", project="shop", superuser=False):
        self.user = account(name, role, project, superuser)
        self.client = Client()
        self.client.force_login(self.user, backend="django.contrib.auth.backends.ModelBackend")
        environments = ensure_project(project, by="tests").environments
        self.home = f"/{scope_of(environments.get(name='live'))}"
        self.address = self.home

    def open(self, path=None):
        """A path with no leading slash is in the member's live environment."""
        path = path or self.address
        path = path if path.startswith("/") else f"{self.home}/{path}"
        return self._arrive(path, self.client.get(path, follow=True))

    def send(self, path=None, **changes):
        """The page's form. `__` in a name is a dot."""
        values = self.form(path) | {name.replace("__", "."): v for name, v in changes.items()}
        return self.post(self.address, values)

    def form(self, path=None):
        return form_values(self.open(path).text)

    def post(self, path, values=None):
        return self._arrive(path, self.client.post(path, values, follow=True))

    def wait(self):
        run_jobs()
        return words(self.open())

    @property
    def record_id(self):
        return self.address.partition("?")[0].rpartition("/")[2]

    def _arrive(self, path, response):
        assert response.status_code == 200, words(response)
        self.address = response.redirect_chain[-1][0] if response.redirect_chain else path
        return response
