"""The benchmarks' charts as SVG: lines over time, histograms and a dot plot.

Each takes plain numbers and gives an element, which can stand in a page or become a file with `svg_file`.
"""

from collections.abc import Iterator, Mapping, Sequence
from math import ceil, floor, log10
from typing import NamedTuple
from xml.etree.ElementTree import Element, tostring

from social_harness._text import printable
from social_harness.institutions._internal import Child, element

_BLUE = "#1f6fb5"
_ORANGE = "#c44e00"
_GREEN = "#009e73"
_SHADE = "#f3f3f3"
LINE_COLOURS = (_BLUE, _ORANGE, _GREEN)
"""Of the lines of a `line_chart`, in order."""
_DOT_COLOURS = (_ORANGE, "#e0a030", _BLUE, "#56b4e9", _GREEN, "#8e6bb0")


class Histogram(NamedTuple):
    """How many runs fell in each equal part of the range from 0% to 100%, and what to write above that."""

    name: str
    about: str
    headline: str
    counts: Sequence[int]


class Estimate(NamedTuple):
    """A share from 0 to 1, and the interval around it."""

    share: float
    low: float
    high: float


def svg_file(chart: Element) -> str:
    """The text of a file that holds the chart alone."""
    return tostring(chart, encoding="unicode") + "\n"


def line_chart(
    title: str,
    days: Sequence[int],
    lines: Mapping[str, Sequence[float]],
    span: tuple[float, float] | None = None,
) -> Element:
    """Values by day, within `span` or else from 0 up. A line that is named "budget" is dashed."""
    left, top, width, height = 52, 12, 340, 150
    low, high = span or (0, _round_up(max(max(values) for values in lines.values())))

    def x(day: float) -> float:
        return round(left + width * day / days[-1], 1)

    def y(value: float) -> float:
        return round(top + height * (high - value) / (high - low), 1)

    parts = []
    for value in low, (low + high) / 2, high:
        label = f"{value:,.0f}" if 100 <= value < 1e6 else f"{value:g}"
        parts.append(_shape("path", d=f"M{x(0)} {y(value)}H{x(days[-1])}", stroke="#ddd"))
        parts.append(_text(label, left - 6, y(value) + 4, text_anchor="end"))
    for day in sorted({0, days[-1] // 2, days[-1]}):
        parts.append(_text(f"day {day:,}", x(day), y(low) + 18, text_anchor="middle"))
    for (name, values), colour in zip(lines.items(), LINE_COLOURS, strict=False):
        points = " ".join(f"{x(day)} {y(value)}" for day, value in zip(days, values, strict=True))
        style = {"stroke_dasharray": "4 6"} if name == "budget" else {"stroke_linecap": "round"}
        parts.append(_shape("path", d=f"M{points}h0", fill="none", stroke=colour, stroke_width=2, **style))
    return _picture(title, left + width + 32, top + height + 24, parts)


def _round_up(value: float) -> float:
    """A top for the axis that halves to a round number."""
    step: float = 2 * 10 ** floor(log10(value / 2)) if value else 2
    return max(ceil(value / step), 1) * step


def histograms(title: str, note: str, columns: Sequence[Sequence[Histogram]]) -> Element:
    """Histograms in columns. The bars in the upper half of each have another colour."""
    top, width, gap, pitch = 64, 380, 40, 128
    parts = [_text(title, gap, 26, font_size=16, font_weight="bold"), _text(note, gap, 44)]
    for across, column in enumerate(columns):
        for down, histogram in enumerate(column):
            place = f"translate({gap + across * (width + gap)} {top + down * pitch})"
            parts.append(_shape("g", *_histogram(histogram, width), transform=place))
    return _picture(title, gap + len(columns) * (width + gap), top + pitch * max(map(len, columns)), parts)


def _histogram(histogram: Histogram, width: int) -> Iterator[Element]:
    top, height = 38, 56
    counts = histogram.counts
    step = width / len(counts)
    yield _text(histogram.name, 0, 14, font_weight="bold")
    yield _text(histogram.headline, width, 14, text_anchor="end")
    yield _text(histogram.about, 0, 30, fill="#555")
    yield _shape("rect", y=top, width=width, height=height, fill=_SHADE)
    for place, count in enumerate(counts):
        if count:
            tall = max(height * count / sum(counts), 1)
            box = {"x": place * step, "y": top + height - tall, "width": step - 1, "height": tall}
            colour = _ORANGE if place >= len(counts) / 2 else _BLUE
            yield _shape("rect", element("title", f"{count:,} runs"), fill=colour, **box)
    for share, anchor in ((0, "start"), (0.5, "middle"), (1, "end")):
        yield _text(f"{share:.0%}", share * width, top + height + 14, text_anchor=anchor)


def dot_plot(title: str, series: Sequence[str], rows: Sequence[tuple[str, Sequence[Estimate]]]) -> Element:
    """Named rows, each with one estimate for each of the `series`."""
    left, top, span, width = 230, 70, 500, 760
    pitch = 6 * len(series) + 6
    bottom = top + pitch * len(rows)
    parts = [_text(title, 10, 20, font_size=15)]
    for index, (name, colour) in enumerate(zip(series, _DOT_COLOURS, strict=False)):
        parts.append(_text(f"● {name}", 10 + 120 * index, 42, fill=colour))
    for index, (name, estimates) in enumerate(rows):
        y = top + pitch * index
        if index % 2:
            parts.append(_shape("rect", y=y, width=width, height=pitch, fill=_SHADE))
        parts.append(_text(name, 10, y + pitch / 2 + 4))
        for line, (estimate, colour) in enumerate(zip(estimates, _DOT_COLOURS, strict=False), 1):
            middle, low, high = (round(left + span * share) for share in estimate)
            parts.append(_shape("path", d=f"M{low} {y + 6 * line}H{high}", stroke=colour))
            parts.append(_shape("circle", cx=middle, cy=y + 6 * line, r=3, fill=colour))
    for percent in range(0, 101, 25):
        x = left + span * percent // 100
        parts.append(_shape("path", d=f"M{x} {top}V{bottom}", stroke="#000", opacity=".15"))
        parts.append(_text(f"{percent}%", x, top - 6, text_anchor="middle"))
    return _picture(title, width, bottom + 10, parts)


def _picture(title: str, width: int, height: int, parts: Sequence[Element]) -> Element:
    return _shape(
        "svg",
        element("title", printable(title)),
        _shape("rect", width="100%", height="100%", fill="white"),
        *parts,
        xmlns="http://www.w3.org/2000/svg",
        width=width,
        height=height,
        viewBox=f"0 0 {width} {height}",
        role="img",
        font_family="sans-serif",
        font_size=12,
        fill="#222",
    )


def _text(text: str, x: float, y: float, **attributes: str | float) -> Element:
    return _shape("text", printable(text), x=x, y=y, **attributes)


def _shape(tag: str, *children: Child, **attributes: str | float) -> Element:
    """An element whose attributes may be numbers."""
    written = {
        name: value if isinstance(value, str) else f"{round(value, 1):g}"
        for name, value in attributes.items()
    }
    return element(tag, *children, **written)
