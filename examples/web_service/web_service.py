"""A web service that runs a harness for each of its users, who answer their turns over HTTP.

The worker keeps nothing in memory that it cannot do without, so it may be restarted at any time:

    RELAY=ws://127.0.0.1:8470 USERS=users uvicorn examples.web_service.web_service:app

Anyone may sign up here. A real service has accounts of its own, and limits on its requests.
"""

import asyncio
import hashlib
import json
import os
import secrets
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from fastapi import Body, Depends, FastAPI, HTTPException
from fastapi.responses import JSONResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from social_harness import LATER, Card, Contacts, Error, Harness, Identity, InputError, Policy, Refused

Text = Annotated[str, Body(embed=True)]


async def leave_pending(turn):
    """Every user's agent. This is the place to tell the user, or a job queue, that `turn.id` is waiting."""
    return LATER


def keep(folder, outcome):
    """Save what was answered, for a request that may come after a restart, and the proof of it."""
    outcome.transcript.save(folder / f"{outcome.id}.jsonl")
    answers = {said.member: said.fields["value"] for said in outcome.history if "value" in said.fields}
    result = {"status": outcome.status, "answers": answers, "declined": outcome.declined}
    (folder / f"{outcome.id}.json").write_text(json.dumps(result, default=str))


class Users:
    """A folder for each user, with its keys, contacts and journal, and a running harness for each folder."""

    def __init__(self, root: Path, relay: str) -> None:
        self.root, self.relay = root, relay
        self.running: dict[Path, Harness] = {}

    def folder(self, token: str) -> Path:
        return self.root / hashlib.sha256(token.encode()).hexdigest()  # so that no token is stored

    async def open(self, folder: Path) -> None:
        self.running[folder] = await Harness(
            Identity.load(folder / "agent.key"),
            leave_pending,
            relay=self.relay,
            contacts=Contacts.load(folder / "contacts.toml"),
            policy=Policy.of(version=2),
            journal=folder / "journal.db",
            on_outcome=partial(keep, folder),
        ).open()

    async def close(self, folder: Path) -> None:
        await self.running.pop(folder).aclose()


users = Users(Path(os.environ.get("USERS", "users")), os.environ.get("RELAY", "ws://127.0.0.1:8470"))


@asynccontextmanager
async def lifespan(app):
    try:
        for key in users.root.glob("*/agent.key"):
            await users.open(key.parent)
        yield
    finally:
        await asyncio.gather(*map(users.close, list(users.running)))


app = FastAPI(lifespan=lifespan)


@app.exception_handler(Error)
async def explain(request, error):
    status = 422 if isinstance(error, InputError) else 409 if isinstance(error, Refused) else 503
    return JSONResponse({"detail": str(error)}, status)


async def signed_in(login: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]) -> Path:
    if (folder := users.folder(login.credentials)) not in users.running:
        raise HTTPException(401, "unknown token")
    return folder


User = Annotated[Path, Depends(signed_in)]


@app.post("/users", status_code=201)
async def sign_up(name: Text):
    identity, token = Identity.generate(name), secrets.token_urlsafe()
    folder = users.folder(token)
    folder.mkdir(mode=0o700, parents=True)
    Contacts().save(folder / "contacts.toml")
    identity.save(folder / "agent.key")  # last, since it marks the folder as complete
    await users.open(folder)
    return {"token": token, "card": str(identity.card)}


@app.delete("/users/me", status_code=204)
async def sign_off(user: User):
    await users.close(user)
    (user / "agent.key").unlink()


@app.post("/contacts", status_code=204)
async def add_contact(user: User, card: Text):
    contacts = users.running[user].contacts
    contacts.add(Card.parse(card))
    contacts.save(user / "contacts.toml")


@app.post("/questions", status_code=202)
async def ask(user: User, to: Text, question: Text):
    params = {"question": question, "reply": {"type": "string"}, "within": "1d"}
    conversation = await users.running[user].start("gather", roles={"members": [to]}, params=params)
    return {"conversation": conversation.id}


@app.get("/questions/{conversation}")
async def read_answers(user: User, conversation: str):
    if not (conversation.isalnum() and (path := user / f"{conversation[:64]}.json").exists()):
        raise HTTPException(404, "it is unknown, or has not ended")
    return json.loads(path.read_text())


@app.get("/turns")
async def list_turns(user: User):
    turns = await users.running[user].pending()
    return [{"id": it.id, "prompt": it.prompt, "schema": it.schema, "deadline": it.deadline} for it in turns]


@app.post("/turns/{id}", status_code=204)
async def answer(user: User, id: str, move: dict[str, Any]):
    await users.running[user].submit(id, move)
