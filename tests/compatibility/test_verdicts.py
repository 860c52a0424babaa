"""What the release said of each of its norms is what today's library says."""

import json
import os
import subprocess
import sys

import pytest

from social_harness.norms import Norm, check
from tests.compatibility.conftest import RELEASE, ROOT


@pytest.mark.slow
def test_every_released_norm_has_its_old_hash_and_verdicts(released, tmp_path):
    def git(*arguments):
        return subprocess.run(
            ["git", *arguments], cwd=ROOT, capture_output=True, check=True, text=True
        ).stdout

    files = []
    for path in git("ls-tree", "-r", "--name-only", RELEASE).splitlines():
        if path.endswith(".toml") and "\n[steps." in (text := git("show", f"{RELEASE}:{path}")):
            files.append(tmp_path / f"{len(files)}.toml")
            files[-1].write_text(text)
    command = [sys.executable, "-P", "-m", "social_harness", "norm", "check", "--json", *files]
    environment = os.environ | {"PYTHONPATH": str(released.root)}
    reports = json.loads(subprocess.run(command, env=environment, capture_output=True).stdout)["reports"]
    assert len(reports) == len(files) > 24
    for file, old in zip(files, reports, strict=True):
        new = check(Norm.load(file))
        assert (new.hash, new.claims, new.problems, new.assumptions) == (
            old["hash"],
            old["claims"],
            old["problems"],
            old["assumptions"],
        )
        assert new.bounds.messages == old["bounds"]["messages"]
