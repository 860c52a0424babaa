import base64
import json
from functools import cache

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from social_harness import Identity, InputError, Move, VirtualClock, audit
from social_harness._conversation._transcript import Export, Footer
from social_harness._json import decode, encode
from social_harness.messaging._internal import Entry
from tests.institutions.table import Table
from tests.runtime.society import meet, people, society, willing


@cache
def recorded(kind):
    """The members, and the lines of a transcript with a timeout, or with opened private fields."""

    async def secretive(turn):
        return Move("reply", value=f"the secret of {turn.me}")

    async def main():
        if kind == "meeting":
            async with society(willing, willing, willing, ..., team=team) as (ada, *others):
                return await meet(ada, *others, quorum=2)
        async with society(None, secretive, secretive, None, team=team) as (ada, *_):
            return (await ada.gather(["Bo", "Cy"], "Tell me")).outcome

    team = people(4)
    transcript = VirtualClock().run(main).transcript
    return team, [line.decode() for line in transcript.lines(reveal=True)], transcript


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    path = tmp_path_factory.mktemp("audit") / "transcript.jsonl"

    def run(lines):
        path.write_text("".join(lines))
        return audit(path)

    return run


def passes(check, lines):
    try:
        report = check(lines)
    except InputError:
        return False
    assert report.findings or (report.sound and report.complete)
    return report.sound and report.complete


