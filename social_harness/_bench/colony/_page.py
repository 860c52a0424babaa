"""The report as one page, with no scripts and nothing to fetch."""

from collections.abc import Iterator, Mapping, Sequence
from xml.etree.ElementTree import Element

from social_harness._bench._charts import LINE_COLOURS, line_chart
from social_harness._bench.colony._report import ColonyReport, Dialogue
from social_harness._text import printable
from social_harness.institutions._internal import Child, document, element

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #222; background: white }
body { max-width: 880px; margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere }
th, td { text-align: left; vertical-align: top; padding: 1px 1.2em 1px 0 }
th { font-weight: 600; white-space: nowrap }
section { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(100%, 380px), 1fr)); gap: 1.5em }
figure { margin: 0 } figcaption b { display: block } svg { width: 100%; height: auto }
i, small { color: #555 } small span { margin-right: 1em }
"""


def page(report: ColonyReport) -> str:
    """The text of `colony.html`: a summary, a chart of each measure over time, and sample dialogue."""
    head = element(
        "head",
        element("meta", charset="utf-8"),
        element("title", "The colony"),
        element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        element("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        element("style", _STYLE),
    )
    dialogues = [_dialogue(each) for each in report.dialogues] or [element("p", "There is none to show.")]
    body = element(
        "body",
        element("h1", f"The colony after {report.days:,} days"),
        element("table", *(_row(name, printable(value)) for name, value in report.summary())),
        element("h2", "Over time"),
        element("section", *_plots(report)),
        element("h2", "Sample dialogue"),
        element("section", *dialogues),
    )
    return document(element("html", head, body, lang="en"))


def _plots(report: ColonyReport) -> Iterator[Element]:
    census = report.census
    days = [each.day for each in census]
    lowest, mean, highest = zip(*(each.bonds for each in census), strict=True)
    yield _plot("Bonds", days, {"mean": mean, "lowest": lowest, "highest": highest}, span=(-100, 100))
    yield _plot("Buildings", days, {"finished and paid for": [each.buildings for each in census]})
    calls = {"charged": [each.agent_calls for each in census], "budget": [report.max_calls] * len(days)}
    yield _plot("Spending, in calls", days, calls)
    if report.money:
        money = {"charged": [each.money for each in census], "budget": [report.max_money] * len(days)}
        yield _plot("Spending, in money", days, money)
    yield _plot("Conversations", days, {"opened": [each.conversations for each in census]})
    yield _plot("Population", days, {"colonists": [each.population for each in census]})
    if all(each.rss_mb for each in census):
        yield _plot("Memory", days, {"resident MB, whole process": [each.rss_mb or 0 for each in census]})


def _plot(
    title: str,
    days: Sequence[int],
    lines: Mapping[str, Sequence[float]],
    span: tuple[float, float] | None = None,
) -> Element:
    legend = [
        element("span", name, style=f"color: {colour}")
        for name, colour in zip(lines, LINE_COLOURS, strict=False)
    ]
    return _figure(title, legend, line_chart(title, days, lines, span))


def _dialogue(dialogue: Dialogue) -> Element:
    rows = (
        _row(who, element("i", printable(act)), f" {printable(said)}") for who, act, said in dialogue.lines
    )
    title = f"Day {dialogue.day:,}: {dialogue.about}"
    return _figure(title, [f"{dialogue.norm}, {dialogue.end}"], element("table", *rows))


def _figure(title: str, subtitle: Sequence[Child], content: Element) -> Element:
    caption = element("figcaption", element("b", printable(title)), element("small", *subtitle))
    return element("figure", caption, content)


def _row(heading: str, *content: Child) -> Element:
    return element("tr", element("th", printable(heading)), element("td", *content))
