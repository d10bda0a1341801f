"""The admin console in a real browser, on a data folder that has every kind of record."""

import pytest

from tests.browser.visitor import Visitor
from tests.erasure.world import PLANTED, files_holding
from tests.installation import eventually
from tests.packaging.old_folder import await_jobs, sql, unpack


@pytest.fixture
def superuser(chromium, installation):
    facts = unpack(installation)
    with (
        installation.api() as (_, api),
        chromium.new_context(base_url=str(api.http.base_url)) as context,
    ):
        await_jobs(installation)
        visitor = Visitor(context.new_page(), "ada")
        visitor.page.goto("/admin/")
        visitor.fill({"Username": "ada", "Password": facts["password"]})
        visitor.page.keyboard.press("Enter")
        yield visitor
        assert visitor.complaints == []


def test_a_superuser_verifies_reports_and_deletes_an_entity(superuser, installation):
    page = superuser.page
    superuser.sees("Latest in the audit log")
    superuser.look("admin-overview")
    superuser.press("Evaluations")
    superuser.press("Succeeded")
    superuser.look("admin-list")
    page.locator("#action-toggle").check()
    superuser.fill({"Action": "Verify"})
    superuser.press("Go")
    superuser.look("admin-confirm")
    superuser.press("Verify")
    count = len(sql(installation, "SELECT id FROM evaluations_evaluation WHERE report_json <> ''"))
    superuser.sees(f"Verify: started for {count} of {count}.")

    page.goto("/admin/entities/deletion/")
    superuser.press("Delete entities")
    superuser.fill(
        {"Environment": "shop / live", "Entity type": "customer", "Entity ids": "5.8E+17"}
    )
    superuser.press("Delete entities")
    superuser.sees("has lost digits")
    superuser.look("admin-refusal")
    superuser.fill({"Entity ids": PLANTED})
    superuser.press("Delete entities")
    superuser.sees("Delete entities: started.")
    superuser.look("admin-record")
    eventually(lambda: page.reload() and page.locator(".state-completed").count())
    assert files_holding(installation.folder / "files", PLANTED) == []
