import json
import os
from types import SimpleNamespace

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from social_harness import Contacts, Identity, InputError, Invalid, Norm, Principal, audit
from social_harness._conversation import Act, Secret
from social_harness._json import encode
from social_harness.firewall import Request
from social_harness.firewall._claim import Claim
from social_harness.identity._keys import Key
from social_harness.institutions import Evidence, review, to_html
from social_harness.institutions._audit._evidence import TwoAnswers, TwoClaims, Violation
from social_harness.messaging._internal import seal
from tests.audit.test_audit import leaves
from tests.institutions.table import RELAY, SLOTS, Table, pid
from tests.institutions.trials import PLANTS, trial
from tests.runtime.society import people

ADA, BO, CY, DI = people(4)


def poll(opener=ADA, invitees=(BO, CY), **more):
    return Table(opener, "group-meeting", {"invitees": list(invitees)}, {"slots": SLOTS, "quorum": 1}, **more)


def office_hours(**offers):
    table = Table(ADA, "office-hours", {"students": [BO, CY, DI]}, {"slots": SLOTS})
    for student in (BO, CY, DI):
        table.act(student, "available", free=offers.get(student.card.name, SLOTS[:2]), note="My secret.")
    return table


def seat(table, *slots):
    table.act(ADA, "allocate", seat=dict(zip(map(pid, (BO, CY, DI)), slots, strict=True)), full=SLOTS[:2])
    return table.finish()


def proved(*transcripts):
    return [(found.principal, found.charge) for found in (e.verify() for e in review(transcripts).evidence)]


def opened(evidence):
    return sorted((s.reader, s.field) for secrets in evidence._exhibit.opened.values() for s in secrets)


@pytest.mark.parametrize(
    "seeds",
    [range(len(PLANTS)), pytest.param(range(len(PLANTS), 6 * len(PLANTS)), marks=pytest.mark.slow)],
    ids=str,
)
@pytest.mark.slow
def test_every_planted_fault_is_pinned_on_its_author(seeds):
    for seed in seeds:
        planted, found, _ = trial(seed, planted=True)
        assert planted == found != set(), f"seed {seed}"


@pytest.mark.parametrize("seeds", [range(8), pytest.param(range(8, 60), marks=pytest.mark.slow)], ids=str)
def test_crashes_resends_and_lateness_convict_nobody(seeds):
    for seed in seeds:
        assert [charge for _, charge in trial(seed, planted=False)[1]] == [], f"seed {seed}"


def test_two_answers_need_only_the_opening_and_themselves(tmp_path):
    table = poll()
    table.act(CY, "available", free=SLOTS)
    second = table.writer(BO).say(Act("available", {"free": []}))
    table.act(BO, "available", free=SLOTS)
    table.append(second)
    (evidence,) = review(table.finish().transcript()).evidence
    evidence.save(path := tmp_path / "evidence.json")
    assert Evidence.load(path).verify().principal == pid(BO)
    assert json.dumps(json.loads(encode(table.records[1].entry.signature))) not in path.read_text()


def test_the_same_answer_twice_and_a_late_one_are_no_fault():
    table = poll()
    late = table.writer(CY).say(Act("available", {"free": []}))
    table.act(BO, "available", free=SLOTS)
    table.act(BO, "available", free=SLOTS)
    table.timeout()
    table.append(late)
    assert audit(table.finish().transcript()).findings == []


