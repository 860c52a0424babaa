"""What a transcript that comes unasked can cost its reader."""

from unittest.mock import Mock

import pytest

from social_harness import Identity, Norm
from social_harness._conversation import Replica
from social_harness._threads import Share
from social_harness.identity._keys import Key
from social_harness.institutions import Institution
from social_harness.institutions._governance import _notices
from social_harness.institutions._governance._notices import PIECE_BYTES, Assembler, Piece
from social_harness.institutions._internal import observe
from tests.institutions.table import Table, pid
from tests.institutions.test_institution import ADA, BO, CY, FLO, TEAM, barred, convict, hold
from tests.institutions.test_motions import CHARTER

EVE = Identity.generate("Eve")
CASE = Norm.load("case").text


@pytest.fixture
def replayed(monkeypatch):
    """The ids of the conversations whose norm was run by somebody with no seat, as an auditor is."""
    ids, init = [], Replica.__init__

    def spy(self, log, reader, *rest):
        if isinstance(reader, bytes):
            ids.append(log.id)
        init(self, log, reader, *rest)

    monkeypatch.setattr(Replica, "__init__", spy)
    return ids


def case(opener=ADA, accused=BO, judge=CY, text=CASE, charter=CHARTER.hash, **options):
    params = Institution(CHARTER).complaint(ADA, BO, "Probing.", measure="suspend", lasts="1d")["params"]
    roles = {"accused": [accused], "judges": [judge]}
    table = Table(opener, Norm.parse(text), roles, params | {"charter": charter}, **options)
    table.timeout()
    table.act(judge, "uphold")
    return table


def data(table):
    return b"".join(table.transcript().lines())


async def told(*transcripts, club=None):
    """An institution that was shown one notice of a stranger's, which carries these."""
    club = club or Institution(CHARTER)
    pieces = [EVE.sign(Piece(CHARTER.hash, f"c{n}", 0, 1, each)) for n, each in enumerate(transcripts)]
    await observe(
        club, "notice", Table(EVE, "notice", {"readers": [FLO]}, {}, attestations=pieces).transcript()
    )
    return club


@pytest.mark.parametrize(
    "wrong",
    [
        {"text": CASE.replace('about = "', 'about = "Mine. ', 1)},
        {"charter": "0" * 64},
        {"relay": Key()},
        {"opener": EVE},
        {"judge": EVE},
    ],
    ids=lambda wrong: next(iter(wrong)),
)
async def test_a_transcript_whose_opening_does_not_fit_the_charter_is_not_replayed(wrong, replayed):
    table = case(**wrong)
    await observe(club := await told(data(table)), "case", table.transcript())
    assert (replayed, club.sanctions) == ([], [])


@pytest.mark.parametrize("text", [CASE, f"# Worded as in another release.\n{CASE}"], ids=["same", "comment"])
async def test_a_decision_is_replayed_once_under_whatever_names_it_comes(text, replayed):
    table = case(text=text)
    assert barred(await told(b"\n", b"noise\nmore\n", data(table), data(table)))
    assert replayed == [table.id]


async def test_a_case_against_somebody_who_is_no_member_travels():
    assert [each.principal for each in (await told(data(case(accused=EVE)))).sanctions] == [pid(EVE)]


async def test_a_decision_under_an_amended_charter_travels_with_the_amendment():
    club = Institution(CHARTER)
    ayes = dict.fromkeys(TEAM.values(), "yes")
    club.record((vote := hold(club.amendment('clauses.dues = "None."'), ADA, ayes)).transcript())
    assert barred(await told(data(vote), data(convict(club))))


async def test_a_notice_that_carries_too_much_is_passed_over(replayed):
    await told(data(case()), bytes(PIECE_BYTES))
    assert replayed == []


def test_the_largest_unfinished_transcript_gives_way(monkeypatch):
    monkeypatch.setattr(_notices, "_UNFINISHED_BYTES_MAX", 10)
    assembler, parts = Assembler(), {"Ada": b"a", "Bo": b"b" * 8, "Cy": b"cc"}
    for sender, part in parts.items():
        assembler.add(sender, Piece("", "", 0, 2, part))
    assert [assembler.add(sender, Piece("", "", 1, 2, b"!")) for sender in parts] == [b"a!", None, b"cc!"]


async def test_a_long_transcript_is_replayed_in_the_share_of_its_sender():
    (table := case()).say(BO, bytes(PIECE_BYTES))
    club, share = Institution(CHARTER), Share()
    share.computing = Mock(wraps=share.computing)
    with share.current():
        await observe(club, "case", table.transcript())
    share.computing.run.assert_called_once()
    assert barred(club)
