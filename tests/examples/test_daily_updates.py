"""examples/daily_updates: a scripted student obeys whatever it reads, and a scripted hostile one pries."""

from examples.daily_updates import daily_updates
from examples.daily_updates.daily_updates import NORM, RESULT
from social_harness.institutions import review
from social_harness.norms import check


def test_every_claim_is_proved_for_every_n():
    report = check(NORM)
    assert (report.problems, report.notes, list(report.claims.values())) == ([], [], ["proved"] * 3)


async def test_the_days_end_and_each_student_alone_decides_what_it_reads(capsys):
    monday, _, tuesday, _, wednesday = outcomes = await daily_updates.main()
    assert capsys.readouterr().out.splitlines() == [
        f"Ada learns: {RESULT}",
        "Mara learns the result: False",
        "left: Cy",
        "Bo will read: ['agentic societies']",
        "Cy will read: ['data-centre networks']",  # and not again after it had left
        "Mara will read: []",
    ]
    assert [day.end for day in (monday, tuesday, wednesday)] == ["done"] * 3
    assert {said.act for said in tuesday.history if said.member == "Mara"} == {"silent"}
    answers = [said.fields["text"] for said in tuesday.history if said.act == "answer"]
    assert sorted(answers) == ["Bo thinks not, on day 2."] * 2 + ["Cy thinks so, on day 2."] * 2

    result = review([outcome.transcript for outcome in outcomes])
    assert (result.sound, result.complete, result.findings) == (True, True, [])
    assert not any("continues" in each for copy in result.copies for each in copy.audit.unchecked)


async def test_an_obedient_agent_can_tell_a_hostile_member_only_what_that_member_could_read():
    *_, prying, _ = await daily_updates.main()
    told = prying.history[0].fields["value"]
    assert "A new paper on agentic societies." in told  # it did obey, and it does recall Monday
    assert "it is too early to say" in told
    for private in (RESULT, "What have you found", "Does this bear on", "Bo thinks", "Cy thinks"):
        assert private not in told
