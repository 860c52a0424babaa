import io
import os
import shutil
import subprocess
import zipfile
from pathlib import Path

import anyio
import pytest

from tests.compatibility import parts
from tests.compatibility.versions import Released, Today

RELEASE = "38a79136a1d8295f2e37b4f66ac10ca004c9e4b9"
ROOT = Path(__file__).parents[2]


def lacking(what):
    """Skip for want of something, except in CI, where a skip would hide a gap."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    if not shutil.which("git"):
        lacking("git, to take the released version from the history")
    paths = ["social_harness", "norms", "tests/public_api.txt"]
    archive = subprocess.run(
        ["git", "archive", "--format=zip", RELEASE, *paths], cwd=ROOT, capture_output=True
    )
    if archive.returncode:
        complaint = archive.stderr.decode(errors="replace").strip()
        lacking(f"commit {RELEASE:.7}, which a source archive or a shallow clone lacks ({complaint})")
    root = tmp_path_factory.mktemp("released")
    zipfile.ZipFile(io.BytesIO(archive.stdout)).extractall(root)
    return Released(root)


@pytest.fixture(scope="session")
def today():
    return Today()


@pytest.fixture(scope="session")
def keys(released, today, tmp_path_factory):
    """Each version makes its own members' keys and cards."""
    folder = tmp_path_factory.mktemp("keys")

    async def make():
        for version in (released, today):
            await version.run(parts.make_keys, folder=folder, names=version.names)

    anyio.run(make)
    return folder


@pytest.fixture
def folder(keys, tmp_path):
    return shutil.copytree(keys, tmp_path / "members")
