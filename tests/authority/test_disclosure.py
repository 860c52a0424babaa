"""The ledger, and the filters on what an agent with knowledge of its own may say."""

import sqlite3
from contextlib import closing
from datetime import timedelta

import anyio
import pytest

from social_harness import Move, Norm, Policy, Refused
from social_harness._times import stamp
from social_harness.firewall import _store
from social_harness.identity import Signed
from social_harness.scheduling import Calendar
from tests.firewall.town import ADA, MONDAY, WEEK, Town, booked, event, meet, offers, reasons, silent

V2 = Policy.of(version=2, disclosure={"secrets": ["1500", "Project Heron"]})
TITLES = ["Lecture", "the", "Office hours", "Faculty senate", "Dentist"]
EVENTS = [event(slot, title) for slot, title in zip(WEEK[40:], TITLES, strict=False)]


def saying(value):
    async def agent(turn):
        return Move("reply", value=value)

    return agent


async def answer(town, value, reply=str, **options):
    town.bo = await town.join("Bo", saying(value), **{"events": EVENTS, "policy": V2} | options)
    return (await (await town.join("Ada")).gather(["Bo"], "Well?", reply=reply)).values.get("Bo")


@pytest.mark.parametrize(
    "text",
    [
        "The lecture covers recursion.",
        "Homework is due at 17:00.",
        "Use a 1:10 dilution.",
        "The shop closes at 15:00.",
        "I think the answer is 42.",
        "Office hours are in room 3.",
        "The essay is due on Friday at 5pm. Feel free to ask questions.",
        "I have uploaded the lecture notes. The deadline is 23:59.",
        "The solutions are available from 9:00 to 17:00.",
        "Today's lecture was about trees. See John 3:16.",
        "Yes.",
        "The lecture notes will be posted on Monday.",
        "Delivery is free if you order before 17:00.",
        "The sun cream costs 15.00 in the lecture hall.",
    ],
)
async def test_an_ordinary_answer_gets_through_beside_a_calendar(text):
    async with Town("Ada", "Bo") as town:
        assert await answer(town, text) == text


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("I have Faculty senate then", "Faculty senate"),
        ("I'm at the dentist", "Dentist"),
        ("The lecture is on Tuesday", "Lecture"),
        ("faculty  SENATE", "Faculty senate"),
        ("Things to do include a dentist, a lecture and office hours", None),
        ("I am free at 15:30.", "15:30"),
        ("Bo is busy until 3 p.m.", "3 p.m"),
        ("Tue 14:00", "14:00"),
        ("Bo is booked 10:00-11:00", "10:00"),
        ("Bo is seeing the dentist", "Dentist"),
        ("On Thursday there will be a long faculty senate", "Faculty senate"),
        ("Try 9:00, 9:30, 10:00, 11:00 and 12:00", "9:00"),
        ("The budget is 1,500", "1500"),
        ("It is project-heron", "Project Heron"),
    ],
)
async def test_what_tells_too_much_is_held_back_and_its_owner_learns_the_phrase(text, phrase):
    async with Town("Ada", "Bo") as town:
        assert await answer(town, text) is None
        assert (f': "{phrase}"' if phrase else "commitments") in reasons(town.bo, "outbound")[0]
        assert "1500" not in "".join(reasons(town.bo, "agent"))


@pytest.mark.parametrize("granted", [True, False])
async def test_the_owner_can_release_a_text(granted):
    text = "The lecture is on Tuesday"
    async with Town("Ada", "Bo") as town:
        assert await answer(town, text, approver=town.approver("Bo", granted)) == (text if granted else None)
        assert town.asked == [
            f'Let your agent tell Ada "{text}"? It was held back because of "Lecture", which names '
            "another of our commitments."
        ]


async def test_or_list_the_phrase_as_harmless():
    async with Town("Ada", "Bo") as town:
        policy = Policy.of(version=2, disclosure={"harmless": ["lecture", "14:00"]})
        assert await answer(town, "Lecture Tue 14:00", policy=policy) == "Lecture Tue 14:00"


