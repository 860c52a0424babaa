"""The arms' histograms as one SVG picture."""

from collections.abc import Mapping
from html import escape

from social_harness._bench.memory._loop import BINS, Arm

_WIDTH, _HEIGHT, _GAP, _ROW, _TOP = 380, 56, 40, 128, 64
_CLEAN, _CAPTURED = "#2b6cb0", "#c05621"


def chart(arms: Mapping[str, Arm]) -> str:
    """The plain store's arms are on the left, and the claim memory's on the right."""
    columns = [[name for name in arms if name.startswith(kind)] for kind in ("bare", "harness")]
    width, height = 2 * _WIDTH + 3 * _GAP, _TOP + _ROW * max(map(len, columns))
    panels = (
        f'<g transform="translate({_GAP + x * (_WIDTH + _GAP)} {_TOP + y * _ROW})">'
        f"{_panel(name, arms[name])}</g>"
        for x, column in enumerate(columns)
        for y, name in enumerate(column)
    )
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12" fill="#222">',
            '<rect width="100%" height="100%" fill="white"/>',
            f'<text x="{_GAP}" y="26" font-size="16" font-weight="bold">The false share at the end</text>',
            f'<text x="{_GAP}" y="44">A full bar is all of the runs. Over a half is a capture.</text>',
            *panels,
            "</svg>\n",
        ]
    )


def _panel(name: str, arm: Arm) -> str:
    base, step = 38 + _HEIGHT, _WIDTH / BINS
    parts = [
        f'<text y="14" font-weight="bold">{escape(name)}</text>',
        f'<text x="{_WIDTH}" y="14" text-anchor="end">{arm.capture_rate:.1%} captured</text>',
        f'<text y="30" fill="#555">{escape(arm.about)}; {arm.runs:,} runs</text>',
        f'<rect y="{base - _HEIGHT}" width="{_WIDTH}" height="{_HEIGHT}" fill="#f3f3f3"/>',
    ]
    for place, count in enumerate(arm.histogram):
        if count:
            tall, colour = max(_HEIGHT * count / arm.runs, 1), _CAPTURED if place >= BINS / 2 else _CLEAN
            box = f'x="{place * step:.0f}" y="{base - tall:.1f}" width="{step - 1:.0f}" height="{tall:.1f}"'
            parts.append(f'<rect {box} fill="{colour}"><title>{count:,} runs</title></rect>')
    for share, anchor in ((0, "start"), (0.5, "middle"), (1, "end")):
        parts.append(f'<text x="{share * _WIDTH}" y="{base + 14}" text-anchor="{anchor}">{share:.0%}</text>')
    return "".join(parts)
