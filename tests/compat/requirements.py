"""What pyproject.toml asks users to install. It needs nothing but the standard library."""

import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
_PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
_LOWER_BOUND = re.compile(r"(?P<name>[\w.-]+)[^;]*?[>=~]=\s*(?P<version>[\d.]+)")

#: What Daimon must install beside: each distribution, and the module that it provides.
FRAMEWORKS = {
    "langchain": "langchain.agents",
    "litellm": "litellm",
    "openai-agents": "agents",
    "pydantic-ai": "pydantic_ai",
    "transformers": "transformers",
}
USER_EXTRAS = sorted(_PROJECT["optional-dependencies"].keys() - {"bench", "dev"})


def requirements(extras: list[str]) -> list[str]:
    optional = _PROJECT["optional-dependencies"]
    return [*_PROJECT["dependencies"], *(each for extra in extras for each in optional[extra])]


def lowest(requirement: str) -> str | None:
    """A constraint that pins `requirement` to its lower bound, or None if it has none."""
    bound = _LOWER_BOUND.match(requirement)
    return bound and f"{bound['name']}=={bound['version']}"
