"""Errors for the mistakes that authors make most often in an expression, each with the way to mend it."""

import ast
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from social_harness._errors import suggest
from social_harness.norms._errors import UPGRADE, NormError
from social_harness.norms._language._types import OPAQUE, Kind, Type

MAP_HINT = "go through a map by its keys, as in sum(share[m] for m in members)"
LIST_HINT = "go through a list with a loop, as in sum(line.price for line in lines)"

_WORDS = re.compile(r"[\w ]{1,60}")
_USAGES = {
    "int": "int(lo, hi)",
    "decimal": "decimal(lo, hi)",
    "bool": "bool",
    "text": "text(n)",
    "one_of": "one_of(S)",
    "maybe": "maybe(S)",
    "some_of": "some_of(S)",
    "list_of": "list_of(DOMAIN, n)",
    "exactly": "exactly(x)",
    "attachment": "attachment(megabytes)",
}
_MEANT = {  # what other languages call our domains
    **dict.fromkeys(["integer", "range"], "int"),
    **dict.fromkeys(["float", "number", "money", "amount"], "decimal"),
    **dict.fromkeys(["str", "string"], "text"),
    **dict.fromkeys(["enum", "literal", "choice"], "one_of"),
    **dict.fromkeys(["list", "array"], "list_of"),
    **dict.fromkeys(["file", "bytes"], "attachment"),
    "boolean": "bool",
    "optional": "maybe",
    "set": "some_of",
}
_ABSENT = {
    "argmin": "write argmax(-score for x in S)",
    "abs": "write max(x, -x)",
    "range": "a loop goes through a set or a list, such as a role",
}


def wrong_kind(node: ast.expr, found: Type, kinds: Collection[Kind]) -> NormError:
    """An expression is of another type than its place needs."""
    source = f"{ast.unparse(node):.60}"
    named = [kind for kind in kinds if kind != "list"]
    hint = None
    if found.kind in OPAQUE:
        hint = "rules cannot read free text, JSON or files; use one_of(...) for a choice"
    elif named == ["bool"]:
        hint = "compare it with something, as in len(x) > 0 or x != None"
    elif (found.kind, named) == ("set", ["member"]):
        hint = f"take one at a time, as in all(... for m in {source})"
    elif found.kind == "record":
        hint = f"read one of its fields, as in {source}.{found.names[0]}"
    elif found.kind in ("map", "list"):
        hint = MAP_HINT if found.kind == "map" else LIST_HINT
    wanted = " or ".join(named) if len(named) < 4 else "a single value"
    return NormError(f"`{source}` is {found}, but {wanted} is needed", hint=hint)


def no_function(name: str, known: Collection[str], later: Collection[str]) -> NormError:
    hint = UPGRADE if name in later else _ABSENT.get(name) or suggest(name, known)
    return NormError(f"there is no function `{name}`", hint=hint)


def no_field(node: ast.Attribute, found: Type) -> NormError:
    """What stands before a dot has no such field."""
    if found.kind == "record":
        return NormError(f"`{found}` has no field `{node.attr}`", hint=suggest(node.attr, found.fields))
    hint = LIST_HINT if found.kind == "list" else f"write step[member].{node.attr}"
    if found.kind == "attachment":
        hint = "rules cannot read a file, or its size or type; its domain bounds the size"
    cause = f"`{ast.unparse(node.value):.60}` is {found}, and `.{node.attr}` must follow a step or a record"
    return NormError(cause, hint=hint)


def not_a_domain(
    node: ast.expr, domains: Collection[str], records: Collection[str], sets: Collection[str]
) -> NormError:
    """A type, a value or a slip stands where a domain belongs. `sets` are what a domain could choose from."""
    source = f"{ast.unparse(node):.60}"
    head = (
        node.func if isinstance(node, ast.Call) else node.value if isinstance(node, ast.Subscript) else node
    )
    word = ast.unparse(head)
    meant = _MEANT.get(word.lower(), word.lower())
    usages = [usage for name, usage in _USAGES.items() if name in domains]
    hint = f"write {', '.join(usages[:-1])} or {usages[-1]}"
    if source in sets or isinstance(node, ast.List | ast.Set | ast.SetComp):
        hint = f"write one_of({source}) for one, or some_of({source}) for several"
    elif isinstance(node, ast.Dict) or word.lower() in ("record", "dict", "object"):
        hint = 'declare a record under [types], as in Line = { quantity = "int(1, 9)" }, and name it here'
        hint += "" if "list_of" in domains else f"; {UPGRADE}"
    elif word in records:
        hint = f"write just {word}"
    elif word.lower().replace(" ", "") in ("date", "datetime", "date-time", "time", "name"):
        hint = (
            'declare a type such as Slot = "date-time" or Item = "name" under [types], and write one_of(Slot)'
        )
    elif word.lower() == "member":
        hint = "write one_of(ROLE), or one_of(everyone)"
    elif meant in _USAGES:
        hint = f"write {_USAGES[meant]}" + ("" if meant in domains else f"; {UPGRADE}")
    elif (guess := suggest(word, [*domains, *records])).startswith("did you mean"):
        hint = guess
    return NormError(f"`{source}` is not a domain", hint=hint)


@contextmanager
def hinting_at_quotes(source: str) -> Iterator[None]:
    """Suggest quotes if the block fails on plain words, which were probably meant as they stand."""
    try:
        yield
    except NormError as error:
        unknown = (f"unknown name `{word}`" for word in re.findall(r"\w+", source))  # not one in a definition
        if _WORDS.fullmatch(source) and error.cause.startswith((*unknown, repr(source))):
            guess = f"{error.hint} " if (error.hint or "").startswith("did you mean") else ""
            quoted = f"""Text needs quotes of its own: "'{source}'\""""
            error.hint = error.hint if source.title() in ("True", "False", "None") else guess + quoted
        raise


@contextmanager
def hinting_at_require(fields: Collection[str]) -> Iterator[None]:
    """Suggest `require` if the block fails on a domain that names one of its own act's `fields`."""
    try:
        yield
    except NormError as error:
        if error.cause in (f"unknown name `{field}`" for field in fields):
            error.hint = (
                "a domain cannot read another field of its act; put that condition in the act's `require`"
            )
        raise
