"""Attaching and fetching between real harnesses."""

import copy
import io
import os
import pickle
import sqlite3
from contextlib import closing
from dataclasses import asdict, dataclass

import anyio
import pytest

from social_harness import Attachment, Harness, InputError, Invalid, Move, Refused, Relay
from social_harness._conversation import Act, Replica, Writer
from social_harness.messaging import Quota
from social_harness.messaging._internal import Courier, Log
from tests.attachments.town import (
    ASK,
    DEAL,
    FILE_IT,
    PRIVATE,
    SEALED,
    SHOW,
    echo,
    files,
    needs_cipher,
    passing,
    policy,
    run,
    sending,
    text,
    town,
)
from tests.runtime.society import Ledger, people

pytestmark = needs_cipher

PAPER = b"On herons. " * 100_000


async def test_a_file_goes_out_with_the_opening_and_stays_out_of_the_prompt(tmp_path):
    (tmp_path / "paper.txt").write_bytes(PAPER)
    paper = Attachment.of(tmp_path / "paper.txt")
    prompts = []

    async def reader(turn):
        prompts.append(turn.prompt)
        await turn.params["file"].save(tmp_path / turn.me)
        return Move("send", file=text(f"{turn.me} has read it"))

    async with town(None, reader, reader) as (ada, bo, cy):
        outcome = await run(SHOW, ada, bo, cy, file=paper)
        assert outcome.params == {"file": paper}
        assert await outcome.params["file"].read() == PAPER
        assert await files(outcome)["Cy"].read() == b"Cy has read it"
    assert (tmp_path / "Bo").read_bytes() == (tmp_path / "Cy").read_bytes() == PAPER
    assert f'"file": {{"hash":"{paper.hash}","size":1100000,"type":"text/plain"}}' in prompts[0]
    assert "herons" not in prompts[0]
    with pytest.raises(InputError, match="has stopped"):
        await files(outcome)["Cy"].read()


async def test_the_relay_learns_neither_the_content_nor_its_hash(tmp_path):
    paper = Attachment.of(PAPER, "text/plain")
    with closing(Relay(tmp_path / "relay.db")) as relay:
        async with town(None, sending(paper), relay=relay) as (ada, bo):
            await run(SHOW, ada, bo, file=paper)
    stored = (tmp_path / "relay.db").read_bytes()
    assert len(stored) > 2 * len(PAPER)
    for secret in b"herons", paper.hash.encode(), bytes.fromhex(paper.hash), b"text/plain":
        assert secret not in stored


async def watch(relay, identity):
    """A member's view of its first conversation, after each entry that there is so far."""
    async with relay.connect(identity, 0, {}) as connection:
        first, *records = (await connection.receive()).records
    replica = Replica(Log(first), identity)
    for record in records:
        yield replica.apply(record), replica


async def test_a_private_attachment_is_closed_even_to_a_member_who_guesses_it():
    bid, relay = text("I bid 7"), Relay()
    async with town(None, sending(bid), passing, relay=relay) as (ada, bo, cy):
        assert await files(await run(PRIVATE, ada, bo, cy))["Bo"].read() == b"I bid 7"
        assert files(await anext(cy.outcomes())) == {}
        async for event, replica in watch(relay, cy.identity):
            assert not replica.attached.of(bid) and not (event.act and event.act.keys)


async def test_a_sealed_attachment_opens_with_the_reveal():
    bid, relay = text("I bid 7"), Relay()
    async with town(None, sending(bid), passing, relay=relay) as (ada, bo, cy):
        await run(SEALED, ada, bo, cy)
        assert await files(await anext(cy.outcomes()))["Bo"].read() == b"I bid 7"
        known = [(event.kind, bool(seen.attached.of(bid))) async for event, seen in watch(relay, cy.identity)]
    assert (known[:2], known[3]) == ([("commit", False)] * 2, ("act", True))


async def test_each_reader_gets_only_the_key_to_its_own_part():
    parts, relay = {"Bo": text("for Bo"), "Cy": text("for Cy")}, Relay()
    async with town(lambda turn: Move("deal", files=parts), None, None, relay=relay) as (ada, bo, cy):
        await run(DEAL, ada, bo, cy)
        [said] = (await anext(cy.outcomes())).history
        assert await said.fields["files"]["Cy"].read() == b"for Cy"
        event, _ = await anext(watch(relay, cy.identity))
    assert [list(secret.keys) for secret in event.opened] == [[parts["Cy"].hash]]


async def test_a_handler_fetches_an_effects_argument():
    class Archive(Ledger):
        async def apply(self, effect):
            self.applied.append(await effect.args["file"].read())

    rules = policy(limits=[{"do": "store", "times": 5}])
    async with town(None, passing, effects=[archive := Archive("store")], policy=rules) as (ada, bo):
        await run(FILE_IT, ada, bo, file=text("minutes"))
        [change] = (await anext(bo.outcomes())).effects
        assert (change.status, archive.applied) == ("applied", [b"minutes"])
        assert await change.args["file"].read() == b"minutes"


