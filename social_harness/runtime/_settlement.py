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
        if due.do not in self.irreversible:
            return None
        if self._log.distrust:
            return in_doubt(self._log.distrust)
        for other in due.counterparties:  # it may have given up waiting while we were away
            if any(each.status == "in doubt" for each in reports.get(other, ())):
                return in_doubt(f"{other}'s part is in doubt")
        return None

    def unendorsed(self, due: Due) -> list[str]:
        """Who must still endorse the end before this effect may run, perhaps we ourselves among them."""
        needed = {self._me, *due.counterparties} if due.do in self.irreversible else set()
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
        """Only an effect's owner knows whether it is reversible, so whoever it names always endorses."""
        fold = self._fold
        return any(self._me in due.counterparties for owner in fold.owners for due in fold.effects(owner))

    @property
    def all_have_reported(self) -> bool:
        return self._fold.owners <= self._replica.reports.keys() | self._replica.declined


def in_doubt(why: str) -> EffectResult:
    """The result of an irreversible effect that we dare not carry out."""
    return EffectResult("in doubt", f"it cannot be undone, and {why}")
