import os
from importlib.util import find_spec

import pytest

from social_harness import Identity, Norm
from social_harness._conversation import Act, EffectsReport, ReportedEffect
from social_harness.institutions import monitor, review, to_html
from tests.institutions.scenes import CHROMIUM, browser, meeting
from tests.institutions.table import Table
from tests.institutions.traffic import Week

MARKUP = '</bdi><script>document.title="x"</script><img src="dot.png" onerror="alert(1)">&amp;'
ESCAPES = "\x1b]0;x\x07\x1b[2J\r\n\x9b31m\u202e[red]"


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    """Markup and terminal escapes in every place where a member chooses the text."""
    ada, bo = Identity.generate(MARKUP[:38] + ESCAPES), Identity.generate("B" * 64)
    text = Norm.load("multicast").text.replace("Everyone has answered", "<script>alert(1)</script>\\u001b[2J")
    params = {"question": MARKUP + ESCAPES, "reply": {}}
    table = Table(ada, Norm.parse(text), {"members": [bo]}, params)
    table.say(ada, Act(MARKUP + ESCAPES, {ESCAPES + MARKUP: "w" * 5000}))
    table.act(bo, "reply", value={MARKUP + ESCAPES: [MARKUP]})
    table.say(bo, EffectsReport((ReportedEffect(MARKUP[:38] + ESCAPES, "applied"),)))
    table.transcript().save(path := tmp_path_factory.mktemp("viewer") / "<b>\x1b[2J.jsonl")
    return path


@pytest.fixture(scope="module")
def chromium():
    if not (CHROMIUM and find_spec("playwright")):
        assert not os.environ.get("CI"), "CI must install chromium and the browser extra"
        pytest.skip("needs chromium and the browser extra")
    with browser() as running:
        yield running


@pytest.fixture
def show(chromium, tmp_path):
    """Opens a page, and afterwards checks that it asked for nothing and complained of nothing."""
    path, events, pages = tmp_path / "audit.html", [], []

    def show(html, width=1100, scheme="light"):
        path.write_text(html, encoding="utf-8")
        pages.append(page := chromium.new_page(viewport={"width": width, "height": 800}, color_scheme=scheme))
        page.on("request", lambda request: request.url == path.as_uri() or events.append(request.url))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: events.append(what))
        page.goto(path.as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        return page

    yield show
    for page in pages:
        page.close()
    assert events == []


def test_escapes_stay_text_in_the_terminal(hostile, cli):
    result = cli("audit", hostile)
    assert result.code == 0
    assert MARKUP + r"\x1b]0;x\x07\x1b[2J\r\n\x9b31m\u202e[red]" in result.out
    assert "the opener's own multicast" in result.out
    assert result.out.replace("\n", "").isprintable()


@pytest.mark.slow
def test_markup_stays_text_in_the_page(hostile, cli, show, tmp_path):
    path = tmp_path / "out.html"
    assert cli("audit", hostile, "--html", path).code == 0
    page = show(path.read_text(encoding="utf-8"), width=380)
    assert page.locator("script, img, b > b").count() == 0
    assert page.title() == "Audit: Sound and complete"
    assert MARKUP + r"\x1b]0;x" in page.locator("#t1-e0").inner_text()
    assert page.locator("main").text_content().isprintable()


CONTRASTS = """() => {
  const light = colour => {
    const [r, g, b] = colour.match(/[\\d.]+/g).map(v => ((v / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = node => {
    const colour = getComputedStyle(node).backgroundColor;
    return colour.startsWith("rgba") ? behind(node.parentElement) : colour;
  };
  return [...document.querySelectorAll("main *")].map(node => {
    const [ink, paper] = [light(getComputedStyle(node).color), light(behind(node))];
    return Math.max(ink / paper, paper / ink);
  });
}"""


@pytest.mark.slow
@pytest.mark.parametrize("size", [8, 50])
def test_the_verdict_the_lanes_and_the_links(size, show, tmp_path):
    meeting(size).transcript().save(path := tmp_path / "meeting.jsonl")
    html, papers = to_html(review(path)), set()
    for width, scheme in ((1100, "light"), (1100, "dark"), (380, "light"), (380, "dark")):
        page = show(html, width, scheme)
        assert page.locator("h1").inner_text() == "Sound and complete, with 1 fault proved"
        assert page.locator("h1").bounding_box()["y"] < 50
        assert page.locator("tbody tr").count() == size
        assert page.locator("tbody tr", has_text="silent").locator("th bdi").all_inner_texts() == ["Ed"]
        assert page.locator("tbody .closed").count() == size - 2
        assert page.locator("tbody tr", has_text="book: in doubt").locator("th bdi").inner_text() == "Flo"
        assert page.locator(".state").count() == 3
        assert min(page.evaluate(CONTRASTS)) >= 4.5
        papers.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        page.locator(".findings a").first.click()
        assert "two answers by Cy" in page.locator(":target").inner_text()
        assert 0 <= page.locator(":target").bounding_box()["y"] < 800
    assert len(papers) == 2


@pytest.mark.slow
def test_many_transcripts_with_a_suspicion_and_a_forgery(show, tmp_path):
    for number, table in enumerate(Week(0).probing(True, 0.1)[0]):
        table.transcript().save(tmp_path / f"{number}.jsonl")
    lines = (tmp_path / "0.jsonl").read_text().splitlines(keepends=True)
    (tmp_path / "forged.jsonl").write_text("".join(lines[:2] + lines[3:]))
    (tmp_path / "headless.jsonl").write_text("".join(lines[:1] + lines[2:]))
    result = review(tmp_path)
    page = show(to_html(result, monitor(result.replays)), width=380)
    assert page.locator("h1").inner_text() == "Not sound"
    assert page.locator(".cite").count() == 10
    assert page.evaluate("[...document.links].every(link => document.querySelector(link.hash))")


def test_an_unfinished_log_on_a_strange_relay_is_shown_as_both():
    ada, bo = Identity.generate("Ada"), Identity.generate("Bo")
    table = Table(ada, "multicast", {"members": [bo]}, {"question": "Well?"})
    html = to_html(review(table.transcript(), relays=[bo.card.agent]))
    assert "Not trusted, and incomplete" in html
    assert "ended as" not in html
