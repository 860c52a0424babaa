"""Event loops for tests with real sockets."""

import asyncio
import selectors
import socket
import time

import anyio


def run_on(loop_factory, main):
    return anyio.run(main, backend_options={"loop_factory": loop_factory})


class HastyLoop(asyncio.SelectorEventLoop):
    """A loop whose timers can be made to run faster than real time."""

    def __init__(self):
        self._speed = 1
        self._offset = 0
        loop = self

        class Selector(selectors.DefaultSelector):
            def select(self, timeout=None):
                return super().select(timeout and timeout / loop._speed)

        super().__init__(Selector())

    def time(self):
        return time.monotonic() * self._speed + self._offset

    def hasten(self, speed):
        self._offset = self.time() - time.monotonic() * speed
        self._speed = speed


class SelfAcceptingLoop(asyncio.selector_events.BaseSelectorEventLoop):
    """Like Windows' proactor loop, it neither calls a listener's `accept` nor lets others watch a socket."""

    async def create_server(self, factory, *args, sock, **options):
        return await super().create_server(
            factory, *args, sock=socket.socket(fileno=socket.dup(sock.fileno())), **options
        )

    def add_reader(self, *args):
        raise NotImplementedError

    add_writer = add_reader
