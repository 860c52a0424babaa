"""A user can name every type that the public API mentions, and a typed program passes `mypy --strict`."""

import ast
import inspect
import runpy
import shutil
import subprocess
import sys
import textwrap
import typing
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.models.needs import need
from tests.public_api import PACKAGES, is_function, python_names

ROOT = Path(__file__).parents[1]
PROGRAM = ROOT / "tests/typed"
EXPORTED = {
    name: getattr(package, name) for package in map(import_module, PACKAGES) for name in package.__all__
}


def is_ours(value):
    return str(getattr(value, "__module__", "")).startswith("social_harness")


def hints(function):
    """The resolved annotations, with None for any that is missing."""
    function = inspect.unwrap(function)
    found = typing.get_type_hints(function)
    names = [name for name in inspect.signature(function).parameters if name not in ("self", "cls")]
    returns = [] if function.__name__ == "__init__" else ["return"]
    return {name: found.get(name) for name in (*names, *returns) if not name.startswith("_")}


def annotations():
    """The place and type of each public argument, result, property, field and attribute."""
    for path, value, kind in python_names():
        name = path.rpartition(".")[2]
        fields = typing.get_type_hints(kind) if kind else {}
        if name in fields:
            yield path, fields[name]
        elif name == "__init__" and value.__code__.co_filename.startswith("<"):
            continue  # generated from the fields
        elif isinstance(value, property | cached_property):
            yield path, hints(getattr(value, "fget", None) or value.func)["return"]
        elif is_function(value):
            yield from ((f"{path}({each})", hint) for each, hint in hints(value).items())
        elif inspect.isclass(value):
            for method in {"__iter__", "__aiter__", "__getitem__", "__enter__", "__aenter__"} & {
                *vars(value)
            }:
                yield f"{path}.{method}", hints(getattr(value, method))["return"]
        elif typing.get_origin(value):  # an alias
            yield path, value
        elif value is None:  # an attribute that only `__init__` sets
            yield path, None


def types_in(hint):
    """Every class in an annotation. A plain alias is only a spelling, and gives way to what it stands for."""
    if isinstance(hint, typing.TypeVar):
        parts = [*hint.__constraints__, hint.__bound__]
    elif isinstance(hint, typing.TypeVarTuple):
        parts = []
    elif isinstance(hint, list):
        parts = hint
    elif origin := typing.get_origin(hint):
        parts = [origin, *typing.get_args(hint)]
    else:
        yield hint
        return
    for part in parts:
        yield from types_in(part)


def test_every_type_in_a_public_signature_can_be_imported():
    hidden = {
        f"{path}: {each}"
        for path, hint in annotations()
        for each in types_in(hint)
        if is_ours(each) and not any(each is value for value in EXPORTED.values())
    }
    assert sorted(hidden) == []


def aliases_in(function):
    """The names in a function's annotations, as they are written, that stand for a union or the like."""
    tree = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    for annotation in filter(
        None, [tree.returns, *(getattr(arg, "annotation", None) for arg in ast.walk(tree.args))]
    ):
        names = {node.id for node in ast.walk(annotation) if isinstance(node, ast.Name)}
        yield from (name for name in names if typing.get_args(function.__globals__.get(name)))


def test_so_can_every_alias():
    functions = [inspect.unwrap(value) for _, value, _ in python_names() if inspect.isfunction(value)]
    written = [
        each
        for each in functions
        if each.__code__.co_filename.endswith(".py") and each.__name__ != "<lambda>"
    ]
    aliases = {name for function in written for name in aliases_in(function)}
    assert "Duration" in aliases
    assert sorted(aliases - EXPORTED.keys()) == []


def test_everything_public_is_annotated():
    assert [path for path, hint in annotations() if hint is None] == []


def test_the_typed_program_uses_every_public_name():
    """After adding a name, use it in `tests/typed` as the manual does."""
    used = set()
    for file in PROGRAM.glob("*.py"):
        nodes = list(ast.walk(ast.parse(file.read_text())))
        imports = [node for node in nodes if isinstance(node, ast.ImportFrom) and node.module in PACKAGES]
        imported = {each.name for node in imports for each in node.names}
        used |= imported & {node.id for node in nodes if isinstance(node, ast.Name)}
    assert sorted(EXPORTED.keys() - used) == []


@pytest.mark.slow
@pytest.mark.parametrize("name", ["shop", "club", "office"])
def test_the_typed_program_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(PROGRAM / f"{name}.py"), run_name="__main__")


@pytest.mark.slow
def test_the_typed_program_passes_mypy_strict(tmp_path):
    """As a user runs it: elsewhere, with none of our settings, and so only through `py.typed`."""
    need(find_spec("mypy"), "mypy")
    files = [shutil.copy(file, tmp_path) for file in PROGRAM.glob("*.py")]
    command = [sys.executable, "-m", "mypy", "--strict", "--config-file=", *files]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
