"""A host gains no voice, share or fresh start by making stand-ins, and everybody sees what they are."""

import sqlite3
from contextlib import closing

import anyio
import pytest

from social_harness import Contacts, Identity, InputError, Move, Principal, Refused, audit
from social_harness._clock import now
from social_harness.firewall import ClaimMemory
from social_harness.firewall._gatekeeper import Gatekeeper
from social_harness.identity._internal import stand_in
from social_harness.institutions import Charter, Circling, Institution, Probing, Stalling, monitor, replay
from tests.firewall.town import BO, invitation, offers
from tests.guests.scenes import POLL, SLOTS, Script, town
from tests.institutions.table import MONDAY, Table
from tests.runtime.society import Ledger


def saying(*acts, **fields):
    """A scripted agent that makes the first of these acts that is open."""

    async def agent(turn):
        act = next(act for act in acts if act in turn.acts)
        fixed = {name: turn.options(act, name)[0] for name in ("on", "motion") if name in turn.acts[act]}
        return Move(act, **fixed, **fields.get(act, {}))

    return agent


async def test_a_stand_in_is_marked_in_turns_outcomes_questions_and_audits(tmp_path, cli):
    questions, owner = [], Principal.generate("Bo")

    def approver(request):
        questions.append(request.summary)
        return request.grant(owner)

    async with town(tmp_path) as here:
        here.people["Bo"] = owner.agent()
        ada = await here.start("Ada")
        bo = await here.start("Bo", approver=approver, policy={"approvals": {"commitments": True}})
        card = await here.guest(ada, "Dana", Script("all"))
        outcome = await ada.run("all-reduce-meeting", roles={"members": ["Bo", "Dana"]}, params=POLL)
        at_bo = await anext(bo.outcomes())
    unverified = f"Dana (unverified {card.principal[-8:]})"
    assert outcome.stand_ins == {"Dana": "Ada"}
    assert at_bo.stand_ins == bo.seen.turns[0].stand_ins == {unverified: "Ada"}
    assert f'holder\'s word: "{unverified}", held by Ada' in bo.seen.turns[0].prompt
    assert f'"{unverified}" (stand-in held by Ada)' in questions[0]

    outcome.transcript.save(file := tmp_path / "meeting.jsonl")
    hosts = {card.principal: ada.identity.card.principal}
    assert audit(file).stand_ins == cli("audit", file, "--json").json["stand_ins"] == hosts
    assert replay(file).cards[card.principal].host == ada.identity.card
    printed = cli("audit", file, "--html", tmp_path / "page.html")
    assert printed.code == 0
    for text in (printed.out, (tmp_path / "page.html").read_text()):
        assert "Dana (stand-in held by Ada)" in text
        assert "what Dana really said" in text


async def test_a_stand_in_that_takes_a_contacts_name_gets_none_of_its_facts():
    async with town() as here:
        ada = await here.start("Ada", policy={"facts": {"door": {"value": "4711", "to": ["Bo"]}}})
        await (await here.start(await here.minted("Ada", "Bo"))).gather(["Ada"], "The code?")
    [turn] = ada.seen.turns
    assert turn.opener.startswith("Bo (unverified ")
    assert turn.facts == {}


@pytest.mark.parametrize(("readers", "seen"), [(["Dana"], {}), (["Dana", "Ada"], {"door": "4711"})])
async def test_a_fact_for_a_stand_in_must_be_for_its_host_too(readers, seen):
    async with town() as here:
        dana = await here.minted("Ada", "Dana")
        bo = await here.start(
            "Bo", knows=[dana], policy={"facts": {"door": {"value": "4711", "to": readers}}}
        )
        await (await here.start(dana)).gather(["Bo"], "The code?")
    assert bo.seen.turns[0].facts == seen


@pytest.mark.parametrize(("asked", "hosts", "answers"), [("Bo", [], 2), ("Bo", ["Ada"], 4), ("Ada", [], 4)])
async def test_stand_ins_share_their_hosts_budget_unless_they_are_accepted(asked, hosts, answers):
    policy = {"budgets": {"peer": {"calls": 2}}, "trust": {"hosts": hosts}}
    async with town() as here:
        guests = [await here.minted("Ada", f"Guest {number}") for number in range(4)]
        target = await here.start(asked, knows=guests if asked == "Bo" else (), policy=policy)
        for guest in guests:
            await (await here.start(guest)).gather([asked], "Well?")
    assert len(target.seen.turns) == answers


