"""Works out how a procedure would have ended if some of its members had been silent."""

from collections.abc import Collection

from social_harness.institutions._audit._replay import Replay
from social_harness.norms._internal import Fold


def end_without(played: Replay, silenced: Collection[str]) -> str | None:
    """The end that the norm's own rules reach if the acts of the `silenced` members are left out.

    This holds only for a norm whose order of steps does not depend on what is said, such as a procedure.
    """
    fold = Fold(played.norm, played.roles, played.opening.fields, played.opening.member)
    for stage in played.stages:
        visit = fold.visit
        acts = [e for e in stage.entries if e.act and not e.ignored and e.member not in silenced]
        if fold.step and fold.phase == "commit":
            for entry in acts:
                fold.commit(entry.member, "")
            if fold.step and fold.phase == "commit":
                fold.timeout()
        for entry in acts:
            fold.act(entry.member, entry.act or "", entry.fields)
        if fold.step and fold.visit == visit:
            fold.timeout()
    return fold.end
