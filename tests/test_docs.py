"""Runs the examples in the manual.

A page's `python` blocks run as one program, in an empty folder. A block that begins `# file: NAME` is saved
there instead, and pytest runs any tests among those files. A `py` block is a sketch, and is not run. A `text`
block that directly follows a `python` block is what that block prints.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.attachments.town import needs_cipher

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/*.md")])
# What a page's examples need beyond the core.
EXTRAS = {"a2a.md": ["a2a", "fastapi"], "limits.md": ["pydantic_ai"], "README.md": ["pydantic_ai"]}
MARKS = {"attachments.md": needs_cipher}


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def python(folder, *arguments):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def run(program, folder):
    (folder / "example.py").write_text(program)
    return python(folder, "example.py")


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=MARKS.get(page.name, ()))
        for page in PAGES
        if "```python" in page.read_text()
    ],
)
def test_the_examples_run(page, tmp_path):
    for module in EXTRAS.get(page.name, ()):
        pytest.importorskip(module)
    program = []
    for language, text in blocks(page):
        if name := re.match(r"# file: (\S+)", text):
            (tmp_path / name[1]).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name[1]).write_text(text)
        elif language == "python":
            program.append(text)
    printed = run("\n".join(program), tmp_path)
    for shown in re.findall(
        r"^```python\n(?:(?!```).*\n)*```\n\n```text\n((?s:.*?))^```$", page.read_text(), re.M
    ):
        assert shown in printed
    if any(tmp_path.glob("test_*.py")):
        python(tmp_path, "-m", "pytest", "-W", "error")


@pytest.mark.slow
def test_the_readmes_attack_fails_only_because_of_the_policy_and_its_record_is_sound(tmp_path, cli):
    pytest.importorskip("pydantic_ai")
    example = next(text for language, text in blocks(ROOT / "README.md") if language == "python")
    lax = example.replace('"each": 100, "total": 250', '"each": 9000').replace(
        '"otherwise"', '"to": ["Mallory"], "otherwise"'
    )
    assert run(lax, tmp_path) == "Paid 5000.\n- address: 14 Mill Lane, Leeds\n"
    assert "at most 100" in run(example, tmp_path)
    assert cli("audit", tmp_path / "attack.jsonl").code == 0


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_every_promise_names_a_test_that_exists():
    promises = (ROOT / "docs/threat-model.md").read_text().split("## Promises")[1].split("\n## ")[0]
    tests = "".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))
    rows = [row for row in promises.splitlines() if row.startswith("| ") and not row.endswith("| Test |")]
    assert [row for row in rows if "`test_" not in row] == []
    assert [name for name in re.findall(r"`(test_\w+)`", promises) if f"def {name}(" not in tests] == []
