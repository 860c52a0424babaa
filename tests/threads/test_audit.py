"""Audits check the links of a thread, and the viewer shows it."""

from xml.etree.ElementTree import fromstring

import anyio
import pytest
from msgspec.structs import replace

from social_harness import VirtualClock, audit
from social_harness._conversation import Link
from social_harness.institutions import review, to_html
from tests.runtime.society import society
from tests.threads.circle import Noting, final_head, open_with_link


def about_links(report):
    return [each for each in report.unchecked if "continues" in each]


async def thread():
    """Three outcomes. Di replaces Cy in the second, and Bo has left by the third."""
    async with society(None, Noting(), Noting(), Noting()) as (ada, bo, *_):
        first = (await ada.multicast(["Bo", "Cy"], "One")).outcome
        second = (await ada.multicast(["Bo", "Di"], "Two", continues=first.id)).outcome
        await anyio.sleep(60)
        await bo.leave(second.id)
        return first, second, (await ada.multicast(["Bo", "Di"], "Three", continues=second.id)).outcome


async def test_a_true_thread_passes_and_a_missing_transcript_is_said_to_be_unchecked():
    first, second, third = await thread()
    result = review([third.transcript, first.transcript, second.transcript])
    assert (result.sound, result.complete, result.findings) == (True, True, [])
    assert [copy.audit.continues for copy in result.copies] == [second.id, None, first.id]
    assert [about_links(copy.audit) for copy in result.copies] == [[], [], []]

    gap = review([first.transcript, third.transcript])
    assert gap.sound
    for report in (gap.copies[1].audit, audit(third.transcript)):
        assert (report.sound, report.thread) == (True, first.id)
        assert about_links(report) == [
            f"whether it continues {second.id[:12]}, which needs a transcript of that to its end"
        ]


async def test_a_copy_that_is_cut_off_neither_confirms_nor_refutes_a_link(tmp_path):
    first, second, _ = await thread()
    (tmp_path / "cut.jsonl").write_bytes(b"".join(list(first.transcript.lines())[:-1]))
    result = review([tmp_path / "cut.jsonl", second.transcript])
    assert (result.sound, len(about_links(result.copies[1].audit))) == (True, 1)


@pytest.mark.parametrize(
    ("liar", "change", "why"),
    [
        ("Ada", lambda first: {"head": "0" * 64}, "it ended with another head"),
        ("Ada", lambda first: {"head": first.transcript._heads[0]}, "it had not ended"),
        ("Ada", lambda first: {"thread": "0" * 64}, "it belongs to another thread"),
        ("Cy", lambda first: {}, "the opener took no part in it"),
        (
            "Cy",
            lambda first: {"conversation": "0" * 64, "before": (first.id,)},
            "the opener took no part in it",
        ),
    ],
)
async def test_a_false_link_is_found(liar, change, why, tmp_path):
    async with society(None, Noting(), None, Noting()) as (ada, _, cy, _):
        first = (await ada.multicast(["Bo"], "One")).outcome
        link = replace(Link(first.id, final_head(first), first.id), **change(first))
        second = await open_with_link({"Ada": ada, "Cy": cy}[liar], ["Di"], link)
    result = review([first.transcript, second.transcript])
    [finding] = result.findings
    assert finding.why.endswith(f"opened {second.id[:12]} as continuing {first.id[:12]}, but {why}")
    assert not result.sound
    assert all(copy.audit.sound for copy in result.copies)
    assert f"{liar} opened {second.id[:12]}" in to_html(result)


async def test_a_link_that_was_made_before_the_end_is_found_by_the_relays_times():
    async with society(None, ..., Noting()) as (ada, *_):
        first = await ada.start("gather", roles={"members": "Bo"}, params={"question": "One"})
        await anyio.sleep(5)
        second = await open_with_link(ada, ["Cy"], Link(first.id, "0" * 64, first.id))
        [finding] = review([(await first.outcome()).transcript, second.transcript]).findings
    assert finding.why.endswith("but it had not ended")


def test_the_command_checks_a_folder_and_names_a_false_link(cli, tmp_path):
    async def write():
        async with society(None, Noting(), Noting()) as (ada, *_):
            first = (await ada.multicast(["Bo"], "One")).outcome
            second = (await ada.multicast(["Bo"], "Two", continues=first.id)).outcome
            false = await open_with_link(ada, ["Cy"], Link(second.id, "0" * 64, first.id))
        for name, outcome in (("true/1", first), ("true/2", second), ("false", false)):
            outcome.transcript.save(tmp_path / f"{name}.jsonl")
        return first.id, second.id

    (tmp_path / "true").mkdir()
    first, second = VirtualClock().run(write)
    true, both = cli("audit", tmp_path / "true"), cli("audit", tmp_path)
    assert (true.code, both.code) == (0, 1)
    assert f"{second[:12]} says that it continues {first[:12]}" in true.out
    assert f"as continuing {second[:12]}, but it ended with another head" in both.out
    assert cli("audit", tmp_path / "true/2.jsonl", "--json").json["continues"] == first


async def test_the_viewer_shows_a_thread():
    first, second, third = await thread()
    page = to_html(review([each.transcript for each in (third, second, first)]))
    items = fromstring(page[page.index('<ol class="thread">') :].partition("</ol>")[0] + "</ol>")
    assert [item.find("a").get("href") for item in items] == ["#t3", "#t2", "#t1"]
    assert ["".join(item.itertext()).partition("opened by ")[2] for item in items] == [
        "Ada.",
        f"Ada. It says that it continues {first.id[:12]}. New: Di. No longer in it: Cy.",
        f"Ada. It says that it continues {second.id[:12]}. Left: Bo.",
    ]
    assert "which is not on this page" in to_html(review([first.transcript, third.transcript]))
    assert 'class="thread"' not in to_html(review([first.transcript, first.transcript]))
