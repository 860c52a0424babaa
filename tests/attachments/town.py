"""Norms with attachments, and members who accept them."""

from contextlib import asynccontextmanager
from dataclasses import asdict

import pytest

from social_harness import Attachment, Norm, Policy
from social_harness.messaging._client._courier import HAS_CIPHER
from tests.runtime.society import society

needs_cipher = pytest.mark.skipif(not HAS_CIPHER, reason="attachments need cryptography 50")

HEAD = """
version = 2
start = "answer"
opener = "host"
roles = { host = "one", guests = "many" }
"""
ANSWER = """
[steps.answer]
by = "guests"
within = "10m"
acts.send.fields.file = "attachment(2)"
acts.pass = {}
next = [{ go = "done" }]
"""


def norm(name, *parts):
    return Norm.parse("\n".join([f'norm = "{name}"', HEAD, *parts]))


ASK = norm("ask", "ends.done = []", ANSWER)
SHOW = norm("show", 'params.file = "attachment(2)"', "ends.done = []", ANSWER)
PRIVATE = norm("private", "ends.done = []", ANSWER, 'to = "host"')
SEALED = norm("sealed", "ends.done = []", ANSWER, 'mode = "sealed"')
FILE_IT = norm(
    "file-it",
    'params.file = "attachment(2)"',
    'ends.done = [{ do = "store", who = "guests", consent = "answer.pass", args = { file = "file" } }]',
    ANSWER,
)
DEAL = norm(
    "deal",
    "ends.done = []",
    """
    [steps.answer]
    by = "host"
    to = "each"
    within = "10m"
    acts.deal.fields.files = "{g: attachment(2) for g in guests}"
    next = [{ go = "done" }]
    """,
)
NORMS = ASK, SHOW, PRIVATE, SEALED, FILE_IT, DEAL


def policy(**sections):
    return Policy.of(**{"version": 2, "admission": {"norms": [each.hash for each in NORMS]}} | sections)


def text(content):
    return Attachment.of(content.encode(), "text/plain")


def sending(value):
    """An agent that attaches this, and keeps the reasons for which it was refused."""

    async def agent(turn):
        if turn.refused:
            agent.refusals.append(turn.refused)
            return {"act": "pass"}
        return {"act": "send", "file": value}

    agent.refusals = []
    return agent


async def echo(turn):
    """Passes on the opening's file as a model would, in JSON. It gives up after a refusal."""
    return {"act": "pass"} if turn.refused else {"act": "send", "file": asdict(turn.params["file"])}


async def passing(turn):
    return {"act": "pass"}


@asynccontextmanager
async def town(*agents, **options):
    """A host, whose agent is the first, and its guests."""
    async with society(*agents, **{"policy": policy()} | options) as harnesses:
        yield harnesses


def run(norm, host, *guests, continues=None, **params):
    roles = {"guests": [guest.identity for guest in guests]}
    return host.run(norm, roles=roles, params=params, continues=continues)


def files(outcome):
    return {said.member: said.fields["file"] for said in outcome.history if said.fields.get("file")}
