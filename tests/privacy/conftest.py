from tests.operations.conftest import run  # noqa: F401
