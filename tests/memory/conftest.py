import pytest

from daimon.schemas.memory import Embedder, MemorySettings
from daimon.state.embeddings.embedder import open_embedder
from tests.model import default_model


@pytest.fixture(scope="session")
def model(request: pytest.FixtureRequest) -> Embedder:
    """The real default model. Its vectors are kept between runs in pytest's cache."""
    default_model()
    cache = getattr(request.config, "cache", None)
    return open_embedder(MemorySettings().model, cache.mkdir("vectors") if cache else None)
