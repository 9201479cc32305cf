"""Run this before the tests: a recall does not wait for a download, and theirs need the model."""

from pathlib import Path

from daimon.schemas.memory import MemorySettings
from daimon.state.embeddings.download import fetch, local_copy


def default_model() -> Path:
    name = MemorySettings().model
    return local_copy(name) or fetch(name)


if __name__ == "__main__":
    default_model()
