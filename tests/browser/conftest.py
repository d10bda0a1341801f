import pytest

from tests.browser.visitor import PASSWORD, Site, Visitor
from tests.installation import Installation
from tests.manual import unpack_demo_files
from tests.scaled_out.conftest import pytest_runtest_makereport
from tests.services import program

__all__ = ["pytest_runtest_makereport"]

_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def chromium():
    executable = program("chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=_OFFLINE)


@pytest.fixture(scope="module")
def site(chromium, tmp_path_factory):
    installation = Installation(tmp_path_factory.mktemp("site"))
    with installation.api() as (process, api):
        yield Site(installation, process, str(api.http.base_url).rstrip("/"))


@pytest.fixture(scope="module")
def cdnow(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cdnow")
    unpack_demo_files(folder)
    return folder


@pytest.fixture
def visitor(chromium, site, request):
    """At the sign-in page, with an account that is the admin of a project of its own."""
    name = f"ana{request.node.location[1]}"
    created = site.installation.run(
        *("users", "create", name, "--project", f"Record shop {name[3:]}", "--role", "admin"),
        TESSERA_PASSWORD=PASSWORD,
    )
    assert created.returncode == 0, created.stderr
    with chromium.new_context(base_url=site.url) as context:
        visitor = Visitor(context.new_page(), name)
        visitor.page.goto("/")
        yield visitor
        assert visitor.complaints == []
