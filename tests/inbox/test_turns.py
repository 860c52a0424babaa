"""A person answers real turns through forms that come from the menu."""

import json
import re
from contextlib import asynccontextmanager, closing
from datetime import UTC, datetime
from decimal import Decimal
from html.parser import HTMLParser

import anyio
import pytest

from social_harness import LATER, Harness, Identity, Norm, Policy, Relay
from social_harness.daily._internal import waiting_turns
from social_harness.daily._lock import running
from social_harness.firewall import Effect
from tests.daily.test_running import until
from tests.inbox.conftest import options, stored, visiting, words
from tests.inbox.scenes import SHAPE, leave_request, next_monday

pytestmark = [pytest.mark.realtime, pytest.mark.slow]

MARKUP = '"><script>alert(1)</script><img src=x onerror=alert(1)></textarea>{{7*7}}\u202e'

ORDER = """
version = 2
norm = "order"
start = "order"
opener = "shop"
roles = { shop = "one", buyer = "one" }
types = { Slot = "date-time", Size = ["small", "large"] }
params = { slots = "some_of(Slot)" }
ends = { done = [] }

[steps.order]
by = "buyer"
within = "2d"
next = [{ go = "done" }]
acts.leave = {}

[steps.order.acts.buy.fields]
size = "one_of(Size)"
price = "decimal(0, 100)"
when = "one_of(slots)"
spare = "maybe(slots)"
gift = "bool"
note = "text(20)"
"""


@asynccontextmanager
async def asked(home, norm="gather", name="Ada", **params):
    """Ada opens a conversation, and the owner's turn waits in the inbox. Gives its path, and the rest."""
    ada, me, policy = Identity.generate(name), home.identity(), Policy.of(version=2)

    def record(outcome):
        home.history.finished(outcome, ours.firewall.verdicts(outcome.id), me.card.name)

    with closing(Relay()) as relay, running(home), anyio.fail_after(30):
        ours = Harness(me, lambda turn: LATER, relay=relay, contacts=[ada], policy=policy, on_outcome=record)
        async with (
            ours,
            Harness(ada, relay=relay, contacts=[me], policy=policy) as theirs,
            visiting(home) as visitor,
            anyio.create_task_group() as tasks,
        ):
            tasks.start_soon(waiting_turns(home).serve, ours)
            role = "members" if norm == "gather" else "buyer"
            conversation = await theirs.start(norm, roles={role: [me]}, params=params)
            [id] = await until(waiting_turns(home).waiting)
            yield visitor, f"/turns/{id}", conversation
            tasks.cancel_scope.cancel()


@pytest.mark.parametrize(
    ("reply", "typed", "value"),
    [
        ({"type": "string"}, {"": "Two\r\nlines"}, "Two\nlines"),
        ({"enum": ["a\r\nb", 7]}, {"": json.dumps("a\r\nb")}, "a\r\nb"),
        ({"type": "number"}, {"": " 19.99 "}, 19.99),
        ({"type": "array", "items": {"type": "integer"}}, {"": "3\r\n\r\n1\r\n3"}, [3, 1, 3]),
        ({"type": "object"}, {"": '{"a": [1]}'}, {"a": [1]}),
        ({}, {"": "plain words"}, "plain words"),
        ({"anyOf": [{"type": "string"}, {"type": "null"}]}, {"": ""}, None),
        (
            SHAPE,
            {"/venue": '"Online"', "/guests": "4", "/vegetarian": "false", "/arrival": "2027-07-01T18:30"},
            {
                "venue": "Online",
                "guests": 4,
                "vegetarian": False,
                "arrival": "2027-07-01T16:30:00Z",
            },
        ),
    ],
)
async def test_a_question_is_answered_in_the_shape_that_it_asks_for(home, reply, typed, value):
    async with asked(home, question="Which?", reply=reply) as (visitor, path, conversation):
        page = await visitor.get(path)
        fields = {f"reply/value{part}": text for part, text in typed.items()}
        assert all(f'name="{name}"' in page.text for name in fields)
        assert (await visitor.send_form(path, {"act": "reply", **fields})).is_redirect
        assert (await conversation.outcome()).history[0].fields["value"] == value


async def test_a_refused_answer_is_shown_again_and_only_one_answer_counts(home):
    slots = ["2040-10-28T00:30:00Z", "2040-10-28T01:30:00Z"]  # both are 02:30 in Berlin, on a Sunday
    async with asked(home, Norm.parse(ORDER), slots=slots) as (visitor, path, conversation):
        page = await visitor.get(path)
        assert "Sun28 02:30 02:30 again" in words(page) and "Leave" in words(page)
        form = {"act": "buy", "buy/size": '"large"', "buy/gift": "true", "buy/note": "Thanks"}
        form["buy/when"] = options(page, "buy/when")[1]
        for price, why in ("", "needs an answer"), ("nan", "must be a number"), ("101", "not accepted"):
            again = await visitor.send_form(path, form | {"buy/price": price})
            assert again.status_code == 422 and why in words(again) and "Thanks</textarea>" in again.text
        assert (await visitor.send_form(path, form | {"buy/price": "12.50"})).is_redirect
        before = stored(home)
        second = await visitor.send_form(path, {"act": "leave"})
        assert (second.status_code, "answered already" in words(second), stored(home)) == (409, True, before)
        [said] = (await conversation.outcome()).history
    when = datetime(2040, 10, 28, 1, 30, tzinfo=UTC)
    rest = {"size": "large", "spare": None, "gift": True, "note": "Thanks"}
    assert said.fields == {"price": Decimal("12.5"), "when": when, **rest}


