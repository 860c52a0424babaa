"""What an audit can find."""

from dataclasses import dataclass
from typing import Literal

Charge = Literal["two answers", "breach", "duty", "unhonoured", "fork", "contradiction"]


@dataclass(frozen=True)
class Finding:
    """One thing that an audit found wrong, at `entry` in the log if it has a place there.

    `kind` is one of five. `unsound`: the record is not authentic. `incomplete`: it stops early. `untrusted`:
    the auditor's own contacts, relays or revocations speak against it. `fault`: `principal` did what an
    honest one never does. `unhonoured`: `principal` consented to an effect and then declined it, perhaps with
    good reason. The last two have a `charge`, and can be shown to a stranger as `Evidence`.
    """

    kind: Literal["unsound", "incomplete", "untrusted", "fault", "unhonoured"]
    entry: int | None
    why: str
    principal: str | None = None
    charge: Charge | None = None
