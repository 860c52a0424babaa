"""What the end of a conversation asks of one member, and how far it has got. It does no I/O."""

from collections.abc import Collection, Sequence
from functools import cached_property

from social_harness._conversation import ReportedEffect, VerifiedLog
from social_harness.norms._internal import Due
from social_harness.runtime._ready import EffectResult


class Settlement:
    """Our effects, which are carried out in the norm's order. Ask nothing of it until there is an end."""

    def __init__(self, log: VerifiedLog, me: str, results: Sequence[EffectResult]) -> None:
        self.results = list(results)
        """Of the effects so far."""
        self.irreversible: Collection[str] = ()
        """The names of those that cannot be undone."""
        self._log = log
        self._replica = log.replica
        self._fold = log.replica.fold
        self._me = me

    @cached_property
    def dues(self) -> list[Due]:
        return self._fold.effects(self._me)

    @property
    def next(self) -> Due | None:
        return self.dues[len(self.results)] if len(self.results) < len(self.dues) else None

    def foregone(self, due: Due) -> EffectResult | None:
        """The result of the next effect, if it is clear without calling a handler."""
        reports = self._replica.reports
        if len(self.results) < len(reported := reports.get(self._me, ())):
            return EffectResult(reported[len(self.results)].status, "we reported so earlier")
        for earlier, result in zip(self.dues, self.results, strict=False):
            if result.status != "applied":
                return EffectResult("declined", f"it follows the effect {earlier.do}, which was not applied")
        return self.objection(due)

    def objection(self, due: Due) -> EffectResult | None:
        """The result of an irreversible effect that the log now speaks against, if it does.

        A report endorses the end whatever it says, but only "applied" is a reason to go on. Our result is
        "in doubt", since "declined" would be proof, to any release's audit, that we went back on our word.
        """
        if due.do not in self.irreversible:
            return None
        if self._log.distrust:
            return in_doubt(self._log.distrust)
        for other in due.counterparties:
            for each in self._replica.reports.get(other, ()):
                if each.status != "applied":  # the effect's name is the other's own text, so it is left out
                    said = "was declined" if each.status == "declined" else "is in doubt"
                    return in_doubt(f"{other}'s part {said}")
        return None

    def unendorsed(self, due: Due, consented: bool) -> list[str]:
        """Who must still endorse the end before this effect may run, perhaps we ourselves among them.

        If the log has a consent that we do not know as ours, we are all but sure to decline. An endorsement
        would then lead the others to do their part, so they hear from us only in our report.
        """
        if due.do not in self.irreversible:
            return []
        disowned = due.visit is not None and not consented
        needed = {*due.counterparties} if disowned else {self._me, *due.counterparties}
        return sorted(needed - self._replica.endorsed)

    def so_far(self, rest: EffectResult | None = None) -> list[tuple[Due, EffectResult]]:
        """Each effect with its result, or with `rest` if it has none yet."""
        padding = [rest] * len(self.dues) if rest else []
        return list(zip(self.dues, self.results + padding, strict=False))

    def report(self) -> list[ReportedEffect]:
        """What we tell the others. The reasons are for our principal alone."""
        return [ReportedEffect(due.do, result.status) for due, result in self.so_far()]

    @cached_property
    def is_counterparty(self) -> bool:
        """Whether another member's effect names us, so that we owe an endorsement.

        Only the effect's owner knows whether it is reversible, so we endorse in any case.
        """
        fold = self._fold
        return any(self._me in due.counterparties for owner in fold.owners for due in fold.effects(owner))

    @property
    def all_have_reported(self) -> bool:
        return self._fold.owners <= self._replica.reports.keys() | self._replica.declined


def in_doubt(why: str) -> EffectResult:
    """The result of an irreversible effect that we dare not carry out."""
    return EffectResult("in doubt", f"it cannot be undone, and {why}")
