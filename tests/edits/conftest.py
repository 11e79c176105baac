from tests.durability.conftest import no_fsync, path, scratch

__all__ = ["no_fsync", "path", "scratch"]
