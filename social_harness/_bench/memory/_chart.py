"""The arms' histograms as one SVG picture."""

from collections.abc import Mapping

from social_harness._bench._charts import Histogram, histograms, svg_file
from social_harness._bench.memory._loop import Arm


def chart(arms: Mapping[str, Arm]) -> str:
    """The picture as a file's text, with the plain store's arms on the left and the claim memory's beside."""
    columns = [
        [_histogram(name, arm) for name, arm in arms.items() if name.startswith(kind)]
        for kind in ("bare", "harness")
    ]
    note = "A full bar is all of the runs. Over a half is a capture."
    return svg_file(histograms("The false share at the end", note, columns))


def _histogram(name: str, arm: Arm) -> Histogram:
    return Histogram(
        name, f"{arm.about}; {arm.runs:,} runs", f"{arm.capture_rate:.1%} captured", arm.histogram
    )
