"""Schemathesis against a real server that holds a record of every kind. FUZZ_SEED varies it."""

import os
import subprocess
import sys
from pathlib import Path

from tests.client import invalid, refusal
from tests.erasure.world import delete, plant
from tests.suites.support import BETTER, compared, register, request, suite

EXAMPLES = os.environ.get("FUZZ_EXAMPLES", "15")
SEED = os.environ.get("FUZZ_SEED", "1")
# A request can fit the schema and still be refused, for an id that names nothing, say.
NOT_PROMISED = "positive_data_acceptance"
# Its own list of refusals lacks 413, which a body past the size limit gets.
CONFIG = "checks.negative_data_rejection.expected-statuses = [400, 401, 403, 404, 405, 413, 415]"
# It sends more than a key may, and a request that meets a rate limit tests nothing.
UNLIMITED = {"TESSERA_READS_PER_MINUTE": "0", "TESSERA_WRITES_PER_MINUTE": "0"}
# It makes up webhooks' addresses, which the server must not try.
_PATH = [str(Path(__file__).with_name("offline")), *filter(None, [os.environ.get("PYTHONPATH")])]
OFFLINE = {"PYTHONPATH": os.pathsep.join(_PATH)}


def test_no_500_and_no_departure_from_the_schema(installation, tmp_path):
    (tmp_path / "schemathesis.toml").write_text(CONFIG)
    log = tmp_path / "server.log"
    with (
        log.open("w") as stderr,
        installation.api(stderr=stderr, **UNLIMITED, **OFFLINE) as (_, api),
    ):
        # Online, this would be a refusal of the loopback address, and with no look-up either.
        answer = api.post("webhooks", {"address": "http://[::1]"})
        assert refusal(answer) == invalid("host_not_found")
        plant(api)
        runs = register(api, suite(40)), register(api, suite(40, wrong=4))
        compared(api, request(*runs, BETTER))
        delete(api)
        command = [
            *(Path(sys.executable).with_name("schemathesis"), "run"),
            str(api.http.base_url.join("/v1/openapi.json")),
            *("--header", f"Authorization: Bearer {api.key}"),
            *("--checks", "all", "--exclude-checks", NOT_PROMISED),
            *("--seed", SEED, "--max-examples", EXAMPLES, "--max-redirects", "0"),
            *("--suppress-health-check", "all", "--warnings", "off", "--no-shrink"),
        ]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=900)
    print(result.stdout, result.stderr, log.read_text())
    assert result.returncode == 0
    assert "ERROR" not in log.read_text()  # Nor may a job that it started have hit a bug.
