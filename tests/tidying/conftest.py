from tests.durability.conftest import root
from tests.erasure.conftest import bucket

__all__ = ["bucket", "root"]
