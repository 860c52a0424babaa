"""The commands of `social-harness agent` that put questions to others, and answer theirs."""

import hashlib
from collections.abc import Iterator
from datetime import datetime, tzinfo
from typing import Annotated, Any

import anyio
import typer

from social_harness._errors import InputError, Invalid, Refused
from social_harness._json import decode
from social_harness._shell import AsJson, err, out, print_json
from social_harness._text import printable, quote
from social_harness._times import seconds, stamp
from social_harness.cli._id import HomeOption
from social_harness.cli._records import Wait, describe, open_and_wait
from social_harness.daily import Home
from social_harness.daily._internal import OpenRequest, TurnFolder, WaitingTurn, is_running, waiting_turns

WITHIN_S_MAX = 7 * 86_400  # as the norm `gather` has it
VERDICT_S = 5  # after which an answer most likely waits for an approval

_SENT = {
    "sent": "Your answer is sent.",
    "passed": "You passed.",
    "pending": "Your answer is not sent yet. It waits for the relay, or for you in `approvals list`.",
    "stored": "Your agent is not running. It sends your answer when it starts, if that is in time.",
}


def ask(
    names: Annotated[list[str], typer.Argument(help="Contacts, or e-mail addresses of guests.")],
    question: Annotated[str, typer.Argument(help="In quotation marks.")],
    choice: Annotated[
        list[str] | None, typer.Option(help="One of the only answers allowed. Repeatable.")
    ] = None,
    within: Annotated[str, typer.Option(help="How long each person has to answer, at most 7d.")] = "2d",
    wait: Wait = True,
    home: HomeOption = None,
    as_json: AsJson = False,
) -> None:
    """Put a question to others, and print their answers. Only you see those."""
    folder = Home(home)
    if not question.strip() or folder.contacts().get(question):
        raise InputError("the question is missing", hint='it comes last: agent ask Ben "Which venue?"')
    if not 1 <= seconds(within) <= WITHIN_S_MAX:
        raise InputError(f"{within!r:.40} is not between 1s and 7d", place="--within")
    params = {"question": question, "reply": _reply_schema(choice), "within": int(seconds(within))}
    request = OpenRequest("gather", {"members": _each_once(names)}, params)
    if not (record := open_and_wait(folder, request, wait, as_json)):
        return
    answers = {said.member: said.fields["value"] for said in record.acts if said.act == "reply"}
    silent = [said.member for said in record.acts if said.member not in answers]
    if not record.end:
        err.out(describe(record, folder.zone()))
    if as_json:
        print_json(
            {"conversation": record.conversation, "end": record.end, "answers": answers, "silent": silent}
        )
    else:
        for name, value in answers.items():  # quoted, so that no answer can pose as another's
            _print(f"{name}: {quote(value)}")
        if silent:
            _print(f"No answer from {', '.join(silent)}.")
    raise typer.Exit(0 if answers else 1)


def questions(home: HomeOption = None, as_json: AsJson = False) -> None:
    """List the questions and other turns that wait for your answer, the most urgent first."""
    folder = Home(home)
    zone, waiting = folder.zone(), waiting_turns(folder).waiting().values()
    if as_json:
        print_json({"questions": [_as_json(turn) for turn in waiting]})
        return
    for turn in waiting:
        _print(*_lines(turn, zone))
    if not waiting:
        out.out("Nothing is waiting for your answer.")


def answer(
    id: Annotated[str, typer.Argument(help="As `agent questions` prints it.")],
    words: Annotated[list[str] | None, typer.Argument(metavar="[TEXT]", help="Your answer.")] = None,
    move: Annotated[str | None, typer.Option(metavar="JSON", help="Any move that fits the schema.")] = None,
    pass_: Annotated[bool, typer.Option("--pass", help="Give no answer.")] = False,
    home: HomeOption = None,
    as_json: AsJson = False,
) -> None:
    """Answer one of those. If your agent is stopped, the answer goes out at its next start."""
    folder, text = Home(home), " ".join(words or ()).strip()
    if [bool(text), move is not None, pass_].count(True) != 1:
        raise InputError("give one answer", hint="either a text, or --move JSON, or --pass")
    folder.zone()  # a mistyped --home should not look like a question that has gone
    turns = waiting_turns(folder)
    turn = _find(turns, id)
    if move is not None:
        turns.answer(turn.id, _read_move(move))
    else:
        turns.answer(turn.id, None if pass_ else _move_from(text, turn))
    status = anyio.run(_verdict, turns, turn.id) if is_running(folder) else "stored"
    status = "passed" if pass_ and status == "sent" else status
    if as_json:
        print_json({"id": _short_id(turn), "status": status})
    else:
        out.out(_SENT[status])


def _each_once(names: list[str]) -> list[str]:
    return list({name.strip().casefold(): name.strip() for name in names}.values())


def _reply_schema(given: list[str] | None) -> dict[str, Any]:
    if not given:
        return {"type": "string"}
    choices = _each_once(given)
    if len(choices) < 2 or not all(choices):
        hint = "as in --choice Yes --choice No"
        raise InputError("there must be two or more different choices, and none may be empty", hint=hint)
    return {"type": "string", "enum": choices}


def _short_id(turn: WaitingTurn) -> str:
    """The id that a person types. It is the turn's own, so a repeated command cannot answer the next turn."""
    return hashlib.sha256(turn.id.encode()).hexdigest()[:8]


