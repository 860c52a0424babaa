"""Joining a team and staying in it. Agents run in this process, and commands are typed in a thread."""

import re
import shlex
import shutil
import textwrap
from contextlib import AsyncExitStack, asynccontextmanager, closing
from functools import partial
from pathlib import Path

import anyio
import pytest

from social_harness import Contacts, Identity, InputError, Principal, Refused
from social_harness._clock import now
from social_harness.daily import Home, open_harness
from social_harness.daily._team import Upkeep, renew_if_due
from social_harness.daily._team._letters import Letter, post
from social_harness.identity._internal import fingerprint, stand_in
from social_harness.messaging import Relay, serve
from tests.daily.guests import GINA, Mailbox

pytestmark = [pytest.mark.realtime, pytest.mark.slow]

DAY = 86_400
RUN_RENEWAL = Upkeep._run_renewal


class Office:
    """A relay, and a folder for each person, which is named after them."""

    def __init__(self, folder, cli, relay, url):
        self.folder, self.cli, self.relay, self.url = folder, cli, relay, url

    def home(self, name):
        return Home(self.folder / name)

    async def type(self, name, *words, code=0):
        result = await anyio.to_thread.run_sync(partial(self.cli, *words, "--home", self.folder / name))
        assert result.code == code, result.err
        return result

    async def new(self, name):
        return (await self.type(name, "id", "new", name, "--relay", self.url, "--tz", "UTC")).out

    async def invite(self, name, *options):
        return (await self.type("Ada", "invite", name, *options)).out

    async def join(self, *names):
        for name in names:
            await self.type(name, "join", await self.invite(name), "--tz", "UTC")

    async def team(self, *names):
        """Ada's team, complete, with every agent stopped."""
        await self.join(*names)
        async with self.running("Ada", *names):
            await self.all_know("Ada", *names)
            await until(
                lambda: all(self.card(n, of).vouchers for n in ("Ada", *names) for of in {*names} - {n})
            )

    @asynccontextmanager
    async def running(self, *names):
        async with AsyncExitStack() as stack:
            yield [await stack.enter_async_context(open_harness(self.home(name))) for name in names]

    async def visit(self, name):
        """Run an agent until it has read its mail and sent its letters."""
        async with self.running(name):
            await anyio.sleep(0.25)

    def known(self, name):
        return {contact.name for contact in self.home(name).contacts()}

    def card(self, name, of):
        return self.home(name).contacts()[of].card

    def own(self, name):
        return self.home(name).identity().card

    def notes(self, name):
        return [record.text for record in self.home(name).history]

    async def all_know(self, *names):
        await until(lambda: all(self.known(name) >= {*names} - {name} for name in names))

    async def write(self, sender, reader, **letter):
        async with self.relay.connect(sender, 0, {}) as connection:
            await post(connection, Letter(**letter), sender, self.own(reader))

    def admit_only_ada(self):
        self.relay.admit = Contacts(vouchers=[self.own("Ada").principal])

    def lose_all_but_the_key(self, name):
        lost = self.home(name).identity()
        shutil.move(self.folder / name, self.folder / "lost")
        (self.folder / name).mkdir()
        shutil.copy(self.folder / "lost/principal.key", self.folder / name)
        return lost


async def until(found):
    with anyio.fail_after(30):
        while not (result := found()):
            await anyio.sleep(0.02)
    return result


@pytest.fixture
def office(tmp_path, cli, monkeypatch):
    """`async with office as it:` has Ada at a relay. Keys are renewed as the inbox does, to save time."""

    async def in_process(upkeep):
        renew_if_due(upkeep._home, upkeep._home.principal())
        return ""

    monkeypatch.delenv("SOCIAL_HARNESS_PASSPHRASE", raising=False)
    monkeypatch.setattr(Upkeep, "_run_renewal", in_process)
    monkeypatch.setattr("social_harness.daily._running.POLL_S", 0.02)

    @asynccontextmanager
    async def opened():
        with closing(Relay()) as relay:
            async with serve(relay, "127.0.0.1:0") as url:
                it = Office(tmp_path, cli, relay, url)
                await it.new("Ada")
                yield it

    return opened()