# Passing on.


async def test_a_model_passes_on_what_its_turn_shows():
    async with town(None, echo) as (ada, bo):
        assert await files(await run(SHOW, ada, bo, file=text("draft")))["Bo"].read() == b"draft"


async def test_a_collective_refuses_an_attachment_which_it_would_send_without_its_bytes():
    @dataclass
    class Report:
        file: Attachment

    async def replying(turn):
        refusals.append(turn.refused)
        return None if turn.refused else {"act": "reply", "value": Report(text("draft"))}

    refusals = []
    async with town(None, replying) as (ada, _):
        assert (await ada.gather(["Bo"], "Your report?", reply=Report)).silent == ["Bo"]
        with pytest.raises(InputError, match=r"only a norm's `attachment\(n\)` can carry"):
            await ada.scatter({"Bo": [text("draft")]}, "Read this")
    assert "can carry an attachment" in refusals[1]


async def test_a_copy_that_was_passed_on_outlasts_the_first_conversation():
    async with town(None, sending(text("draft")), passing, relay=Relay(retention="10d")) as (ada, bo, cy):
        draft = files(await run(PRIVATE, ada, bo))["Bo"]
        await anyio.sleep(8 * 86_400)
        await run(SHOW, ada, cy, file=draft)
        await anyio.sleep(8 * 86_400)
        await ada.gather([cy.identity], "Any entry makes the relay tidy up.")
        assert await (await anext(cy.outcomes())).params["file"].read() == b"draft"
        with pytest.raises(Refused, match="the relay's retention has passed"):
            await draft.read()


async def test_a_model_passes_on_what_an_earlier_conversation_showed_even_after_a_restart(tmp_path):
    async def recalling(turn):
        if not turn.earlier:
            return {"act": "pass"}
        earlier = turn.earlier[0].params["file"]
        assert await earlier.read() == b"draft"
        return {"act": "send", "file": asdict(earlier)}

    team, relay = people(3), Relay()
    settings = {"relay": relay, "contacts": team, "policy": policy(), "journal": tmp_path / "bo.db"}
    async with town(None, ..., passing, team=team, relay=relay) as (ada, bo, cy):
        async with Harness(team[1], recalling, **settings) as before:
            first = await run(SHOW, ada, bo, file=text("draft"))
            await anext(before.outcomes())
        async with Harness(team[1], recalling, **settings):
            await run(ASK, ada, bo, cy, continues=first.id)
        assert await files(await anext(cy.outcomes()))["Bo"].read() == b"draft"


async def test_a_turn_passes_on_json_into_a_conversation_that_it_opens():
    async def delegating(turn):
        await turn.open(SHOW, roles={"guests": ["Cy"]}, params={"file": asdict(turn.params["file"])})
        return {"act": "pass"}

    async with town(None, delegating, passing) as (ada, bo, cy):
        await run(SHOW, ada, bo, file=text("draft"))
        assert await (await anext(cy.outcomes())).params["file"].read() == b"draft"


async def test_json_names_no_local_file_and_no_attachment_from_elsewhere(tmp_path):
    (path := tmp_path / "diary.txt").write_text("Dear diary")
    local = Attachment.of(path)
    for value in str(path), {"path": str(path)}, asdict(local), asdict(local) | {"_holders": [str(path)]}:
        async with town(None, agent := sending(value), passing) as (ada, bo, cy):
            await run(SHOW, bo, cy, file=local)
            assert files(await run(ASK, ada, bo)) == {}
        assert "is no attachment that we have" in agent.refusals[0]


# What goes wrong.


async def test_a_file_over_a_limit_is_refused_by_name():
    large = Attachment.of(bytes((2 << 20) + 1))
    async with town(None, agent := sending(large), relay=Relay(quota=Quota(attachment_bytes=4))) as (ada, bo):
        with pytest.raises(InputError, match="the file has 2,097,153 bytes, and the limit is 2,097,152"):
            await run(SHOW, ada, bo, file=large)
        with pytest.raises(Refused, match="it has 5 bytes, and this relay takes at most 4"):
            await run(SHOW, ada, bo, file=text("12345"))
        await run(ASK, ada, bo)
    assert "the limit is 2,097,152" in agent.refusals[0]


async def test_a_file_that_changed_or_went_is_not_sent(tmp_path):
    (path := tmp_path / "notes.txt").write_text("one")
    notes = Attachment.of(path)
    async with town(None, passing) as (ada, bo):
        path.write_text("two")
        with pytest.raises(Invalid, match="its content has another hash"):
            await run(SHOW, ada, bo, file=notes)
        path.unlink()
        with pytest.raises(InputError, match=r"notes\.txt: cannot read it"):
            await run(SHOW, ada, bo, file=notes)
        assert not bo.firewall.verdicts()


