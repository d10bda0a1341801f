from tests.erasure.conftest import bucket, folder

__all__ = ["bucket", "folder"]