def _find(turns: TurnFolder, id: str) -> WaitingTurn:
    typed = id.strip().lower()
    found = [turn for turn in turns.waiting().values() if typed in (_short_id(turn), turn.id)]
    if len(found) > 1:
        raise InputError(f"{len(found)} turns have that id", hint="give its `turn` from `questions --json`")
    if not found:
        raise Refused(
            f"{typed!r:.90} is not waiting: it has been answered already, its deadline has passed, or the id "
            "is wrong\nhint: the first answer stands; `agent questions` lists what is waiting"
        )
    return found[0]


async def _verdict(turns: TurnFolder, id: str) -> str:
    """Whether the answer was "sent" or is still "pending". Raises `Refused` if the agent refused it."""
    with anyio.move_on_after(VERDICT_S):
        if refusal := await turns.verdict(id):
            again = "\nhint: you can answer again" if id in turns.waiting() else ""
            raise Refused(f"your answer was not sent: {printable(refusal)}{again}")
        return "sent"
    return "pending"


def _only_field(turn: WaitingTurn) -> tuple[str, str, dict[str, Any]] | None:
    """The act, the field and its schema, if the turn asks for one value and for nothing else."""
    match turn.schema["anyOf"]:
        case [{"properties": {"act": {"const": act}, **fields}}] if len(fields) == 1:
            [(name, shape)] = fields.items()
            return act, str(name), shape if isinstance(shape, dict) else {}
    return None


def _move_from(text: str, turn: WaitingTurn) -> dict[str, Any]:
    """The move that a typed answer means. A wrong choice is refused here, since the agent may be stopped."""
    if not (only := _only_field(turn)):
        raise InputError("this turn takes more than a text", hint="give --move JSON; see `agent questions`")
    act, field, shape = only
    if choices := shape.get("enum"):
        spelt = [(each if isinstance(each, str) else str(quote(each)), each) for each in choices]
        exact = [each for word, each in spelt if word == text]
        if not (found := exact or [each for word, each in spelt if word.casefold() == text.casefold()]):
            raise InputError(f"{text!r:.70} is not among the choices", hint=f"give one of {quote(choices)}")
        return {"act": act, field: found[0]}
    if shape.get("type") == "boolean" and text.lower() in ("yes", "no", "true", "false"):
        return {"act": act, field: text.lower() in ("yes", "true")}
    if shape.get("type") == "string":
        return {"act": act, field: text}
    try:
        return {"act": act, field: decode(text, object)}
    except Invalid:
        if "type" not in shape:
            return {"act": act, field: text}
        raise InputError(f"{text!r:.70} is not JSON", hint=f"the answer must fit {quote(shape)}") from None


def _read_move(text: str) -> dict[str, Any]:
    hint = """as in '{"act": "reply", "value": 3}'"""
    try:
        move = decode(text, dict[str, Any])
    except Invalid as error:
        raise InputError(str(error), place="--move", hint=hint) from None
    if not isinstance(move.get("act"), str):
        raise InputError("a move has an `act`", place="--move", hint=hint)
    return move


def _lines(turn: WaitingTurn, zone: tzinfo) -> Iterator[str]:
    """A turn for a person. Whatever others wrote stands in quotation marks, on one line."""

    def word(name: str) -> object:
        return name if turn.own_norm else quote(name)

    id, params, only = _short_id(turn), turn.params, _only_field(turn)
    deadline = f"{datetime.fromtimestamp(turn.deadline, zone):%a %d %b %H:%M %Z}"
    kind = "question" if turn.own_norm and turn.norm == "gather" else word(turn.norm)
    yield f"{id}  {kind} from {turn.opener}, answer by {deadline}"
    if turn.own_norm and "question" in params:
        yield f"  {quote(params.pop('question'))}"
        params = {name: value for name, value in params.items() if name not in ("reply", "within", "part")}
    if kind != "question":  # this says, among other things, who sees the answer
        yield f"  {word(turn.about)}"
    if turn.asked_by:
        yield f"  at the request of {', '.join(turn.asked_by)}"
    for member, holder in turn.stand_ins.items():
        yield f"  {member} is a stand-in, whose key {holder} holds"
    for name, value in params.items():
        yield f"  {word(name)}: {quote(value)}"
    for said in turn.history:
        yield f"  {said['member']}: {word(said['act'])} {quote(said['fields']) if said['fields'] else ''}"
    if turn.refused:
        yield f"  your last answer was refused: {quote(turn.refused)}"
    if not only:
        for option in turn.schema["anyOf"]:
            fields = dict(option["properties"])
            yield f"  act {quote(fields.pop('act')['const'])}{f' with {quote(fields)}' if fields else ''}"
    elif choices := only[2].get("enum"):
        yield f"  choices: {', '.join(str(quote(each)) for each in choices)}"
    elif only[2] != {"type": "string"}:
        yield f"  the answer must fit {quote(only[2])}"
    how = "TEXT" if only else """--move '{"act": ...}'"""
    yield f"  to answer: social-harness agent answer {id} {how}"


def _as_json(turn: WaitingTurn) -> dict[str, object]:
    plain = (
        "conversation",
        "norm",
        "about",
        "opener",
        "asked_by",
        "stand_ins",
        "params",
        "history",
        "schema",
    )
    named = {
        "id": _short_id(turn),
        "turn": turn.id,
        "deadline": stamp(turn.deadline),
        "refused": turn.refused,
    }
    return named | {name: getattr(turn, name) for name in plain}


def _print(*lines: str) -> None:
    for line in lines:
        out.out(printable(line.rstrip()))
