from tests.erasure.conftest import folder
from tests.erasure.test_everywhere import bucket

__all__ = ["bucket", "folder"]
