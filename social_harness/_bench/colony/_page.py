"""The report as one page, with no scripts and nothing to fetch."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from math import ceil, floor, log10

from social_harness._bench.colony._report import Dialogue, Report
from social_harness._text import printable

_WIDTH, _HEIGHT, _LEFT, _TOP = 340, 150, 52, 12
_COLOURS = "#2b6cb0", "#c05621", "#2f855a"
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #222; background: white }
body { max-width: 880px; margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere }
th, td { text-align: left; vertical-align: top; padding: 1px 1.2em 1px 0 }
th { font-weight: 600; white-space: nowrap }
section { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(100%, 380px), 1fr)); gap: 1.5em }
figure { margin: 0 } figcaption b { display: block } svg { width: 100%; font-size: 12px }
i, small { color: #555 } small span { margin-right: 1em }
"""


def page(report: Report) -> str:
    dialogues = "".join(map(_dialogue, report.dialogues)) or "<p>There is none to show.</p>"
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8"><title>The colony</title>'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f"<style>{_STYLE}</style><h1>The colony after {report.days:,} days</h1>"
        f"<table>{''.join(f'<tr><th>{name}<td>{_text(value)}' for name, value in report.summary())}</table>"
        f"<h2>Over time</h2><section>{''.join(_plots(report))}</section>"
        f"<h2>Sample dialogue</h2><section>{dialogues}</section></html>\n"
    )


def _plots(report: Report) -> Iterable[str]:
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
) -> str:
    low, high = span or (0, _round_up(max(max(values) for values in lines.values())))

    def x(day: float) -> str:
        return f"{_LEFT + _WIDTH * day / days[-1]:.1f}"

    def y(value: float) -> str:
        return f"{_TOP + _HEIGHT * (high - value) / (high - low):.1f}"

    parts, legend = [], []
    for value in low, (low + high) / 2, high:
        label = f"{value:,.0f}" if 100 <= value < 1e6 else f"{value:g}"
        parts.append(f'<path d="M{x(0)} {y(value)}H{x(days[-1])}" stroke="#ddd"/>')
        parts.append(f'<text x="{_LEFT - 6}" y="{y(value)}" dy="4" text-anchor="end">{label}</text>')
    for day in {0, days[-1] // 2, days[-1]}:
        parts.append(f'<text x="{x(day)}" y="{y(low)}" dy="18" text-anchor="middle">day {day:,}</text>')
    for (name, values), colour in zip(lines.items(), _COLOURS, strict=False):
        points = " ".join(f"{x(day)} {y(value)}" for day, value in zip(days, values, strict=True))
        style = 'stroke-dasharray="4 6"' if name == "budget" else 'stroke-linecap="round"'
        parts.append(f'<path d="M{points}h0" fill="none" stroke="{colour}" stroke-width="2" {style}/>')
        legend.append(f'<span style="color: {colour}">{name}</span>')
    return (
        f"<figure><figcaption><b>{title}</b><small>{''.join(legend)}</small></figcaption>"
        f'<svg viewBox="0 0 {_LEFT + _WIDTH + 32} {_TOP + _HEIGHT + 24}" role="img" aria-label="{title}">'
        f"{''.join(parts)}</svg></figure>"
    )


def _round_up(value: float) -> float:
    """A top for the axis that halves to a round number."""
    step: float = 2 * 10 ** floor(log10(value / 2)) if value else 2
    return max(ceil(value / step), 1) * step


def _dialogue(dialogue: Dialogue) -> str:
    rows = "".join(
        f"<tr><th>{_text(who)}<td><i>{_text(act)}</i> {_text(said)}" for who, act, said in dialogue.lines
    )
    return (
        f"<figure><figcaption><b>Day {dialogue.day:,}: {_text(dialogue.about)}</b>"
        f"<small>{dialogue.norm}, {dialogue.end}</small></figcaption><table>{rows}</table></figure>"
    )


def _text(text: str) -> str:
    return escape(printable(text))
