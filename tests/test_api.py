import inspect
import re
import subprocess
import sys
import tomllib
from datetime import UTC, datetime, timedelta
from functools import cached_property
from importlib import import_module
from pathlib import Path

from social_harness import Identity, Policy, VirtualClock
from tests.public_api import PACKAGES, PINNED, PINNED_TYPES, is_function, listing, python_names, types_listing

ROOT = Path(__file__).parents[1]


def test_the_public_names_arguments_and_flags_are_those_that_are_pinned():
    """After adding one, run `python -m tests.public_api`. A released one is never removed or changed."""
    assert listing() == PINNED.read_text().splitlines()


def test_the_types_and_default_values_are_those_that_are_pinned():
    assert types_listing() == PINNED_TYPES.read_text().splitlines()


def test_the_reference_has_every_public_name():
    named = set(re.findall(r"`(\w+)", (ROOT / "docs/api.md").read_text()))
    assert {name for package in PACKAGES for name in import_module(package).__all__} - named == set()


def lacks_docstring(value):
    if inspect.isclass(value):  # a dataclass or named tuple that has none is given its signature as one
        return not value.__doc__ or value.__doc__.startswith(f"{value.__name__}(")
    return (is_function(value) or isinstance(value, property | cached_property)) and not inspect.getdoc(value)


def test_every_public_class_function_method_and_property_has_a_docstring():
    """A class's own docstring explains its `__init__`. `Turn.spend` is a field, and no method."""
    names = [path for path, value, _ in python_names() if lacks_docstring(value)]
    assert [name for name in names if not name.endswith((".__init__", ".Turn.spend"))] == []


def test_using_the_library_loads_no_solver_framework_or_driver():
    program = "import sys; from social_harness import *; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True).split()
    heavy = {"z3", "psycopg", "websockets", "httpx", "icalendar", "opentelemetry", "mcp", "pydantic", "typer"}
    assert "social_harness.runtime" in loaded
    assert heavy.intersection(loaded) == set()


def test_durations_and_times_are_taken_in_every_documented_form():
    policy = Policy.of(budgets={"cooldown": timedelta(hours=1)})
    assert policy == Policy.of(budgets={"cooldown": 3600})

    async def issued():
        return Identity.generate("Ada").card.issued

    assert VirtualClock("1 March 2030").run(issued) == VirtualClock(datetime(2030, 3, 1, tzinfo=UTC)).run(
        issued
    )


def test_the_version_is_the_projects(cli):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert cli("--version").out == f"{project['version']}\n"
