import subprocess
import sys

import pytest

from tests.operations.conftest import run  # noqa: F401
from tests.releases import frozen
from tests.stack import environment


class Release:
    """Runs an earlier release's own code, on this environment's libraries."""

    def __init__(self, source):
        self.source = source
        self.launcher = ["env", f"PYTHONPATH={source}", sys.executable, "-m", "daimon"]

    def cli(self, *args, env=None):
        command = [*self.launcher, *map(str, args)]
        options = {"cwd": self.source, "capture_output": True, "text": True, "timeout": 300}
        return subprocess.run(command, env=env or environment(), **options)

    def python(self, program, env=None):
        env = (env or environment()) | {"PYTHONPATH": str(self.source)}
        options = {"cwd": self.source, "capture_output": True, "text": True, "timeout": 300}
        done = subprocess.run([sys.executable, "-c", program], env=env, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    release = Release(frozen.unpack("source", tmp_path_factory.mktemp("released")))
    version = "from daimon.schemas.settings import RULES_VERSION; print(RULES_VERSION)"
    assert release.python(version) == "1\n"
    return release


@pytest.fixture(scope="session")
def second_release(tmp_path_factory):
    release = Release(frozen.unpack("source", tmp_path_factory.mktemp("released"), frozen.V2))
    version = "from daimon.schemas.versions import FORMAT_VERSION; print(FORMAT_VERSION)"
    assert release.python(version) == "2\n"
    return release
