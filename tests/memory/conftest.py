from pathlib import Path

import pytest

from daimon.schemas.memory import Embedder, MemorySettings
from daimon.state.embeddings.embedder import open_embedder


@pytest.fixture(scope="session")
def model(request: pytest.FixtureRequest, model_files: Path) -> Embedder:
    """The real default model. Its vectors are kept between runs in pytest's cache."""
    cache = getattr(request.config, "cache", None)
    return open_embedder(MemorySettings().model, cache.mkdir("vectors") if cache else None)