async def cheat(relay, identity, stated, content=None, keyed=True):
    """Answers with no harness: it states one attachment, and uploads other content or none."""
    async with relay.connect(identity, 0, {}) as connection:
        replica, key = Replica(Log((await connection.receive()).records[0]), identity), os.urandom(32)
        if content is not None:
            await Courier(relay, identity, os.urandom).upload(
                replica.id, key, len(content), io.BytesIO(content)
            )
        writer = Writer(replica, identity, os.urandom)
        act = writer.draft("send", {"file": asdict(stated)}, {stated.hash: key} if keyed else {})
        await connection.append(writer.say(act))


@pytest.mark.parametrize(
    ("how", "error", "message"),
    [
        ({"content": b"false"}, Invalid, "its content has another hash, fcbcf165908d, than the one that was"),
        ({"content": b"much longer"}, Invalid, "of another size than the log states"),
        ({}, Refused, "the relay does not have it: it was never uploaded"),
        ({"keyed": False}, Refused, "no key to its bytes came with it"),
    ],
)
async def test_a_false_or_missing_attachment_is_an_error_and_leaves_no_file(how, error, message, tmp_path):
    (tmp_path / "kept").write_text("as it was")
    async with town(None, ..., relay=(relay := Relay())) as (ada, bo):
        conversation = await ada.start(ASK, roles={"guests": ["Bo"]})
        await cheat(relay, bo.identity, stated := text("truth"), **how)
        file = files(await conversation.outcome())["Bo"]
        for fetch in file.read, lambda: file.save(tmp_path / "new"), lambda: file.save(tmp_path / "kept"):
            with pytest.raises(error, match=f"the attachment {stated.hash[:12]}: .*{message}"):
                await fetch()
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"kept": "as it was"}


async def test_naming_a_file_first_with_a_false_key_does_not_spoil_it_for_its_true_author():
    async def late(turn):
        await anyio.sleep(10)
        return Move("send", file=text("truth"))

    async with town(None, ..., late, relay=(relay := Relay())) as (ada, bo, _):
        conversation = await ada.start(ASK, roles={"guests": ["Bo", "Cy"]})
        await cheat(relay, bo.identity, text("truth"), b"false")
        assert await files(await conversation.outcome())["Cy"].read() == b"truth"


async def test_keys_in_a_conversation_of_the_first_version_count_for_nothing():
    """A released member cannot read such an act, and all must agree."""
    async with town(None, ..., relay=(relay := Relay())) as (ada, bo):
        conversation = await ada.start("all-gather", roles={"members": ["Bo"]}, params={"question": "Well?"})
        async with relay.connect(bo.identity, 0, {}) as connection:
            replica = Replica(Log((await connection.receive()).records[0]), bo.identity)
            act = Act("reply", {"value": "Yes"}, keys={"0" * 64: bytes(32)})
            await connection.append(Writer(replica, bo.identity, os.urandom).say(act))
        await conversation.outcome()
        event, _ = await anext(watch(relay, ada.identity))
    assert event.ignored == "version 1 of the fold has no attachments"


async def test_a_stop_between_the_upload_and_the_move_costs_only_another_call(tmp_path):
    async def stop(request):
        asked.set()
        await anyio.sleep_forever()

    team, asked = people(2), anyio.Event()
    with closing(Relay(tmp_path / "relay.db")) as relay:
        settings = {"relay": relay, "contacts": team, "journal": tmp_path / "bo.db"}
        async with town(None, ..., team=team, relay=relay) as (ada, _):
            conversation = await ada.start(ASK, roles={"guests": ["Bo"]})
            careful = policy(approvals={"acts": ["send"]})
            async with Harness(team[1], sending(text("first")), policy=careful, approver=stop, **settings):
                await asked.wait()
            async with Harness(team[1], sending(text("second")), policy=policy(), **settings):
                assert await files(await conversation.outcome())["Bo"].read() == b"second"
    with closing(sqlite3.connect(tmp_path / "relay.db")) as db:
        assert db.execute("SELECT count(*) FROM blobs").fetchone() == (2,)


# The value itself.


@pytest.mark.parametrize(
    ("name", "type"),
    [
        ("a.PDF", "application/pdf"),
        ("a.md", "text/markdown"),
        ("a.txt.gz", "application/octet-stream"),
        ("a", "application/octet-stream"),
    ],
)
def test_the_type_is_guessed_from_the_name(name, type, tmp_path):
    (tmp_path / name).write_bytes(b"")
    assert Attachment.of(tmp_path / name).type == type


def test_what_is_no_file_or_no_type_is_named(tmp_path):
    for arguments, message in [
        ([tmp_path], "this is not a file"),
        ([tmp_path / "absent"], "absent: cannot read it"),
        (["Some text\0"], "is not a path"),
        ([7], "made from a path or bytes"),
        ([b"", "PDF"], "'PDF' is not a media type"),
    ]:
        with pytest.raises(InputError, match=message):
            Attachment.of(*arguments)


async def test_a_copy_can_be_fetched_and_a_stored_one_is_only_a_reference():
    note = text("note")
    assert await copy.deepcopy(note).read() == await copy.copy(note).read() == b"note"
    stored = pickle.loads(pickle.dumps(note))
    assert stored == note
    with pytest.raises(Refused, match="only a reference"):
        await stored.read()