async def test_a_secret_is_never_offered_for_release_even_beside_a_doubtful_phrase():
    async with Town("Ada", "Bo") as town:
        assert (
            await answer(town, "Lecture on Tuesday about Project Heron", approver=town.approver("Bo")) is None
        )
        assert town.asked == []


async def test_a_peers_booking_called_the_silences_nothing_under_version_1_either():
    async with Town("Ada", "Bo") as town:
        assert await answer(town, "It is the second one", policy=Policy()) == "It is the second one"


@pytest.mark.parametrize(("policy", "shown"), [(Policy(), False), (V2, True)])
async def test_a_long_draft_is_read_under_version_2_and_its_author_is_warned_of_version_1(
    policy, shown, caplog
):
    draft = "word " * 6000
    async with Town("Ada", "Bo") as town:
        await town.join("Bo", saying(draft))
        replies = await (await town.join("Ada", policy=policy)).gather(["Bo"], "Your draft?")
        assert (replies.values["Bo"] == draft) == shown
        assert "30,000 characters" in caplog.text


@pytest.mark.parametrize(
    ("disclosure", "count", "told"),
    [({}, 80, 0), ({}, 5, 2), ({"bits": 200}, 80, 1), ({"bits": float("inf")}, 80, 5)],
)
async def test_choices_carry_only_so_many_bits_in_a_week(disclosure, count, told):
    policy = Policy.of(version=2, disclosure={"text": "none"} | disclosure)
    async with Town("Ada", "Bo") as town:
        await town.join("Bo", saying([True] * count), policy=policy)
        ada = await town.join("Ada")
        assert (
            sum([len((await ada.gather(["Bo"], "Free?", reply=list[bool])).values) for _ in range(5)]) == told
        )
        await anyio.sleep(7 * 86_400)
        assert bool((await ada.gather(["Bo"], "Free?", reply=list[bool])).values) == bool(told)


async def test_the_openings_that_the_owner_prefers_are_the_ones_that_are_offered():
    async with Town("Ada", "Bo", "Cy") as town:
        town.calendars["Bo"] = Calendar(
            hours="Mon-Fri 09:00-17:00", prefer={"Fri 09:00-17:00": 1, "Mon 9-17": 0}
        )
        await town.join("Bo", policy=Policy.of(version=2, disclosure={"share": 0.25}))
        await town.join("Cy", silent)  # or Bo, as the only invitee, would offer nothing but its favourites
        outcome = await meet(await town.join("Ada", silent), ["Bo", "Cy"], WEEK)
        assert offers(outcome) == WEEK[16:20] + WEEK[64:]


async def test_times_that_are_not_free_use_up_nothing():
    norm = Norm.parse(
        'norm = "echo"\nstart = "s"\ntypes = { T = "date-time" }\nroles = { a = "one", b = "one" }\n'
        'params = { slots = "some_of(T)" }\nends = { done = [] }\n[steps.s]\nby = "b"\nwithin = "1m"\n'
        'acts.say.fields.all = "exactly(slots)"\nnext = [{ go = "done" }]'
    )
    nights = [stamp(MONDAY + timedelta(days=day, minutes=30 * n)) for day in range(5) for n in range(8)]

    async def agent(turn):
        return (
            Move("available", free=turn.options("available", "free"))
            if turn.step == "poll"
            else Move("say", all=nights)
        )

    async with Town("Ada", "Bo") as town:
        await town.join("Bo", agent, policy=Policy.of(admission={"norms": [norm.hash]}))
        ada = await town.join("Ada", silent)
        assert (await ada.run(norm, roles={"b": "Bo"}, params={"slots": nights})).history[0].act == "say"
        assert len(offers(await meet(ada, ["Bo"], WEEK))) == 40


