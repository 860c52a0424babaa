"""Sends a member's frames within the relay's rate, and in as few system calls as their urgency allows."""

from math import inf

from social_harness._async import Alarm
from social_harness._json import encode
from social_harness.messaging._client._socket import ClientSocket
from social_harness.messaging._wire import _frames as frames

_COMPANY_S = 0.1  # for which a frame that is in no hurry waits for another to travel with


class Sender:
    """Each frame takes along the snoozes and unfollows that are waiting, ahead of itself."""

    def __init__(self, socket: ClientSocket, bytes_per_second: int) -> None:
        self._socket = socket
        self._rate = bytes_per_second
        self._paid_until = -inf
        self._snoozes: dict[str, frames.Snooze] = {}  # the latest for each conversation
        self._unfollows: dict[str, None] = {}
        self._alarm = Alarm(self._flush)

    def pay(self, size: int) -> float:
        """How long a frame must wait if we are to keep to the relay's rate, and to half of its burst."""
        at = self._socket.loop.time()
        start = max(self._paid_until, at - frames.BURST_S / 2)
        self._paid_until = start + (size + frames.FRAME_COST_BYTES) / self._rate
        return start - at

    def post(self, data: bytes) -> None:
        """Send a frame that has been paid for."""
        self._stage_waiting()
        self._socket.post(data)

    def send(self, frame: frames.Frame) -> None:
        """Send a frame at once, and let later ones wait for its cost."""
        self._stage(frame)
        self._flush()

    def snooze(self, frame: frames.Snooze) -> None:
        """Send this in the event loop's next round, unless an append takes it along before."""
        if not self._snoozes:
            self._socket.loop.call_soon(self._flush)
        self._snoozes[frame.conversation] = frame

    def unfollow(self, conversation: str) -> None:
        """Say so before long. Until then the relay may send batches that we do not need."""
        if not (self._unfollows or self._snoozes):
            self._alarm.set(self._socket.loop.time() + _COMPANY_S)
        self._snoozes.pop(conversation, None)
        self._unfollows[conversation] = None

    def close(self) -> None:
        self._alarm.close()

    def _flush(self) -> None:
        self._stage_waiting()
        self._socket.send_data()

    def _stage_waiting(self) -> None:
        while self._unfollows:
            self._stage(frames.Unfollow(self._unfollows.popitem()[0]))
        while self._snoozes:
            # A snooze is only a hint, so it must not get us dropped, nor use what an append is waiting for.
            if self._paid_until > (at := self._socket.loop.time()):
                self._alarm.set(at + _COMPANY_S)
                return
            self._stage(self._snoozes.popitem()[1])

    def _stage(self, frame: frames.Frame) -> None:
        data = encode(frame)
        self.pay(len(data))
        self._socket.stage(data)
