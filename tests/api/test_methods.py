import pytest

from tessera_site.api import router
from tests.client import refusal


@pytest.mark.parametrize("method", ["OPTIONS", "PUT", "PATCH", "DELETE", "TRACE"])
def test_a_method_that_a_route_lacks_is_refused(api, method):
    for collection in {each for each, _, _ in router.registry} - {"records"}:  # It has no list.
        for path in (collection, f"{collection}/x?page_size=1"):
            answer = api.request(method, path)
            assert refusal(answer) == (405, "invalid_argument", "method_not_allowed")
            assert "GET" in answer.headers["Allow"]
