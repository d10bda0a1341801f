from tests.site.conftest import tessera

__all__ = ["tessera"]