@pytest.mark.parametrize(("hosts", "offered"), [([], 0), (["Ada"], 1)])
async def test_stand_ins_share_their_hosts_cap_on_holds_unless_they_are_accepted(hosts, offered):
    async def silent(turn):
        return None

    def poll(slots):
        return {"norm": "group-meeting", "roles": {"invitees": ["Bo"]}, "params": {"slots": slots}}

    async with town() as here:
        guests = [await here.minted("Ada", name) for name in ("Dana", "Eve")]
        await here.start("Bo", knows=guests, policy={"holds": {"per_peer": "1h"}, "trust": {"hosts": hosts}})
        # The host and one stand-in each leave half an hour held, since they never book.
        for who, slot in zip(("Ada", guests[0]), SLOTS, strict=False):
            await (await here.start(who, silent)).start(**poll([slot]))
        await anyio.sleep(5)
        outcome = await (await here.start(guests[1])).run(**poll(SLOTS[2:]))
    assert len(offers(outcome)) == offered


@pytest.mark.parametrize("is_ours", [False, True])
async def test_a_stand_ins_fault_lowers_the_trust_of_its_host_unless_that_is_us(is_ours):
    ada = Identity.generate("Ada")
    dana = (await stand_in(ada, "Dana", "Dana")).card
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        firewall = Gatekeeper(ada.card if is_ours else BO, None, Contacts([ada, dana]), db=db)
        (await firewall.admit(invitation(dana))).close(ended=True, faulty=[dana.principal])
        assert firewall.trust(dana).level == "blocked"
        assert firewall.trust("Ada").level == ("known" if is_ours else "blocked")


async def test_a_block_on_a_host_holds_for_its_stand_ins():
    policy = {"admission": {"strangers": "admit"}, "trust": {"hosts": ["Ada"]}}
    async with town() as here:
        dana = await here.minted("Ada", "Dana")
        bo, guest = await here.start("Bo", policy=policy, knows=[dana]), await here.start(dana)
        assert (await guest.gather(["Bo"], "Well?")).values
        bo.firewall.revise("Ada", "blocked")
        assert (await guest.gather(["Bo"], "Well?")).outcome.declined == ["Bo"]
        assert bo.firewall.trust("Dana").level == "blocked"


async def test_anothers_stand_in_is_a_stranger_until_it_is_made_a_contact():
    async with town() as here:
        await here.start("Bo")
        guest = await here.start(await here.minted("Ada", "Dana"))
        assert (await guest.gather(["Bo"], "Well?")).outcome.declined == ["Bo"]


def club(here, members, **parts):
    return Charter.of(
        "Club", members=members, procedures={"relays": [here.relay.key], "within": "1m"}, **parts
    )


@pytest.mark.parametrize(
    ("judges", "hosts", "sanctioned"),
    [(["Dana"], [], False), (["Dana"], ["Ada"], True), (["Dana", "Ed", "Flo"], [], True)],
)
async def test_a_ruling_has_no_force_if_it_needed_a_stand_in(judges, hosts, sanctioned):
    async with town() as here:
        dana = await here.minted("Ada", "Dana")
        here.people |= {"Ed": Identity.generate("Ed"), "Flo": Identity.generate("Flo"), "Dana": dana}
        charter = club(here, here.people, offices={"court": {"holders": judges, "scopes": ["suspend"]}})
        institution = Institution(charter)
        bo = await here.start("Bo", institutions=[institution], policy={"trust": {"hosts": hosts}})
        for name in ("Cy", *judges):
            await here.start(name, saying("uphold", "contest"))
        case = await bo.run(**institution.complaint("Bo", "Cy", "Noise", measure="suspend", lasts="1d"))
        assert case.end == "upheld"
        assert bool(institution.sanctions) == sanctioned

        # The sanction holds for the stand-ins of the accused, even one that is a contact.
        bo.contacts.add(fresh := await here.minted("Cy", "Gus"))
        assert bool((await (await here.start(fresh)).gather(["Bo"], "Well?")).values) != sanctioned


@pytest.mark.parametrize(
    ("voters", "adopted"), [(["Ada", "Dana", "Eve"], False), (["Ada", "Bo", "Cy", "Dana"], True)]
)
async def test_stand_ins_make_no_quorum_for_an_amendment(voters, adopted):
    async with town() as here:
        here.people |= {name: await here.minted("Ada", name) for name in ("Dana", "Eve")}
        institution = Institution(club(here, here.people))
        ada, *_ = [await here.start(name, saying("yes")) for name in voters]
        vote = await ada.run(**institution.amendment('clauses.tea = "Tea is at four."'))
    assert vote.end == "adopted"
    if adopted:
        institution.record(vote.transcript)
        assert "tea" in institution.charter.clauses
    else:
        with pytest.raises(Refused, match="needed the votes of stand-ins"):
            institution.record(vote.transcript)


