from tests.recovery.conftest import ada, bo, cy, town

__all__ = ["ada", "bo", "cy", "town"]
