"""Checking a file against a transcript."""

import pytest

from social_harness import Invalid, VirtualClock
from social_harness.institutions import provenance
from tests.attachments.town import PRIVATE, SHOW, needs_cipher, run, sending, text, town

pytestmark = needs_cipher


@pytest.fixture
def folder(tmp_path, monkeypatch):
    async def converse():
        async with town(None, sending(text("notes"))) as (ada, bo):
            (await run(SHOW, ada, bo, file=text("paper"))).transcript.save("shown.jsonl")
            private = (await run(PRIVATE, ada, bo)).transcript
            private.save("closed.jsonl")
            private.save("open.jsonl", reveal=True)

    monkeypatch.chdir(tmp_path)
    VirtualClock().run(converse)
    for name in "paper", "notes", "other":
        (tmp_path / name).write_text(name)
    return tmp_path


def test_a_file_is_traced_to_its_entry(folder):
    [paper], [notes] = provenance("shown.jsonl", "paper"), provenance("shown.jsonl", b"notes")
    assert (paper.entry, paper.step, paper.field, paper.type) == (0, None, "file", "text/plain")
    assert (notes.entry, notes.step, notes.member != paper.member) == (1, "answer", True)
    with pytest.raises(Invalid, match=r"no entry attaches a file with the hash [0-9a-f]{64}$"):
        provenance("shown.jsonl", "other")


def test_a_private_attachment_is_traced_only_if_it_was_opened(folder):
    assert provenance("open.jsonl", "notes")
    with pytest.raises(Invalid, match="unless it is in a private field that was left closed"):
        provenance("closed.jsonl", "notes")


def test_a_changed_transcript_vouches_for_no_file(folder, cli):
    opened = (folder / "open.jsonl").read_text()
    (folder / "open.jsonl").write_text(opened.replace(text("notes").hash, text("other").hash))
    with pytest.raises(Invalid, match="not what its author committed to"):
        provenance("open.jsonl", "other")
    assert cli("audit", "open.jsonl", "--attachment", "other", "--json").json["attachments"][0]["found"] == []


def test_the_command_says_who_attached_a_file_and_where(folder, cli):
    code, out, _ = cli(
        "audit", "shown.jsonl", "--attachment", "paper", "--attachment", "notes", "--html", "page"
    )
    assert code == 0
    assert "paper: attached by Ada as `file` in the opening, entry 0 of" in out
    assert "notes: attached by Bo as `file` in step answer, entry 1 of" in out
    shown = f"a file of 5 bytes, of type “text/plain” and hash “{text('paper').hash}”"
    assert shown in out and shown in (folder / "page").read_text()

    code, out, _ = cli("audit", "shown.jsonl", "--attachment", "other")
    assert (code, "other: no entry attaches" in out) == (1, True)
    assert cli("audit", "shown.jsonl", "--attachment", "absent").code == 2
    [checked] = cli("audit", "closed.jsonl", "open.jsonl", "--attachment", "notes", "--json").json[
        "attachments"
    ]
    assert [each["step"] for each in checked["found"]] == ["answer"]
