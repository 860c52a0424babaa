"""Lists the public API. `python -m tests.public_api` rewrites the two lists that the tests hold it to.

One has the names, arguments and flags. The other has their types and default values.
"""

import dataclasses
import inspect
import re
from importlib import import_module
from pathlib import Path
from types import NoneType, UnionType
from typing import Union, Unpack, get_args, get_origin

import msgspec
import typer

from social_harness import Policy, _bench, cli

PINNED = Path(__file__).with_suffix(".txt")
PINNED_TYPES = PINNED.with_name("public_types.txt")
LAYERS = (
    "identity messaging firewall norms institutions runtime adapters models scheduling daily testing types"
)
PACKAGES = ["social_harness", *(f"social_harness.{layer}" for layer in LAYERS.split())]
# The library makes all other objects, so how it does so is no promise.
BUILT_BY_USERS = {
    *("CalDAV", "Calendar", "CalendarAgent", "CalendarFile", "Circling", "ClaimMemory", "Contacts", "Effect"),
    *("Event", "ExampleScreen", "Harness", "Home", "InputError", "Instigator", "Institution", "Limits"),
    *("McpHost", "Model", "ModelAgent", "ModelScreen", "Move", "Probing", "Quota", "Relay", "Remote", "Said"),
    *("Principal", "Screening", "Stalling", "Suspicion", "Turn", "VirtualClock"),
    "A2AGateway",
}
# Attributes that `__init__` sets, and that the manual describes.
ATTRIBUTES = {
    "Conversation": {"id"},
    "Harness": {"identity", "contacts"},
    "Home": {"path"},
    "Identity": {"card"},
    "InputError": {"cause", "place", "hint"},
    "Model": {"name", "usage"},
    "Norm": {"name", "about", "roles", "hash", "text"},
    "Principal": {"id", "name"},
}


def parameters(function):
    """Names, order and kinds, and `=` for those that have a default."""
    shown = [
        each.replace(annotation=each.empty, default=each.empty if each.default is each.empty else ...)
        for each in inspect.signature(function).parameters.values()
        if each.name not in ("self", "cls")
    ]
    return str(inspect.Signature(shown)).replace("=Ellipsis", "=")


def spelled(hint):
    """A type as the source writes it. Python's own `repr` of these forms changes from version to version."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return " | ".join(map(spelled, arguments))
    if origin is Unpack:
        return f"*{spelled(arguments[0])}"
    if origin and arguments:
        return f"{str(hint).partition('[')[0]}[{', '.join(map(spelled, arguments))}]"
    if isinstance(hint, list):
        return f"[{', '.join(map(spelled, hint))}]"
    if hint is UnionType:  # from 3.14 it is `Union` by another name
        return "UnionType"
    if inspect.isclass(hint) and not origin:
        return "None" if hint is NoneType else hint.__qualname__
    return "..." if hint is ... else repr(hint)


class Spelled(str):
    """Stands for a type in a signature, which prints an annotation by its `repr`."""

    __repr__ = str.__str__


def plain(text):
    """Without what may change freely: the private module that defines a type, and an object's address."""
    text = re.sub(r"\b(?:[a-z_]\w*\.)+(?=[A-Za-z_])", "", str(text))
    return re.sub(r"<class '(\w+)'>", r"\1", re.sub(r" at 0x\w+", "", text))


def plain_type(hint):
    return plain(hint if isinstance(hint, str) else spelled(hint))


def members(kind):
    built = kind.__name__ in BUILT_BY_USERS
    ours = [base for base in kind.__mro__ if base.__module__.startswith("social_harness")]
    names = {name for base in ours for name in (*vars(base), *inspect.get_annotations(base))}
    if documented := ATTRIBUTES.get(kind.__name__):
        names |= documented & {*kind.__init__.__code__.co_names}
    return sorted(
        name for name in names if not name.startswith("_") or name in ("__call__", built and "__init__")
    )


def python_names():
    """Each public name's path and value, and the class of which it is a member."""
    in_layers = {name for layer in PACKAGES[1:] for name in import_module(layer).__all__}
    for package in map(import_module, PACKAGES):
        for name in package.__all__:
            value, path = getattr(package, name), f"{package.__name__}.{name}"
            yield path, value, None
            if inspect.isclass(value) and (package.__name__ != "social_harness" or name not in in_layers):
                yield from ((f"{path}.{each}", getattr(value, each, None), value) for each in members(value))


def is_function(value):
    return inspect.isfunction(value) or inspect.ismethod(value)


def subcommands(command, path):
    yield path, command
    for name, each in getattr(command, "commands", {}).items():
        yield from subcommands(each, f"{path} {name}")


def commands():
    apps = {name: cli._command(name) for name in cli._COMMANDS if name != "bench"}
    apps |= {f"bench {name}": _bench.command(name) for name in _bench.BENCHMARKS}
    for name, app in apps.items():
        yield from subcommands(typer.main.get_command(app), f"social-harness {name}")


def listing():
    names = [path + (parameters(value) if is_function(value) else "") for path, value, _ in python_names()]
    for path, command in commands():
        flags = [flag for each in command.params for flag in (*each.opts, *each.secondary_opts)]
        names.append(" ".join([path, *flags]))
    return names


def function_types(path, function):
    signature = inspect.signature(function)
    for each in signature.parameters.values():
        if each.name not in ("self", "cls"):
            if each.annotation is not each.empty:
                each = each.replace(annotation=Spelled(spelled(each.annotation)))
            yield f"{path}({plain(each)})"
    result = signature.return_annotation
    yield f"{path} -> {'await ' * inspect.iscoroutinefunction(function)}{plain_type(result)}"


def field_type(path, value, kind):
    name = path.rpartition(".")[2]
    annotations = {key: each for base in kind.__mro__ for key, each in inspect.get_annotations(base).items()}
    if getter := getattr(value, "fget", None) or getattr(value, "func", None):
        yield f"{path}: {plain_type(inspect.signature(getter).return_annotation)}"
    elif name in annotations:
        default = f" = {plain(repr(value))}" if dataclasses.is_dataclass(kind) and name in vars(kind) else ""
        yield f"{path}: {plain_type(annotations[name])}{default}"


def settings(path, value):
    if isinstance(value, msgspec.Struct):
        for name in value.__struct_fields__:
            yield from settings(f"{path}.{name}", getattr(value, name))
    else:
        yield f"{path} = {value!r}"


def types_listing():
    """One line for each argument, result, field, setting and flag, so that an addition changes no line."""
    lines = []
    for path, value, kind in python_names():
        if is_function(value):
            lines += function_types(path, value)
        elif kind:
            lines += field_type(path, value, kind)
    lines += settings("Policy()", Policy())
    for path, command in commands():
        lines += (f"{path} {each.opts[0]} = {plain(repr(each.default))}" for each in command.params)
    return lines


if __name__ == "__main__":
    PINNED.write_text("\n".join(listing()) + "\n")
    PINNED_TYPES.write_text("\n".join(types_listing()) + "\n")