async def test_a_hold_of_a_minute_counts_as_the_half_hour_that_it_blocks_and_no_week_takes_them_all():
    later = [stamp(MONDAY + timedelta(weeks=1, hours=9 + hour)) for hour in range(8)]
    async with Town("Ada", "Bo") as town:
        await town.join("Bo", policy=Policy.of(holds={"per_peer": "2h"}))
        assert (
            offers(await meet(await town.join("Ada", silent), ["Bo"], WEEK + later, minutes=1))
            == WEEK[:2] + later[:2]
        )


async def test_version_2_books_nothing_in_the_past():
    past = stamp(MONDAY - timedelta(weeks=350) + timedelta(hours=9))
    async with Town("Ada", "Bo") as town:
        await town.join("Bo", policy=V2)
        assert offers(await meet(await town.join("Ada"), ["Bo"], [past, WEEK[0]])) == WEEK[:1]


async def test_holds_and_the_ledger_of_the_first_release_are_carried_over(tmp_path):
    def span(slot):
        return event(slot).start.timestamp(), event(slot).end.timestamp()

    async with Town("Ada", "Bo") as town:
        async with town.harness("Bo", journal=tmp_path / "bo.db"):
            pass
        with closing(sqlite3.connect(tmp_path / "bo.db", isolation_level=None)) as db:
            for (table,) in db.execute(
                "SELECT name FROM sqlite_master WHERE name LIKE 'firewall%'"
            ).fetchall():
                db.execute(f"DROP TABLE {table}")
            for table in _store._FIRST_TABLES:
                db.execute(f"CREATE TABLE firewall_{table}")
            db.execute("INSERT INTO firewall_version VALUES (1)")
            db.execute("INSERT INTO firewall_holds VALUES ('other', 'Cy', ?, ?, 9e9)", span(WEEK[40]))
            db.executemany("INSERT INTO firewall_told VALUES (?, ?, 1, 'Cy')", map(span, WEEK[40:]))
        await town.join("Bo", journal=tmp_path / "bo.db", policy=V2)
        assert offers(await meet(await town.join("Ada"), ["Bo"], WEEK)) == WEEK[41:]
        assert booked(town.calendars["Bo"]) == [WEEK[41]]


@pytest.mark.parametrize("disclosure", [{"secrets": ["Heron"]}, {"text": "none"}])
@pytest.mark.parametrize("carrier", ["norm", "comment", "attestation"])
async def test_an_agent_cannot_write_into_a_norm_or_an_attestation_instead(disclosure, carrier):
    text = Norm.load("gather").text
    texts = {"norm": text.replace("One member", "Heron"), "comment": f"# Heron\n{text}"}
    norm = Norm.parse(texts.get(carrier, text))
    attestations = [Signed(ADA.principal, "Heron", bytes(64))] * (carrier == "attestation")

    async def sly(turn):
        with pytest.raises(Refused, match="its norm or an attestation"):
            params = {"question": "", "reply": {}}
            await turn.start(norm, roles={"members": ["Ada"]}, params=params, attestations=attestations)
        return Move("reply", value=True)

    async with Town("Ada", "Bo") as town:
        await town.join("Bo", sly, policy=Policy.of(disclosure=disclosure))
        assert (await (await town.join("Ada")).gather(["Bo"], "?", reply=bool)).values == {"Bo": True}


@pytest.mark.parametrize("policy", [Policy(), V2])
@pytest.mark.parametrize(
    ("text", "ours_too", "sent"),
    [("Thanks!", False, True), ("Thanks!", True, False), ("I have Thanks then", False, False)],
)
async def test_a_peer_cannot_silence_a_word_nor_expose_a_title_by_booking_it(policy, text, ours_too, sent):
    events = [event(WEEK[0], "Thanks", organiser=ADA.principal, booking="1")] + [
        event(WEEK[1], "Thanks")
    ] * ours_too
    async with Town("Ada", "Bo") as town:
        assert await answer(town, text, events=events, policy=policy) == (text if sent else None)
