"""What cannot be brought under a charter is refused before any conversation opens."""

from hashlib import sha256

import pytest

from social_harness import Harness, InputError, Refused
from social_harness.institutions import Charter, Institution
from social_harness.institutions._governance._notices import Piece
from tests.institutions.table import RELAY, pid
from tests.institutions.test_institution import (
    ADA,
    BO,
    CY,
    DI,
    TEAM,
    barred,
    convict,
    hold,
    running,
    the_relay,
)

CHARTER = Charter.of(
    "The club",
    members=TEAM,
    offices={
        "court": {"holders": ["Cy"], "scopes": ["warn", "restrict", "suspend"]},
        "porter": {"holders": ["Di"], "scopes": ["warn"]},
    },
    procedures={"relays": [RELAY.id]},
    clauses={"dues": "Ten a year."},
)


@pytest.fixture
def club():
    return Institution(CHARTER)


@pytest.mark.parametrize(
    ("asked", "error", "why"),
    [
        ({"measure": "suspnd"}, InputError, "did you mean 'suspend'"),
        ({"measure": "restrict", "norms": ["gathr"]}, InputError, "did you mean 'gather'"),
        ({"measure": "restrict"}, Refused, "lists the norms that it bars"),
        ({"measure": "suspend", "norms": ["gather"]}, Refused, "no other measure lists any"),
        ({"measure": "revoke"}, Refused, "no office has revoke"),
        ({"measure": "warn"}, InputError, "office= one of: court, porter"),
        ({"measure": "suspend", "office": "porter"}, Refused, "scopes"),
    ],
)
def test_a_complaint_that_cannot_be_heard(club, asked, error, why):
    with pytest.raises(error, match=why):
        club.complaint(ADA, BO, "Probing.", lasts="1d", **asked)


def test_a_complainant_chooses_among_the_offices_that_have_the_power(club):
    motion = club.complaint(ADA, BO, "Probing.", measure="warn", lasts="1d", office=" Porter")
    club.record(hold(motion, ADA, {DI: "uphold"}).transcript())
    assert [(each.office, list(each.judges)) for each in club.sanctions] == [("porter", [pid(DI)])]


def test_there_is_no_appeal_unless_the_charter_gives_one(club):
    with pytest.raises(Refused, match="no appeal from the office court"):
        club.appeal(convict(club).id, "Unfair.")


@pytest.mark.parametrize(
    ("wording", "why"),
    [
        ('name = "My club"', "keeps its name"),
        ("", "changes nothing"),
        ('clauses.Dues = "Ten  a year."', "changes nothing"),
        ("offices.potter.holders = []", "needs a holder"),
        ("procedures.longest = 0.2", "from 1 second to 36,500 days"),
        ("".join(f'members.{name} = ""\n' for name in TEAM), "1 to 500 members"),
    ],
    ids=range(6),
)
def test_an_amendment_that_cannot_be_put(club, wording, why):
    with pytest.raises(InputError, match=f"^the wording.*{why}"):
        club.amendment(wording)


def test_a_vote_on_a_wording_that_cannot_be_put_has_no_force(club):
    motion, wording = club.amendment("procedures.longest = 2"), "procedures.longest = 0.2"
    motion["params"] |= {"wording": wording, "wording_hash": sha256(wording.encode()).hexdigest()}
    with pytest.raises(Refused, match="from 1 second"):
        club.record(hold(motion, ADA, dict.fromkeys(TEAM.values(), "yes")).transcript())
    assert club.charter == CHARTER


def test_an_abolished_office_hears_no_more_cases(club):
    ayes = dict.fromkeys(TEAM.values(), "yes")
    club.record(hold(club.amendment("offices.porter.holders = []"), ADA, ayes).transcript())
    assert list(club.charter.offices) == ["court"]
    assert club.complaint(ADA, BO, "Probing.", measure="warn", lasts="1d")["roles"]["judges"] == [pid(CY)]


def test_with_nothing_decided_there_is_no_notice(club):
    assert list(club.notices(ADA)) == []


async def test_a_piece_beyond_the_last_does_not_spoil_a_notice(club):
    data = b"".join((case := convict(club)).transcript().lines())
    pieces = [(0, data[:100]), (2, b"noise"), (1, data[100:])]
    signed = [ADA.sign(Piece(CHARTER.hash, case.id, index, 2, part)) for index, part in pieces]
    async with running(CHARTER, the_relay(), "Ada", "Flo") as ((ada, _), law):
        await ada.run("notice", roles={"readers": ["Flo"]}, attestations=signed)
        assert barred(law["Flo"])


async def test_a_decision_that_cannot_be_stored_is_not_passed_over_in_silence(club, tmp_path, caplog):
    convict(club)
    (tmp_path / "decisions").write_text("A file, where the folder should be.")
    async with (
        running(CHARTER, relay := the_relay(), "Ada") as ([ada], _),
        Harness(DI, relay=relay, contacts=TEAM, institutions=[Institution(CHARTER, tmp_path)]),
    ):
        await ada.run(**next(club.notices(ADA, "Di")))
    (error,) = (record.exc_info[1] for record in caplog.records if record.levelname == "ERROR")
    assert str(tmp_path / "decisions") in str(error)