async def test_one_institution_cannot_serve_two_policies_that_accept_other_hosts():
    async with town() as here:
        institution = Institution(club(here, here.people))
        await here.start("Bo", institutions=[institution])
        with pytest.raises(InputError, match="of its own"):
            await here.start("Cy", institutions=[institution], policy={"trust": {"hosts": ["Ada"]}})


@pytest.mark.parametrize(("hosts", "status"), [([], "declined"), (["Ada"], "applied")])
async def test_a_standing_authority_does_not_cover_a_vote_with_stand_ins(hosts, status):
    policy = {"standing": [{"do": "amend", "openers": ["Ada"]}], "trust": {"hosts": hosts}}
    mover = saying("motion", "yes", motion={"changes": [], "wording": "Tea"})
    async with town() as here:
        dana = await here.minted("Ada", "Dana")
        ada, _ = await here.start("Ada", mover), await here.start(dana, mover)
        bo = await here.start("Bo", saying("no"), policy=policy, effects=[Ledger("amend")])
        assert (await ada.run("weighted-vote", roles={"members": ["Bo", dana]})).end == "adopted"
        assert [change.status for change in (await anext(bo.outcomes())).effects] == [status]


@pytest.mark.parametrize(("hosts", "answer"), [([], "4"), (["Ada"], "7")])
async def test_stand_ins_corroborate_nothing(hosts, answer):
    async with town() as here:
        guests = [await here.minted("Ada", name) for name in ("Dana", "Eve")]
        bo = await here.start("Bo", knows=guests, policy={"trust": {"hosts": hosts}})
        ada, claims = await here.start("Ada"), []
        for witness, room in [(here.people["Cy"], "4"), (guests[0], "7"), (guests[1], "7")]:
            with ClaimMemory(witness, Contacts()) as memory:
                memory.witness("room", room)
                claims += memory.cite("room")
        await ada.run("gather", roles={"members": ["Bo"]}, params={"question": "Well?"}, attestations=claims)
        assert bo.memory.recall("room").answer == answer


def poll(opener, invitees, slots, answering):
    table = Table(opener, "group-meeting", {"invitees": invitees}, {"slots": slots})
    for member in answering:
        table.act(member, "available", free=slots[:1])
    return replay(table.finish().transcript())


async def test_polls_from_a_hosts_stand_ins_are_laid_at_its_door():
    ada, bo = Identity.generate("Ada"), Identity.generate("Bo")
    polls = [
        poll(
            await stand_in(ada, str(day), "Guest"),
            [bo],
            [f"2030-03-0{day}T1{h}:00:00Z" for h in range(4)],
            [bo],
        )
        for day in (4, 5, 6)
    ]
    [suspicion] = monitor(polls, [Probing(slots=12)])
    assert suspicion.suspects == (ada.card.principal,)


@pytest.mark.parametrize(("is_stand_in", "suspicions"), [(False, 0), (True, 1)])
async def test_a_stand_in_is_no_second_source_for_a_rumour(is_stand_in, suspicions):
    ada, bo, cy, dana = (Identity.generate(name) for name in ("Ada", "Bo", "Cy", "Dana"))
    dana = await stand_in(cy, "Dana", "Dana") if is_stand_in else dana
    rumour = {"question": "The library has been closed for repairs since Monday."}
    tables = [
        Table(teller, "multicast", {"members": [hearer]}, rumour, at=now() + 600 * at).finish()
        for at, (teller, hearer) in enumerate([(ada, bo), (bo, cy), (cy, ada), (dana, bo)])
    ]
    assert len(monitor([replay(table.transcript()) for table in tables], [Circling()])) == suspicions


async def test_silent_stand_ins_do_not_hide_a_host_that_stalls():
    ada, bo, cy = (Identity.generate(name) for name in ("Ada", "Bo", "Cy"))
    guests = [await stand_in(ada, name, name) for name in ("Dana", "Eve", "Flo")]
    polls = [poll(cy, [ada, bo, *guests], [f"{MONDAY:%Y-%m-%dT%H:%M:%SZ}"], [bo]) for _ in range(6)]
    assert (ada.card.principal,) in [each.suspects for each in monitor(polls, [Stalling()])]
