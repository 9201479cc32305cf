"""The package as users get it. Its dependencies are borrowed from this environment."""

import shutil
import subprocess
import sys
import sysconfig
import zipfile

import pytest

from tests.paths import ROOT
from tests.stack import environment


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, env=environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def checkout(tmp_path):
    """A repository of the working tree as it is, committed or not."""
    copy = tmp_path / "checkout"
    for name in ("daimon", "schemas", "processors", "state", "streams"):
        junk = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / name, copy / name, symlinks=True, ignore=junk)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.com")
    for step in (("init", "-q"), ("add", "."), ("commit", "-qm", "test", "--no-gpg-sign")):
        run(*git, *step, cwd=copy)
    return copy


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_the_demo_runs_when_installed_outside_the_checkout(checkout, tmp_path, way):
    source = f"git+file://{checkout}"
    if way == "wheel":
        run(sys.executable, "-m", "build", "--no-isolation", cwd=checkout)
        (source,) = (checkout / "dist").glob("*.whl")
        tops = {name.split("/")[0] for name in zipfile.ZipFile(source).namelist()}
        assert {top for top in tops if not top.endswith(".dist-info")} == {"daimon"}
    site = tmp_path / "site"
    options = ("--no-deps", "--no-build-isolation", "--target", site)
    run(sys.executable, "-m", "pip", "install", *options, source, cwd=tmp_path)
    shutil.rmtree(checkout)

    # Without `site`, so that the editable install cannot stand in for a missing file.
    paths = [str(site), sysconfig.get_path("purelib")]
    program = f"import sys; sys.path[:0] = {paths}; from daimon.cli import main; main(['demo'])"
    assert "Testament of" in run(sys.executable, "-S", "-c", program, cwd=tmp_path)
