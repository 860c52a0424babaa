"""Verifies a relay's records and chains them into a log. Only `verify=False` lets unverified bytes past."""

from collections.abc import Callable, Sequence

from social_harness._errors import Invalid
from social_harness.identity import Card, Chain, Signed
from social_harness.messaging._wire._entries import (
    Entry,
    Opening,
    Receipt,
    Record,
    chain,
    conversation_of,
    next_head,
    read_entries,
    read_entry,
    read_opening,
    read_unverified_entry,
)


class Log:
    """One conversation's chain of verified entries. It keeps their hashes, not the entries."""

    def __init__(
        self, first: Record, verify_card: Callable[[Chain], Card] = Card.verify, parsed: Opening | None = None
    ) -> None:
        self.opening, self.cards = read_opening(first.entry, verify_card, parsed)
        self.id = conversation_of(first.entry)
        self.opener = self.cards[first.entry.signer]
        self.heads = [chain("", 0, first.time, self.id)]  # the id is the opening's digest
        self.time = first.time
        self._signatures: set[bytes] = set()
        self._ahead: dict[str, tuple[Record, Entry, str]] = {}  # by head: what may follow, and the next head

    def __len__(self) -> int:
        return len(self.heads)

    def verify_ahead(self, records: Sequence[Record]) -> None:
        """Check the signatures and find the heads of the records that `extend` is about to get.

        This only saves time, since work of one kind is faster in a run. It stops at a bad record, which
        `extend` will then refuse.
        """
        entries, head = read_entries(records), self.heads[-1]
        self._ahead = {}
        for seq, (record, entry) in enumerate(zip(records, entries, strict=False), len(self.heads)):
            self._ahead[head] = record, entry, (following := next_head(head, seq, record))
            head = following

    def extend(self, record: Record, *, verify: bool = True) -> tuple[Card, Entry]:
        """Add the next record and return its author and entry, or raise `Invalid` and change nothing.

        Without `verify` its signature is not checked: we made these bytes, or the caller sees to that.
        """
        signed = record.entry
        if (author := self.cards.get(signed.signer)) is None:
            raise Invalid("its author is not a member")
        ahead = self._ahead.pop(self.heads[-1], None)
        if ahead and ahead[0].entry is signed and ahead[0].time == record.time:
            _, entry, head = ahead
        else:
            entry = read_entry(signed) if verify else read_unverified_entry(signed)
            head = next_head(self.heads[-1], len(self.heads), record)
        if entry.conversation != self.id:
            raise Invalid("it belongs to another conversation")
        if signed.signature in self._signatures:
            raise Invalid("it repeats an earlier entry")
        if record.time < self.time:
            raise Invalid("its time is before that of the entry before it")
        self._signatures.add(signed.signature)
        self.heads.append(head)
        self.time = record.time
        return author, entry

    def holds(self, seq: int, record: Record) -> bool:
        """Whether this is the record that we have at `seq`."""
        return self.heads[seq] == next_head(self.heads[seq - 1] if seq else "", seq, record)

    def check(self, signed: Signed) -> Receipt:
        """Verify a receipt. Raises `Invalid` unless the pinned relay signed it for a prefix of our log."""
        if signed.signer != self.opening.relay:
            raise Invalid("the receipt is not from the relay that the opening names")
        receipt = signed.verify(Receipt)
        if receipt.conversation != self.id:
            raise Invalid("the receipt belongs to another conversation")
        if receipt.seq >= len(self) or receipt.head != self.heads[receipt.seq]:
            raise Invalid(
                f"the relay's receipt for entry {receipt.seq} is for other entries or times than these"
            )
        return receipt
