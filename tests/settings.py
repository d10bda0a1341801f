"""The product's settings, on a throwaway data folder. TEST_DATABASE_URL picks the database."""

import os
from tempfile import TemporaryDirectory


def _keep_to_one_core():
    """Where each core has a worker, handing work to a thread on another core only costs time."""
    workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 0))
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    if workers == len(cores) > 1:
        number = int(os.environ["PYTEST_XDIST_WORKER"].removeprefix("gw"))
        os.sched_setaffinity(0, [cores[number % workers]])


_keep_to_one_core()  # Before the libraries load, since they size their pools by it.

_folder = TemporaryDirectory(prefix="tessera-tests-")
for _name in [name for name in os.environ if name.startswith(("TESSERA_", "CELERY_"))]:
    del os.environ[_name]
os.environ["TESSERA_DATA_DIR"] = _folder.name
os.environ["TESSERA_WEB_PROCESSES"] = "1"  # For the servers that tests start.
os.environ["TESSERA_RETRY_SECONDS"] = "0"  # Or a test of a missing server would wait for it.
os.environ["DATABASE_URL"] = os.environ.get("TEST_DATABASE_URL", "")

from tessera_site.settings import *  # noqa: E402, F403

# Taken away again, or a program that a test starts would write to the database that it names.
if not os.environ.pop("DATABASE_URL"):
    # A file, as in use: threads cannot share SQLite's in-memory database under load.
    DATABASES["default"]["TEST"] = {"NAME": f"{_folder.name}/test.sqlite3"}  # noqa: F405
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
TESSERA_EMAIL_FROM = "tessera@example.com"  # pytest-django keeps the mail in memory.
# Counting requests makes a query now and then, which would upset the tests that count queries.
TESSERA_READS_PER_MINUTE = TESSERA_WRITES_PER_MINUTE = TESSERA_SIGN_INS_PER_MINUTE = 0
TESSERA_WRONG_KEYS_PER_MINUTE = 0