def shorten(home, lifetime):
    home.principal().agent(lifetime=lifetime).save(home.path / "agent.key", overwrite=True)


async def test_the_manual_brings_five_people_to_a_first_meeting(office, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/teams.md").read_text()
    commands = dict(re.findall(r"(?m)^\w+\$ social-harness (invite|join|agent meet) (.*)$", page)[::-1])
    names = ["Ben", "Cy", "Dee", "Eve"]
    async with office as it:
        monkeypatch.chdir(it.folder)
        it.admit_only_ada()
        for name in names:
            asked, file = commands["invite"].replace("Ben", name).split(" > ")
            Path(file).write_text(await it.invite(asked))
            await it.type(name, "join", *shlex.split(commands["join"]))
        async with it.running(*names, "Ada"):
            await it.all_know("Ada", *names)
            opened = await it.type("Ada", "agent", "meet", *shlex.split(commands["agent meet"]), "--no-wait")
            for name in names:
                await it.type(name, "approvals", "grant", *await until(it.home(name).approvals.waiting))
            for name in ("Ada", *names):
                await until(lambda: any(record.end == "booked" for record in it.home(name).history))  # noqa: B023
        assert opened.code == 0
        records = [record for record in it.home("Ben").history if record.kind in ("contacts", "conversation")]
        assert [record.kind for record in records] == ["contacts"] * 5 + ["conversation"]


async def test_it_completes_though_no_two_agents_ever_run_at_once(office):
    async with office as it:
        await it.type("Ada", "contacts", "add", str(Identity.generate("Doctor").card))
        await it.join("Ben")
        await it.visit("Ada")
        await it.join("Cy")
        with it.home("Ada").editing_contacts() as contacts:
            contacts.add(await stand_in(it.home("Ada").identity(), "g", "Guest"))
        await it.visit("Ada")
        async with it.running("Cy") as [cy]:
            await until(lambda: "Ben" in cy.contacts)
            await cy.start("gather", roles={"members": ["Ben"]}, params={"question": "Lunch?"})
        async with it.running("Ben") as [ben]:  # who finds the introduction and the opening waiting
            verdicts = await until(lambda: [v for v in ben.firewall.verdicts() if v.gate == "admission"])
        assert [verdict.decision for verdict in verdicts] == ["allowed"]
        assert (it.known("Ben"), it.known("Cy")) == ({"Ada", "Cy"}, {"Ada", "Ben"})


async def test_a_bad_invitation_is_refused_and_leaves_nothing(office):
    async with office as it:
        used, withdrawn, replaced = [await it.invite(name) for name in ("Ben", "Cy", "Dee")]
        expired, good = await it.invite("Eve", "--expires", "0.01s"), await it.invite("Dee")
        await it.type("Ben", "join", used)
        await it.type("Ada", "invite", "Cy", "--withdraw")
        middle = len(good) // 2
        for line, code, cause in [
            (used, 1, "used already"),
            (withdrawn, 1, "withdrawn"),
            (replaced, 1, "withdrawn"),
            (expired, 1, "expired"),
            (good[:-40], 2, "damaged"),
            (good[:middle] + "AB"[good[middle] == "A"] + good[middle + 1 :], 2, "damaged"),
            (good.replace("invitation1", "invitation2"), 2, "upgrade"),
            (f"{good}\n{used}", 2, "several"),
            ("missing.txt", 2, "no invitation"),
        ]:
            assert cause in (await it.type("Mal", "join", line, code=code)).err
            assert not (it.folder / "Mal").exists()
        assert "your own" in (await it.type("Ada", "join", good, code=2)).err
        assert "not a time zone" in (await it.type("Dee", "join", good, "--tz", "Mars", code=2)).err
        mail = "Hello Dee,\n\n" + textwrap.indent(textwrap.fill(good, 70) + "\n\nAda", "> ")
        (it.folder / "mail").write_bytes(mail.replace("\n", "\r\n").encode("utf-16"))
        await it.type("Dee", "join", it.folder / "mail")
        await it.visit("Ada")
        assert it.known("Ada") == {"Ben", "Dee"}


async def test_the_organiser_refuses_what_join_could_not_know_to_be_withdrawn(office):
    async with office as it:
        await it.join("Ben")
        await it.type("Ada", "invite", "Ben", "--withdraw")
        await it.visit("Ada")
        await it.visit("Ben")
        assert it.known("Ada") == set() and "was withdrawn" in it.notes("Ben")[-1]


async def test_an_existing_home_joins_and_keeps_its_names_and_removals(office):
    async with office as it:
        await it.type("Ben", "id", "new", "Ben", "--tz", "UTC")  # at the default relay, which it leaves
        await it.type("Ben", "join", await it.invite("Ben"))
        other_cy = Identity.generate("Cy").card
        await it.type("Ben", "contacts", "add", str(other_cy))
        await it.join("Cy", "Dee")
        await it.visit("Ada")
        await it.visit("Ben")
        [twin] = it.known("Ben") - {"Ada", "Cy", "Dee"}
        assert it.card("Ben", "Cy") == other_cy and it.card("Ben", twin).principal == it.own("Cy").principal
        await it.type("Ben", "contacts", "remove", "Dee")
        await it.join("Eve")
        await it.visit("Ada")
        await it.visit("Ben")
        assert it.known("Ben") == {"Ada", "Cy", twin, "Eve"}

        await it.type("Zoe", "id", "new", "Zoe", "--tz", "UTC")
        await it.type("Zoe", "contacts", "add", str(other_cy))
        assert "another relay" in (await it.type("Zoe", "join", await it.invite("Zoe"), code=2)).err
        assert "knows as Ben" in (await it.type("Mal", "join", await it.invite("Ben"), code=1)).err


async def test_only_the_organiser_or_a_contact_who_vouches_introduces(office):
    async with office as it:
        await it.team("Ben", "Cy")
        mal, before = Identity.generate("Mal"), it.notes("Ben")
        forged = {"cards": (mal.card.chain,), "team": {mal.card.principal: "Mal"}}
        narrow = it.home("Ada").identity().delegate("helper", scopes=["gather"])
        for sender in (mal, it.home("Cy").identity(), narrow):
            await it.write(sender, "Ben", **forged)
        await it.write(narrow, "Ben", cards=(narrow.card.chain,))
        await it.visit("Ben")
        assert it.notes("Ben") == before and it.card("Ben", "Ada") == it.own("Ada")
        await it.type("Ben", "contacts", "add", str(it.own("Cy")), "--vouches")
        await it.write(it.home("Cy").identity(), "Ben", **forged)
        await it.visit("Ben")
        assert "Mal" in it.known("Ben")


async def test_a_withdrawn_member_is_shut_out_of_the_relay(office):
    async with office as it:
        it.admit_only_ada()
        await it.team("Ben")
        assert "take your word" in (await it.type("Ben", "invite", "Cy", code=1)).err
        await it.type("Ben", "id", "renew")
        await it.type("Ben", "id", "rotate")
        await it.visit("Ben")  # the voucher has outlived both
        line = (await it.type("Ada", "invite", "Ben", "--withdraw")).out.strip()
        ada = it.own("Ada").principal
        admit = f'revocations = ["{line}"]\n[contacts.ada]\nprincipal = "{ada}"\nvouches = true'
        (it.folder / "admit.toml").write_text(admit)
        it.relay.admit = Contacts.load(it.folder / "admit.toml")
        with pytest.raises(Refused, match="does not admit"):
            await it.visit("Ben")


async def acquainted(it, lifetime="365d"):
    """Ada and Ben, who are in no team and gave each other their cards by hand."""
    await it.new("Ben")
    for name in ("Ada", "Ben"):
        shorten(it.home(name), lifetime)
    await it.type("Ada", "contacts", "add", str(it.own("Ben")))
    await it.type("Ben", "contacts", "add", str(it.own("Ada")))


async def test_two_who_slept_past_their_cards_recover_at_the_next_start(office, monkeypatch):
    monkeypatch.setattr(Upkeep, "_run_renewal", RUN_RENEWAL)
    monkeypatch.setattr(Principal, "load", partial(reads_key, Principal.load, reads := []))
    async with office as it:
        await acquainted(it, "0s")
        renew_if_due(it.home("Ben"), it.home("Ben").principal())  # Ada's agent starts a real process for it
        old, _ = it.own("Ada"), reads.clear()
        async with it.running("Ada", "Ben") as [ada, ben]:
            await until(
                lambda: min(ada.contacts["Ben"].card.expires, ben.contacts["Ada"].card.expires) > now()
            )
        assert it.own("Ada").agent == old.agent and it.own("Ada").expires > now() + 360 * DAY
        assert reads == []
        await it.type("Ben", "contacts", "add", str(old))
        assert it.card("Ben", "Ada") == it.own("Ada")


def reads_key(load, reads, *args, **options):
    reads.append(args)
    return load(*args, **options)


async def test_a_running_agent_warns_and_then_goes_on_with_the_card_that_the_inbox_renews(
    office, monkeypatch, caplog
):
    monkeypatch.setattr(Upkeep, "_run_renewal", RUN_RENEWAL)
    async with office as it:
        await acquainted(it)
        home, principal = it.home("Ben"), it.home("Ben").principal()
        (home.path / "principal.key").unlink()
        principal.agent(lifetime="2s").save(home.path / "agent.key", overwrite=True)
        old = it.own("Ben")
        async with it.running("Ada", "Ben") as [ada, ben]:
            await until(lambda: "card expires on" in caplog.text)
            assert renew_if_due(home, principal) and not renew_if_due(home, principal)
            await until(lambda: now() > old.expires and ada.contacts["Ben"].card == it.own("Ben"))
            opened = await ada.start(
                "gather", roles={"members": ["Ben"]}, params={"question": "Still there?"}
            )
            await until(lambda: ben.firewall.verdicts(opened.id))


async def test_rotations_that_cross_both_arrive_and_a_thief_cannot_undo_one(office):
    async with office as it:
        await acquainted(it)
        stolen = it.home("Ben").identity()
        for name in ("Ada", "Ben"):
            assert "have been told" in (await it.type(name, "id", "rotate")).err
        await it.visit("Ada")
        assert (it.card("Ada", "Ben"), it.card("Ben", "Ada")) == (it.own("Ben"), it.own("Ada"))
        for thief in (stolen, stolen.delegate("Ben")):
            await it.write(thief, "Ada", cards=(thief.card.chain,))
        await it.visit("Ada")
        await it.type("Ada", "contacts", "add", str(stolen.card))
        assert it.card("Ada", "Ben") == it.own("Ben") and it.home("Ada").contacts().revoked(
            stolen.card, now()
        )


@pytest.mark.parametrize("options", [[], ["--everything"]])
async def test_a_revocation_needs_no_agent(office, options):
    async with office as it:
        await acquainted(it)
        await it.type("Ben", "id", "revoke", *options)
        await it.visit("Ada")
        assert "revoked" in (await it.type("Ada", "contacts", "list")).out
        assert it.notes("Ada") == ["Ben has revoked the key of their agent."]
        with pytest.raises(InputError, match="revoked"):
            await it.visit("Ben")


@pytest.mark.parametrize(("who", "told"), [("Ben", "Cy"), ("Ada", "Ben")])
async def test_after_a_recovery_one_member_brings_back_the_team(office, who, told):
    async with office as it:
        await it.team("Ben", "Cy")
        lost, others = it.lose_all_but_the_key(who), {"Ada", "Ben", "Cy"} - {who}
        for command in (f"id new {who}", "id show", "agent run", "contacts list", "id revoke"):
            assert "id recover" in (await it.type(who, *command.split(), code=2)).err
        lines = (await it.type(who, "id", "recover", "--relay", it.url, "--tz", "UTC")).out
        await it.type(told, "contacts", "add", lines)
        async with it.running("Ada", "Ben", "Cy"):
            await it.all_know("Ada", "Ben", "Cy")
            await until(lambda: all(it.card(other, who).agent == it.own(who).agent for other in others))
            await it.join("Dee")
            await until(lambda: "Dee" in it.known("Ben") & it.known("Cy"))
        for other in others:
            contacts = it.home(other).contacts()
            assert contacts.revoked(lost.card, now()) and not contacts.revoked(it.own(who), now())
            assert contacts.revoked((await stand_in(lost, "g", "Guest")).card, now())
        await it.type("lost", "id", "renew")  # the old computer turns up
        assert contacts.revoked(it.own("lost"), now())


async def test_a_fresh_invitation_recovers_even_at_a_relay_that_admits_few(office):
    async with office as it:
        it.admit_only_ada()
        await it.team("Ben", "Cy")
        lost = it.lose_all_but_the_key("Ben")
        await it.join("Ben")
        async with it.running("Ada", "Ben", "Cy"):
            await it.all_know("Ada", "Ben", "Cy")
            await until(lambda: it.home("Cy").contacts().revoked(lost.card, now()))


async def test_an_invitation_outlives_its_organisers_keys(office):
    async with office as it:
        line = await it.invite("Ben")
        await it.type("Ada", "id", "rotate")
        await it.type("Ben", "join", line)
        await it.visit("Ada")
        assert it.known("Ada") == {"Ben"} and it.card("Ben", "Ada") == it.own("Ada")


async def test_a_narrower_card_of_a_contacts_cannot_be_passed_off_as_its_new_one(office):
    async with office as it:
        await it.team("Ben", "Cy")
        before, ben = it.card("Cy", "Ben"), it.home("Ben").principal()
        narrow = [ben.agent(scopes=[scope]).card.chain for scope in ("team", "gather")]
        for chain in narrow:
            await it.write(it.home("Ada").identity(), "Cy", cards=(chain,))
            await it.visit("Cy")
        assert it.card("Cy", "Ben") == before


async def test_a_member_who_was_taken_out_does_not_stay_by_writing_first_after_a_recovery(office):
    async with office as it:
        await it.team("Ben", "Cy")
        await it.type("Ada", "invite", "Cy", "--withdraw")
        await it.visit("Ada")
        await it.visit("Ben")
        it.lose_all_but_the_key("Ada")
        await it.type("Ada", "id", "recover", "--relay", it.url, "--tz", "UTC")
        cy = it.own("Cy")
        await it.write(it.home("Cy").identity(), "Ada", cards=(cy.chain,), yours={cy.principal: "Cy"})
        await it.visit("Ada")
        with it.home("Ben").editing_contacts() as contacts:
            contacts.add(it.own("Ada"))
        async with it.running("Ada", "Ben"):
            await it.all_know("Ada", "Ben")
        listed = (await it.type("Ada", "invite", "--list")).out
        assert "Ben" in listed and "Cy" not in listed


async def test_an_introduction_for_which_no_name_is_left_spoils_nothing_else(office):
    async with office as it:
        await it.team("Ben")
        cards = [Identity.generate(name).card for name in "abcd"]
        digits = fingerprint(cards[2].principal).replace(" ", "")
        team = dict(zip((each.principal for each in cards), [digits, digits[:4], "", "Dee"], strict=True))
        await it.write(it.home("Ada").identity(), "Ben", cards=tuple(each.chain for each in cards), team=team)
        await it.visit("Ben")
        assert it.known("Ben") == {"Ada", digits, digits[:4], "Dee"}


async def test_on_a_closed_relay_only_the_organiser_has_guests(office):
    async with office as it:
        it.admit_only_ada()
        await it.team("Ben")
        with Mailbox() as mailbox:
            for name in "Ada", "Ben":
                with (it.folder / name / "agent.toml").open("a") as file:
                    file.write(f'\n[mail]\nurl = "{mailbox.url}"\nsender = "agent@example.org"\n')
            async with it.running("Ada", "Ben"):
                refused = await it.type("Ben", "agent", "ask", GINA, "Tea?", "--no-wait", code=1)
                assert "does not admit" in refused.err and not mailbox.messages
                await it.type("Ada", "agent", "ask", GINA, "Tea?", "--no-wait")
                await until(lambda: mailbox.tokens)
