"""Reads what came of one round of a negotiation, and says why a meeting was not booked.

Every reason comes from the log, which all members can read. A busy time, a disliked one and one that a policy
keeps back look alike there, so the organiser is told what might help, and not which of them it was.
"""

from collections.abc import Collection, Iterable
from datetime import datetime

from social_harness.runtime import Outcome
from social_harness.scheduling._slots import spelled


def booked_slot(outcome: Outcome) -> datetime | None:
    """The time that was agreed, whether or not everybody could write it."""
    return next((change.args["slot"] for change in outcome.effects if change.do == "book"), None)


def required(outcome: Outcome) -> list[str]:
    """The members without whom there is no meeting, the organiser first."""
    optional = outcome.params.get("optional") or ()
    return [outcome.opener, *(name for name in outcome.roles["invitees"] if name not in optional)]


def unwritten(outcome: Outcome) -> list[str]:
    """The members whose calendar did not take the booking, as far as they have said."""
    said = {name: [status for _, status in report] for name, report in outcome.reports.items()}
    said[outcome.opener] = [change.status for change in outcome.effects]
    return [name for name, statuses in said.items() if statuses and statuses[0] != "applied"]


def unconfirmed(outcome: Outcome) -> list[str]:
    """The members who committed to the booking, and went away before they could write it."""
    return [name for name, report in outcome.reports.items() if not report and name != outcome.opener]


def absent(outcome: Outcome, among: Collection[str]) -> list[str]:
    """Those who let a turn pass without having declined."""
    silent = (said.member for said in outcome.history if said.act == "silent")
    return [name for name in dict.fromkeys(silent) if name in among and name not in outcome.declined]


def refusers(outcome: Outcome, among: Collection[str]) -> list[str]:
    """Those who said that they will not attend, or whose harness would not take part."""
    said_no = [said.member for said in outcome.history if said.act == "decline"]
    return [name for name in dict.fromkeys([*outcome.declined, *said_no]) if name in among]


def cut_short(outcome: Outcome) -> bool:
    """Whether a round failed only for want of somebody, so that it is worth holding again on their return."""
    needed = required(outcome)
    # A provisional one may yet turn out to have booked.
    if outcome.provisional or outcome.effects or outcome.opener in outcome.left:
        return False
    return outcome.status == "abandoned" or bool(absent(outcome, needed) and not refusers(outcome, needed))


def offered(outcome: Outcome, step: str, among: Collection[str]) -> dict[str, set[str]]:
    """The times that each of those members listed in a step."""
    spoke = (said for said in outcome.history if said.step == step and said.member in among)
    return {said.member: set(map(spelled, said.fields.get("free") or ())) for said in spoke}


def obstacle(outcome: Outcome, needed: Collection[str]) -> str | None:
    """Why further rounds would be in vain, with what to do about it."""
    if outcome.status != "ended":
        return f"The conversation was {outcome.status}: {outcome.why.rstrip('.')}. Try again later."
    if names := [name for name in outcome.left if name in needed and name in outcome.stand_ins]:
        return f"{listing(names)} could not be reached, or is a guest no longer. Check the address."
    if names := [name for name in outcome.declined if name in needed]:
        return (
            f"The agent of {listing(names)} would not take part. Ask whether it has you as a contact, "
            "and whether its policy admits this meeting."
        )
    if names := refusers(outcome, needed):
        return f"{listing(names)} declined, or did not approve it in time. Ask them directly."
    if outcome.opener in (names := absent(outcome, needed)):
        return "Your own agent did not answer. Its verdicts say why; a harness needs one that can schedule."
    if names:
        return (
            f"{listing(names)} did not answer in time. Ask again when they are back, have your agent keep "
            "trying, or invite them as optional."
        )
    return None


def keeps_refusing(names: Collection[str]) -> str:
    return f"The calendar of {listing(names)} keeps refusing it. Ask them to look into that."


def no_common_time(asked: int, unasked: int, unyielding: Collection[str]) -> str:
    """Why a search found no time. `unyielding` has the required invitees who offered nothing at all."""
    if not asked:
        return (
            "You have no time to offer in that window: it is past, taken, held for another meeting, or ruled "
            "out by your hours, notice, buffer or daily cap. Try another window or a shorter meeting."
        )
    who = f"{listing(unyielding)} offered none of" if unyielding else "Nothing was offered by everybody among"
    rest = f", and {unasked} more were not asked about" if unasked else ""
    return (
        f"{who} your {asked} times{rest}. Try another window, a shorter meeting or fewer required invitees. "
        "An agent shows only a share of its free time to those it does not trust, so trust may help too."
    )


def listing(names: Iterable[str]) -> str:
    *most, last = names
    return f"{', '.join(most)} and {last}" if most else last
