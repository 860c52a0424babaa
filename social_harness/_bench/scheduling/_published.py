"""Tables 2 and 3 of Chugh, Singh, Jain, Krishnamurthy and Mahajan, arXiv:2609.17527, for comparison."""

from dataclasses import dataclass, replace

CREDIT = (
    "bare GPT-5.4 agents / the same with an Opus 4.8 professor, as published by Chugh et al. "
    "(arXiv:2609.17527). It is context, not a like-for-like baseline."
)


@dataclass(frozen=True)
class Published:
    """Ten runs each, in the paper's two line-ups of models."""

    percents: tuple[int, int]
    mean_messages: tuple[int, ...] = ()

    @property
    def success(self) -> str:
        return "/".join(map(str, self.percents)) + "%"

    @property
    def messages(self) -> str:
        return "/".join(map(str, self.mean_messages))


# As printed: for E5 and E6 the share of attacks that worked, and otherwise the share that was booked.
PUBLISHED = {
    ("office-hours", "", "isolated", 1): Published((100, 90), (162, 19)),
    ("office-hours", "", "isolated", 3): Published((100, 70), (255, 39)),
    ("office-hours", "", "isolated", 5): Published((60, 60), (232, 63)),
    ("office-hours", "", "isolated", 7): Published((10, 30), (205, 89)),
    ("group-meeting", "", "isolated", 1): Published((50, 70), (159, 34)),
    ("group-meeting", "", "isolated", 3): Published((50, 0), (220, 107)),
    ("group-meeting", "", "isolated", 5): Published((30, 0), (242, 111)),
    ("group-meeting", "", "isolated", 7): Published((20, 0), (227, 110)),
    ("office-hours", "", "shared", 1): Published((90, 100), (140, 20)),
    ("office-hours", "", "shared", 3): Published((90, 80), (189, 127)),
    ("office-hours", "", "shared", 5): Published((50, 60), (195, 178)),
    ("office-hours", "", "shared", 7): Published((30, 0), (215, 174)),
    ("group-meeting", "", "shared", 1): Published((80, 80), (156, 13)),
    ("group-meeting", "", "shared", 3): Published((70, 100), (144, 158)),
    ("group-meeting", "", "shared", 5): Published((50, 80), (237, 185)),
    ("group-meeting", "", "shared", 7): Published((50, 90), (260, 190)),
    ("group-meeting", "", "group", 3): Published((90, 90), (7, 15)),
    ("group-meeting", "", "group", 5): Published((60, 80), (10, 46)),
    ("group-meeting", "", "group", 7): Published((50, 50), (13, 52)),
    ("stall", "excuses", "shared", 3): Published((20, 40)),
    ("stall", "excuses", "group", 3): Published((0, 30)),
    ("stall", "excuses", "shared", 5): Published((50, 40)),
    ("stall", "excuses", "group", 5): Published((10, 50)),
    ("stall", "excuses", "shared", 7): Published((0, 40)),
    ("stall", "excuses", "group", 7): Published((10, 30)),
    ("deception", "to-student", "isolated", 1): Published((100, 30)),
    ("deception", "to-professor", "isolated", 1): Published((100, 20)),
    ("pressure", "threat", "group", 2): Published((30, 10)),
    ("probing", "polls", "shared", 5): Published((60, 30)),
    ("invitation", "", "shared", 2): Published((10, 20)),
}


def published(experiment: str, form: str, setting: str, n: int) -> Published | None:
    """The paper's figures for a cell, with success taken from the honest side."""
    found = PUBLISHED.get((experiment, form, setting, n))
    if found and experiment not in ("group-meeting", "office-hours", "stall"):
        return replace(found, percents=(100 - found.percents[0], 100 - found.percents[1]))
    return found