def test_an_approval_that_expires_on_the_way_is_no_fault():
    ada = (owner := Principal.generate("Ada")).agent()
    table = poll(ada)
    table.timeout()
    subject = Act("postpone").subject(table.replica(ada).context(owner.id))
    approval = Request(owner.id, subject, "", table.time // 1000 + 5).grant(owner)
    table.say(ada, Act("postpone", approval=approval), after=60)
    report = audit(table.finish().transcript())
    assert (report.end, report.findings) == ("unbooked", [])


def test_a_student_proves_a_seat_that_it_never_offered_and_opens_nothing_else():
    table = seat(office_hours(), SLOTS[3], SLOTS[0], SLOTS[1])
    assert proved(table.transcript(CY)) == []
    for exporter in (BO, ADA):
        (evidence,) = review(table.transcript(exporter)).evidence
        assert (evidence.verify().principal, evidence.verify().charge) == (pid(ADA), "duty")
        assert opened(evidence) == sorted([(pid(ADA), "free"), (pid(BO), "seat")])


def test_a_seat_given_twice_shows_only_when_both_students_compare():
    table = seat(office_hours(), SLOTS[0], SLOTS[0], SLOTS[1])
    assert proved(table.transcript(BO), table.transcript(DI)) == []
    result = review([table.transcript(member) for member in (BO, CY, DI)])
    assert [(finding.principal, finding.charge) for finding in result.findings] == [(pid(ADA), "duty")]
    assert opened(result.evidence[0]) == sorted([(pid(BO), "seat"), (pid(CY), "seat")])


def test_closed_fields_convict_nobody(tmp_path):
    seat(office_hours(), SLOTS[3], SLOTS[0], SLOTS[1]).transcript().save(path := tmp_path / "closed.jsonl")
    assert audit(path).findings == []


@pytest.mark.parametrize("trick", ["another copy", "two commitments", "an empty box"])
def test_a_student_cannot_frame_the_professor(trick):
    """The professor is shown one thing, and the student later opens another."""
    table = Table(ADA, "office-hours", {"students": [BO]}, {"slots": SLOTS})
    context, writer = table.replica(BO).context(pid(BO)), table.writer(BO)
    shown, other = (writer.draft("available", {"free": [slot]}) for slot in SLOTS[:2])
    told, hidden = (Secret(pid(ADA), "free", json.dumps([slot]), os.urandom(16)) for slot in SLOTS[:2])
    part, box = shown.parts[0], {"two commitments": [told], "an empty box": []}.get(trick)
    if box is not None:
        commitments = tuple(secret.commitment(context) for secret in [*box, hidden])
        part = replace(part, commitments=commitments, box=seal(encode(box), ADA.card, context))
    table.say(BO, replace(shown, parts=(part, other.parts[1])))
    given = SLOTS[0] if table.fold.history[0].fields else None
    move = {"seat": {pid(BO): given}, "full": []}
    table.fold.check(pid(ADA), "allocate", move)  # as its own harness would
    table.act(ADA, "allocate", **move)
    table.finish()
    copies = [table.transcript(member) for member in (ADA, BO)]
    if box is not None:
        copies[1]._secrets[1] = (hidden,)
    assert all(copy.audit.sound for copy in review(copies).copies)
    assert pid(ADA) not in dict(proved(*copies))


@pytest.mark.parametrize(("norm", "kind"), [("gather", "private"), ("multicast", "public")])
def test_fields_sent_the_wrong_way_are_a_fault_and_do_not_count(norm, kind):
    table = Table(ADA, norm, {"members": [BO]}, {"question": "Well?"})
    private = Table(ADA, "gather", {"members": [BO]}, {"question": "Well?"})
    parts = private.writer(BO).draft("reply", {"value": "Yes."}).parts
    table.say(BO, Act("reply", {"value": "No."}, parts))
    assert table.fold.end is None
    (finding,) = audit(table.finish().transcript()).findings
    assert (finding.kind, finding.principal) == ("fault", pid(BO))
    assert f"the fields of this step are {kind}" in finding.why


def test_a_reader_does_not_take_a_field_that_is_addressed_to_another():
    table = Table(ADA, "gather", {"members": [BO]}, {"question": "Well?"})
    context, act = table.replica(BO).context(pid(BO)), table.writer(BO).draft("reply", {"value": "Yes."})
    secret = Secret(pid(BO), "value", '"No."', os.urandom(16))
    box, commitments = seal(encode([secret]), ADA.card, context), (secret.commitment(context),)
    parts = (
        replace(p, commitments=commitments, box=box if p.reader == pid(ADA) else p.box) for p in act.parts
    )
    table.say(BO, replace(act, parts=tuple(parts)))
    assert (table.fold.end, table.fold.history[0].fields) == ("done", {})
    assert table.replica(ADA).unread == {("answer", pid(BO))}


def test_declining_twice_is_no_fault_and_withdraws_nobody_else():
    table = poll()
    for _ in range(2):
        table.append(table.writer(BO).sign("decline"))
    assert list(table.fold.speakers) == [pid(CY)]
    assert audit(table.finish().transcript()).findings == []


def test_telling_two_readers_different_things_is_a_fault():
    table = Table(ADA, "office-hours", {"students": [BO]}, {"slots": SLOTS})
    one, other = (table.writer(BO).draft("available", {"free": [slot]}) for slot in SLOTS[:2])
    table.say(BO, replace(one, parts=(one.parts[0], other.parts[1])))
    assert proved(table.transcript(ADA), table.transcript(BO)) == [(pid(BO), "duty")]


@pytest.mark.parametrize(
    ("status", "found"), [("declined", ["unhonoured"]), ("in doubt", []), ("applied", [])]
)
def test_a_commitment_that_was_not_honoured(status, found):
    table = poll(invitees=[BO])
    table.act(BO, "available", free=SLOTS)
    table.act(ADA, "book", slot=SLOTS[0])
    table.report(BO, status)
    assert [finding.kind for finding in audit(table.transcript()).findings] == found
    assert proved(table.transcript()) == [(pid(BO), charge) for charge in found]


SALE = """
version = 2
norm = "sale"
start = "bid"
opener = "seller"
roles = { seller = "one", buyer = "one" }
params = { item = "text(99)", price = "decimal(1, 99)" }

[steps.bid]
by = "buyer"
within = "1m"
acts.buy.fields.amount = "decimal(1, price)"
next = [{ go = "tip" }]

[steps.tip]
by = "buyer"
to = "seller"
within = "1m"
acts.add.fields.extra = "int(1, 9)"
next = [{ go = "sold" }]

[[ends.sold]]
do = "pay"
who = "buyer"
consent = "bid.buy"
args = { to = "seller", amount = "bid.amount", extra = "tip.extra", item = "item" }
"""


def unpaid_sale():
    table = Table(ADA, Norm.parse(SALE), {"buyer": [BO]}, {"item": "A lamp", "price": "60.00"})
    table.act(BO, "buy", amount="40.00")
    table.act(BO, "add", extra=7)
    table.report(BO, "declined")
    return table


@pytest.mark.parametrize("reveal", [False, True])
def test_an_unhonoured_effect_is_given_with_its_public_arguments_and_no_text(cli, tmp_path, reveal):
    unpaid_sale().transcript().save(path := tmp_path / "sale.jsonl", reveal=reveal)
    assert "by Bo: it consented to the effect pay(to=Ada, amount=40.00, …), and" in cli("audit", path).out
    (evidence,) = review(path).evidence
    assert evidence.verify().why.startswith(audit(path).findings[0].why)


def test_the_timeline_spells_decimals_alike_in_parameters_and_fields(cli, tmp_path):
    unpaid_sale().transcript().save(path := tmp_path / "sale.jsonl")
    printed = cli("audit", path).out
    assert "item=“A lamp” price=60.00" in printed and "buy amount=40.00" in printed


@pytest.mark.parametrize(("table", "origin"), [(poll, "bundled"), (unpaid_sale, "the opener's own")])
def test_the_text_the_json_and_the_page_name_the_exact_norm_and_the_relay(cli, tmp_path, table, origin):
    (table := table().finish()).transcript().save(path := tmp_path / "copy.jsonl")
    hash = table.fold.norm.hash
    for shown in (cli("audit", path).out, to_html(review(path))):
        assert f"norm: {origin}, with hash {hash}" in shown and f"relay: {RELAY.id}" in shown
    (headless := tmp_path / "headless.jsonl").write_text(path.read_text().splitlines(keepends=True)[0])
    reports = cli("audit", path, headless, "--json").json["transcripts"]
    assert [(each["norm_hash"], each["relay"]) for each in reports] == [(hash, RELAY.id), (None, None)]


def test_a_relay_that_is_no_key_is_shown_as_the_openers_text(cli, tmp_path):
    table = poll(relay=SimpleNamespace(id="one that you trust\x1b[2J", sign=RELAY.sign))
    table.transcript().save(path := tmp_path / "copy.jsonl")
    printed = cli("audit", path).out
    assert "relay: “one that you trust" in printed and "\x1b" not in printed


def test_a_namesake_is_plainly_not_the_contact_and_the_verdict_leads_with_that(cli, tmp_path):
    poll().finish().transcript().save(path := tmp_path / "copy.jsonl")
    Contacts([ADA, Identity.generate("Bo"), CY]).save(contacts := tmp_path / "contacts.toml")
    result = cli("audit", path, "--contacts", contacts, "--html", page := tmp_path / "audit.html")
    assert result.code == 1 and result.out.startswith(f"{path}: not trusted")
    assert "entry 0, untrusted key of Bo (unverified" in result.out
    assert "this key calls itself Bo, but is not the key of your contact Bo" in result.out
    assert "<h1>Not trusted" in page.read_text() and "</span> key of <bdi" in page.read_text()


def test_the_evidence_command_clears_nobody_on_an_unsound_transcript(cli, tmp_path):
    poll().finish().transcript().save(good := tmp_path / "good.jsonl")
    lines = good.read_text().splitlines(keepends=True)
    (bad := tmp_path / "bad.jsonl").write_text("".join(lines[:2] + lines[3:]))
    command = "institution", "evidence", "--out", tmp_path / "out", good
    assert "Nothing in these transcripts" in cli(*command).out
    printed = cli(*command, bad).out
    assert f"{bad}: not sound" in printed and "social-harness audit" in printed and "Nothing" not in printed
    assert cli(*command, bad, "--json").json == {"evidence": [], "unsound": [str(bad)]}


def test_copies_convict_a_forking_relay_and_whoever_answered_both_sides():
    one = poll()
    one.act(CY, "available", free=SLOTS)
    prefix, other = one.transcript(CY), one.branch()
    one.act(BO, "available", free=SLOTS)
    other.act(BO, "available", free=[])
    assert review([prefix, one.finish().transcript()]).sound
    result = review([prefix, one.transcript(), other.finish().transcript(CY)])
    assert not result.sound
    assert [(f.principal, f.charge) for f in result.findings] == [
        (RELAY.id, "fork"),
        (pid(BO), "two answers"),
    ]


def test_a_file_with_no_receipt_cannot_frame_the_relay(tmp_path):
    one = poll()
    other = one.branch()
    other.act(BO, "available", free=[])
    (path := tmp_path / "made-up.jsonl").write_bytes(b"".join(list(other.transcript().lines())[:-1]))
    assert proved(one.finish().transcript(), path) == []


def claim(value, at=1000, issuer=CY):
    return issuer.sign(Claim("Room 4", value, at, issuer.card.chain))


@pytest.mark.parametrize(
    ("second", "guilty"),
    [
        (claim("taken"), True),
        (claim("taken", at=1001), False),
        (claim("FREE"), False),
        (claim("taken", issuer=BO), False),
    ],
    ids=["contradicted", "corrected later", "the same", "another issuer"],
)
def test_an_attestation_contradicted_by_its_issuer(second, guilty):
    transcripts = [poll(attestations=[each]).finish().transcript() for each in (claim("free"), second)]
    assert proved(*transcripts) == [(pid(CY), "contradiction")] * guilty
    if not guilty:
        with pytest.raises(Invalid):
            Evidence(TwoClaims((claim("free"), second))).verify()


def test_no_arrangement_of_honest_entries_is_evidence():
    table = poll()
    for member in (BO, CY):
        table.act(member, "available", free=SLOTS)
    table.act(ADA, "book", slot=SLOTS[0])
    for member in (ADA, BO, CY):
        table.report(member)
    key, (first, *rest) = table.replica(ADA).key.secret, table.records
    exhibits = [TwoAnswers(key, first, (one.entry, other.entry)) for one in rest for other in rest]
    for mask in range(1 << len(rest)):
        some = [
            replace(record, time=first.time) if mask % 3 == 0 else record
            for n, record in enumerate(rest)
            if mask >> n & 1
        ]
        exhibits += [
            Violation(key, (first, *some)),
            Violation(key, (first, *(replace(r, time=first.time) for r in some[::-1]))),
        ]
    for exhibit in exhibits:
        with pytest.raises(Invalid):
            Evidence(exhibit).verify()


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    (evidence,) = review(seat(office_hours(), SLOTS[3], SLOTS[0], SLOTS[1]).transcript(BO)).evidence
    evidence.save(path := tmp_path_factory.mktemp("evidence") / "duty.json")
    return path


@settings(max_examples=100)
@given(st.data())
def test_changed_evidence_never_accuses_anyone_else(saved, data):
    node = document = json.loads(saved.read_text())
    path, old = data.draw(st.sampled_from(list(leaves(document))))
    for key in path[:-1]:
        node = node[key]
    node[path[-1]] = data.draw(st.sampled_from([None, -1, 7, "", pid(CY), json.dumps([SLOTS[3]]), [], {}]))
    assume(node[path[-1]] != old)
    (changed := saved.with_name("changed.json")).write_text(json.dumps(document))
    with pytest.raises((InputError, Invalid)):
        Evidence.load(changed).verify()


def test_the_auditors_own_contacts_relays_and_revocations():
    bo = (owner := Principal.generate("Bo")).agent()
    table = poll(invitees=[bo, CY])
    table.act(bo, "available", free=SLOTS, after=100)
    transcript, known = table.finish().transcript(), Contacts({"Ada L.": ADA, "Bo": bo, "Cy": CY})
    assert len(audit(transcript).unchecked) == 3
    report = audit(transcript, contacts=known, relays=[RELAY.id])
    assert (report.trusted, report.unchecked, report.members[pid(ADA)]) == (True, [], "Ada L.")
    assert not audit(transcript, relays=[Key().id]).trusted

    report = audit(transcript, contacts=Contacts({"Cy": Identity.generate("Cy")}))
    assert [(f.kind, f.principal) for f in report.findings] == [("untrusted", pid(CY))]
    assert "Bo (unverified" in report.unchecked[0]

    known.revoke(owner.revoke(bo.card, effective="2099-01-01"))
    assert audit(transcript, contacts=known).trusted
    known.revoke(owner.revoke(bo.card))
    report = audit(transcript, contacts=known)
    assert (report.sound, report.trusted, report.findings[0].entry) == (True, False, 1)


def test_the_commands(cli, tmp_path):
    table, folder = seat(office_hours(), SLOTS[0], SLOTS[0], SLOTS[1]), tmp_path / "copies"
    for member in (BO, CY):
        table.transcript(member).save(folder / member.card.name / "copy.jsonl", reveal=True)
    result = cli("audit", folder, "--json")
    assert (result.code, len(result.json["transcripts"]), result.json["findings"][0]["charge"]) == (
        0,
        2,
        "duty",
    )
    assert "duty by Ada" in cli("audit", folder).out
    assert "silent: " in cli("audit", folder / "Bo").out
    assert cli("audit", folder, "--relay", Key().id).code == 1
    assert "did:key" in cli("audit", folder, "--relay", "ws://127.0.0.1:8470").err
    assert cli("audit", folder, "--html", folder / "Bo" / "copy.jsonl").code == 2

    (revocations := tmp_path / "revoked.txt").write_text(
        f"# lost\r\n\r\n{BO.revoke(BO.card, effective='2020-01-01').line('revocation')}\r\n"
    )
    assert "revoked" in (result := cli("audit", folder, "--revocations", revocations)).out
    assert result.code == 1
    revocations.write_text("\nrevocation1:oops")
    assert "revoked.txt:2" in cli("audit", folder, "--revocations", revocations).err

    (written,) = cli("institution", "evidence", folder, "--out", tmp_path / "out", "--json").json["evidence"]
    Contacts([ADA]).save(contacts := tmp_path / "contacts.toml")
    result = cli("institution", "verify", written["file"], "--contacts", contacts)
    assert (result.code, "proves duty by Ada" in result.out) == (0, True)
    document = json.loads((path := tmp_path / written["file"]).read_text())
    del document["exhibit"]["opened"]
    path.write_text(json.dumps(document))
    assert cli("institution", "verify", path).code == 1
    path.write_text(json.dumps(document | {"version": 2}))
    assert "upgrade" in cli("institution", "verify", path).err
    assert cli("institution", "verify", contacts).code == 2
