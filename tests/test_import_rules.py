"""Plants imports in a small project that has our own lint settings."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("importlinter")

ROOT = Path(__file__).parents[1]
FILES = [
    *("social_harness/__init__.py", "social_harness/_shared.py", "examples/a/b.py"),
    *("benchmarks/__init__.py", "benchmarks/script.py"),
    *(f"social_harness/{p}/{m}.py" for p in ("new", "_other") for m in ("__init__", "_internal", "_own")),
    *("social_harness/new/deep/__init__.py", "social_harness/new/deep/_internal.py"),
]


def lint(folder, planted):
    for name in FILES:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("\n".join(planted.get(name, [])))
    (folder / "tests").mkdir()
    for name in ("pyproject.toml", "tests/__init__.py", "tests/import_rules.py"):
        shutil.copy(ROOT / name, folder / name)
    program = "from importlinter.cli import lint_imports_command; lint_imports_command()"
    command = [sys.executable, "-c", program, "--contract", "faces"]
    environment = os.environ | {"COLUMNS": "200"}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def test_faces_shared_modules_and_a_packages_own_modules_may_be_imported(tmp_path):
    allowed = [
        "import social_harness.new",
        "from social_harness.new import _internal",
        "from social_harness._shared import x",
        "from social_harness._other._own import x",
    ]
    assert lint(tmp_path, {"social_harness/_other/__init__.py": allowed}).returncode == 0


def test_every_other_import_across_packages_is_named(tmp_path):
    forbidden = [
        "from social_harness.new._own import x",
        "from social_harness.new import _own",
        "import social_harness.new.deep",
        "from social_harness.new.deep._internal import x",
        "def later(): import social_harness.new._own",
    ]
    outsiders = ["social_harness/_other/_own", "social_harness/_shared", "benchmarks/script", "examples/a/b"]
    done = lint(tmp_path, {f"{name}.py": forbidden for name in outsiders})
    assert done.returncode == 1
    for name in outsiders:
        for line in range(1, len(forbidden) + 1):
            assert f"{name.replace('/', '.')}:{line} imports social_harness.new." in done.stdout