def leaves(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from leaves(value[key], (*path, key))
    else:
        yield path, value


def changed(line, path, new):
    node = document = json.loads(line)
    for key in path[:-1]:
        node = node[key]
    node[path[-1]] = new
    return json.dumps(document) + "\n"


KINDS = st.sampled_from(["meeting", "gather"])


@pytest.mark.parametrize("kind", ["meeting", "gather"])
def test_an_untouched_transcript_passes_however_it_was_saved(kind, check):
    lines = recorded(kind)[1]
    respaced = [json.dumps(json.loads(line), sort_keys=True) + "\r\n" for line in lines]
    assert passes(check, lines)
    assert passes(check, ["\ufeff", *respaced, "\r\n"])
    assert passes(check, [*lines[:-1], lines[-1].strip()])


@settings(max_examples=400)
@given(KINDS, st.data())
def test_no_changed_value_passes(check, kind, data):
    lines = list(recorded(kind)[1])
    number = data.draw(st.integers(0, len(lines) - 1))
    path, old = data.draw(st.sampled_from(list(leaves(json.loads(lines[number])))))
    if isinstance(old, str):
        at = data.draw(st.integers(0, len(old) - 1))
        new = old[:at] + data.draw(st.sampled_from(["", *"0aAZ9 +/=", old[at] * 2])) + old[at + 1 :]
    else:
        new = old + data.draw(st.sampled_from([-1000, -1, 1, 60000]))
    assume(new != old and not same_bytes(old, new))
    assume((path, new) != (("version",), 2))  # nobody signs it: it only says which releases can read the file
    lines[number] = changed(lines[number], path, new)
    assert not passes(check, lines)


def same_bytes(old, new):
    """Base64's last character has spare bits, so two spellings can be one value."""
    try:
        return base64.b64decode(old, validate=True) == base64.b64decode(new, validate=True)
    except (TypeError, ValueError):
        return False


@settings(max_examples=200)
@given(KINDS, st.sampled_from(["remove", "move", "replay", "cut", "forge"]), st.booleans(), st.data())
def test_no_removed_reordered_replayed_or_forged_entry_passes(check, kind, attack, renumber, data):
    team, original, _ = recorded(kind)
    header, *entries, footer = original
    one, other = (data.draw(st.integers(0, len(entries) - 1)) for _ in range(2))
    if attack == "remove":
        del entries[one]
    elif attack == "move":
        assume(one != other)
        entries.insert(other, entries.pop(one))
    elif attack == "replay":
        entries.insert(other, entries[one])
    elif attack == "cut":
        del entries[one:]
    else:  # even a member, with its real key, cannot add to a log or replace its own entry
        author = data.draw(st.sampled_from([*team, Identity.generate("Mallory")]))
        entry = Entry(check(original).conversation, "decline", 1, json.loads(entries[0])["head"])
        forged = changed(entries[one], ["entry"], json.loads(encode(author.sign(entry))))
        entries[one : one + data.draw(st.integers(0, 1))] = [forged]
    if renumber:
        entries = [changed(line, ["seq"], seq) for seq, line in enumerate(entries)]
    assert not passes(check, [header, *entries, footer])


@pytest.mark.parametrize(
    ("lie", "why"),
    [
        ({"end": "unbooked"}, "claims the end 'unbooked'"),
        ({"end": None}, "claims the end None"),
        ({"head": "0" * 64}, "signed other entries"),
        ({"opened": "0" * 64}, "or private fields"),
    ],
)
def test_an_exporter_cannot_sign_a_false_footer(check, lie, why):
    team, (*lines, last), _ = recorded("meeting")
    footer = decode(last, Footer)
    false = replace(footer, export=team[0].sign(replace(footer.export.verify(Export), **lie)))
    report = check([*lines, encode(false).decode()])
    assert (report.sound, report.end) == (False, None)
    assert why in report.findings[0].why


def test_an_exporter_cannot_add_an_entry_that_the_relay_never_took(check):
    ada, bo = people(2)
    table = Table(ada, "multicast", {"members": [bo]}, {"question": "Well?"})
    receipt = json.loads(list(table.transcript().lines())[-1])["receipt"]
    *lines, footer = (line.decode() for line in table.finish().transcript().lines())
    report = check([*lines, changed(footer, ["receipt"], receipt)])
    assert (report.sound, report.findings[0].entry) == (False, 1)
    assert "receipt does not cover it" in report.findings[0].why


def test_nothing_may_follow_the_footer(check):
    lines = recorded("meeting")[1]
    report = check([*lines, *recorded("gather")[1]])
    assert (report.sound, report.findings[0].why) == (False, f"line {len(lines) + 1} comes after the footer")


def test_an_endless_line_is_refused_with_its_number(check):
    with pytest.raises(InputError, match=r"jsonl:2: the line is longer than the limit"):
        check([recorded("meeting")[1][0], "x" * (9 << 20)])


def test_the_first_bad_entry_is_named(check):
    lines = list(recorded("meeting")[1])
    for number in (3, 5):
        lines[number] = changed(lines[number], ["time"], json.loads(lines[number])["time"] + 1)
    finding = check(lines).findings[0]
    assert (finding.kind, finding.entry) == ("unsound", 2)
    assert "time" in finding.why


def test_a_file_that_is_cut_off_is_incomplete_and_not_unsound(check):
    text = "".join(recorded("meeting")[1])
    for length in range(text.index("\n") + 1, len(text) - 1, 397):
        report = check([text[:length]])
        assert (report.sound, report.complete) == (True, False)


def test_private_fields_stay_closed_unless_the_exporter_opens_them(check):
    transcript = recorded("gather")[2]
    closed = [line.decode() for line in transcript.lines()]
    assert passes(check, closed)
    assert "secret of" not in "".join(closed)
    assert b"".join(transcript.lines(reveal=lambda seq, field: seq == 1)).count(b"secret of") == 1


def test_the_command(cli, tmp_path):
    good, bad, other = (tmp_path / name for name in ("good.jsonl", "bad.jsonl", "notes.txt"))
    lines = recorded("meeting")[1]
    good.write_text("".join(lines))
    bad.write_text("".join(lines[:2] + lines[3:]))
    other.write_text("Dear diary\n")
    result = cli("audit", good, "--json")
    assert result.code == 0
    assert result.json.items() >= {"sound": True, "complete": True, "end": "booked", "findings": []}.items()
    result = cli("audit", good, bad)
    assert result.code == 1
    assert "entry 1" in result.out
    (empty := tmp_path / "empty").mkdir()
    for unreadable in (other, tmp_path / "missing.jsonl", empty):
        result = cli("audit", unreadable)
        assert result.code == 2
        assert unreadable.name in result.err
