"""Proof that a relay signed two histories for one conversation. It reveals no entry."""

from typing import Self

from social_harness._errors import Invalid
from social_harness._json import Wire
from social_harness.identity import Signed
from social_harness.messaging._wire._entries import Hash, Milliseconds, Receipt, chain, next_head
from social_harness.messaging._wire._transport import Batch


class Fork(Wire, frozen=True):
    """Two receipts, and the hashes that show that the longer log does not extend the shorter."""

    shorter: Signed
    longer: Signed
    head: Hash  # the longer log's head at the place where the shorter one ends
    links: tuple[tuple[Milliseconds, Hash], ...]  # the time and digest of each entry from there on

    def verify(self) -> str:
        """The key of the relay that this convicts. Raises `Invalid` if it proves nothing."""
        shorter, longer = self.shorter.verify(Receipt), self.longer.verify(Receipt)
        if (self.shorter.signer, shorter.conversation) != (self.longer.signer, longer.conversation):
            raise Invalid("the receipts are from two relays, or for two conversations")
        head = self.head
        for seq, (time, digest) in enumerate(self.links, shorter.seq + 1):
            head = chain(head, seq, time, digest)
        if (shorter.seq + len(self.links), head) != (longer.seq, longer.head):
            raise Invalid("the hashes do not lead to the second receipt")
        if self.head == shorter.head:
            raise Invalid("the receipts agree")
        return self.shorter.signer

    @classmethod
    def between(cls, one: Batch, other: Batch) -> Self | None:
        """The proof, if these two stretches of a log overlap or touch, and cannot both be true."""
        shorter, longer = sorted((one, other), key=lambda batch: batch.seq + len(batch.records))
        shared = shorter.seq + len(shorter.records) - longer.seq
        if shared < 0:
            return None
        head = longer.previous
        for seq, record in enumerate(longer.records[:shared], longer.seq):
            head = next_head(head, seq, record)
        links = tuple((record.time, record.entry.digest().hex()) for record in longer.records[shared:])
        proof = cls(shorter.receipt, longer.receipt, head, links)
        try:
            proof.verify()
        except Invalid:
            return None
        return proof
