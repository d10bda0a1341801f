"""Rules about the tests themselves."""

import re

from tests.manual import ROOT

IMPORT_OF_TESTS = re.compile(
    r"^ *(?:from|import) tests[\w.]*(?:\.| import (?:\([^)]*?|.*?))\btest_\w+", re.MULTILINE
)


def test_nothing_imports_a_test_module():
    """What tests share belongs in a support module, so that any test file can change or go."""
    files = [path for folder in ("tests", "benchmarks") for path in (ROOT / folder).rglob("*.py")]
    assert [path for path in files if IMPORT_OF_TESTS.search(path.read_text("utf-8"))] == []
