"""Decides whether the member who evaluates an expression can see the private fields that it reads.

A harness takes what it cannot see as missing, and a proof does not. So a norm in which the two could differ
is refused.
"""

import ast
from typing import NamedTuple

from social_harness.norms._errors import NormError
from social_harness.norms._language._document import NormDocument
from social_harness.norms._language._expr import Expr, PrivateRead, parse


class Viewer(NamedTuple):
    """Who evaluates an expression: a step's `by` or an effect's `who`, at that step or end."""

    who: Expr
    place: str


def check_privacy(doc: NormDocument, made: Expr, viewer: Viewer | None) -> None:
    """Raises `NormError` unless `viewer`, or else every member, can see all that an expression reads."""
    for read in sorted(made.private_reads, key=str):
        if not viewer:
            raise _not_public(doc, read.step)
        step = doc.steps[read.step]
        to = step.to
        selves = ("me", viewer.who.alias or "me")
        if read.row in selves or (read.entry if to == "each" else to) in selves:
            continue
        readers = [] if to == "each" else [to]
        if read.of_sole_speaker and doc.version > 1 and step.by:
            readers.append(step.by)
        if not any(ast.dump(parse(each)) == ast.dump(parse(viewer.who.source)) for each in readers):
            raise _not_theirs(doc, read, viewer)
        if between := _changes_reader(doc, read.step, viewer):
            raise NormError(
                f"it reads private fields of `{read.step}`, but `{viewer.who.source}` may be another member "
                f"by now, since the step `{between}` can come in between",
                hint=f"let every way from `{between}` to `{viewer.place}` go through `{read.step}` again",
            )


def _changes_reader(doc: NormDocument, private: str, viewer: Viewer) -> str | None:
    """A step that decides who the viewer is, and that can close after the private step last began."""

    def after(step: str) -> set[str]:
        found: set[str] = set()
        waiting = [step]
        while waiting:
            new = {edge.go for edge in doc.steps[waiting.pop()].next} - found
            found |= new
            waiting += (new & doc.steps.keys()) - {private}
        return found

    deciding = viewer.who.names & doc.steps.keys() & {private, *after(private)}
    return next((step for step in sorted(deciding) if viewer.place in after(step)), None)


def _not_public(doc: NormDocument, step: str) -> NormError:
    to = doc.steps[step].to
    reader = "each reader" if to == "each" else f"`{to}`"
    hint = (
        f"`by`, `to`, `who` and `next` can read only {step}[m].act. Add a later step in which {reader} "
        'announces what follows from the fields, as in fields.winner = "exactly(...)", and read that instead'
    )
    return NormError(f"it reads private fields of `{step}`, which some members cannot see", hint=hint)


def _not_theirs(doc: NormDocument, read: PrivateRead, viewer: Viewer) -> NormError:
    step, who = read.step, viewer.who.source
    to = doc.steps[step].to
    own = f"a member reads what it said itself as {step}[me].FIELD (a definition needs `me` passed in)"
    if to == "each":
        hint = f"{own}, and its own entry of a map as {step}[speaker].FIELD[me]"
    else:
        hint = (
            f"{own}. Only `{to}` sees the others', and it must be named in just those words. "
            f'To let anybody else know, have `{to}` pass it on in a later step, with "exactly(...)"'
        )
    return NormError(f"it reads private fields of `{step}`, which `{who}` cannot see", hint=hint)