async def test_a_norm_of_ones_own_that_has_slots_is_shown_whole(home):
    own = ORDER.replace('opener = "shop"', 'opener = "buyer"').replace("acts.leave", "acts.rank")
    own = own.replace(
        'params = { slots = "some_of(Slot)"', 'params = { quorum = "int(0, 999)", slots = "some_of(Slot)"'
    )
    ada, me, policy = Identity.generate("Ada"), home.identity(), Policy.of(version=2)
    with closing(Relay()) as relay:
        ours = Harness(me, lambda turn: LATER, relay=relay, contacts=[ada], policy=policy)
        async with ours, visiting(home) as visitor, anyio.create_task_group() as tasks:
            tasks.start_soon(waiting_turns(home).serve, ours)
            params = {"slots": ["2040-10-28T00:30:00Z"], "quorum": 950}
            await ours.start(Norm.parse(own), roles={"shop": [ada]}, params=params)
            [id] = await until(waiting_turns(home).waiting)
            page = words(await visitor.get(f"/turns/{id}"))
            tasks.cancel_scope.cancel()
    assert "Quorum950" in page and "Rank" in page and "invites you" not in page


async def test_a_turn_can_be_dismissed(home):
    async with asked(home, question="Which?") as (visitor, path, _):
        assert (await visitor.send_form(path, {"pass": "1"})).is_redirect
        assert "Nothing is waiting" in words(await visitor.get("/"))


@pytest.mark.parametrize(
    "reply",
    [
        {"type": ["string", "null"]},
        {"type": "array", "items": True},
        {"type": "object", "properties": {"": True, "a/b": {"const": {}}}, "required": [""]},
        {"enum": ["0001-01-01T00:00:00Z", "9999-12-31T23:59:59Z"]},
        {"enum": ["2027-13-45T00:00:00Z", None, [1], {"a": 1}]},
        {"anyOf": [{"type": "integer"}, {"type": "string"}, {"type": "null"}]},
        {"type": "array", "items": {"type": ["integer", "string"]}},
        {"$defs": {"a": {"type": "integer"}}, "$ref": "#/$defs/a"},
    ],
)
async def test_an_odd_shape_still_has_a_form(home, reply):
    async with asked(home, question="Which?", reply=reply) as (visitor, path, _):
        page = await visitor.get(path)
        assert page.status_code == 200 and 'name="reply/value' in page.text


class Tags(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.found = []
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.found.append((tag, dict(attributes)))


async def test_markup_in_a_peers_text_stays_text_on_every_page(home):
    request = leave_request(home, MARKUP, summary=MARKUP)
    args = {"slot": f"{next_monday():%F}T10:00:00Z", "minutes": 30, "with": [MARKUP]}
    await home.calendar().apply(
        Effect("book", args | dict.fromkeys(["title", "place", "agenda"], MARKUP), "k")
    )
    parts = {MARKUP[:30]: {"enum": [MARKUP, "b"], "description": MARKUP}, "more": {"title": MARKUP}}
    shape = {"type": "object", "properties": parts}
    async with asked(home, name=MARKUP[:30], question=MARKUP, reply=shape) as (visitor, path, conversation):
        pages = [await visitor.get(each) for each in ("/", path, f"/approvals/{request}", "/meetings")]
        pages.append(await visitor.send_form(path, {"act": "other", "reply/value/more": MARKUP}))
        await visitor.send_form(path, {"act": "reply", "reply/value/more": MARKUP})
        await until(lambda: home.history.find(conversation.id))
        record = f"/history/{conversation.id}"
        pages += [await visitor.get(each) for each in ("/history", record, f"{record}/audit")]
    for page in pages:
        assert "<script>alert(1)</script>" in words(page) and "\u202e" not in page.text, page.url
        for tag, attributes in Tags(page.text).found:
            assert tag != "img" and "onerror" not in attributes
            assert tag != "script" or attributes["src"] == "/static/inbox.js"
    assert "Sound and complete" in words(pages[-2])


async def test_a_long_list_comes_in_pages_the_most_urgent_first(home):
    ids = [leave_request(home, f"Meeting {number}", hours=200 - number) for number in range(120)]
    async with visiting(home) as visitor:
        pages = [await visitor.get("/", params={"page": each}) for each in ("x", 2, "9" * 5000)]
    assert [id for page in pages for id in re.findall(r'href="/approvals/(\w+)', page.text)] == ids[::-1]
