"""Runs an agent until Ctrl-C or SIGTERM, and makes sure that the process then ends.

Cancelling is not enough: a thread cannot be cancelled, and code that blocks the event loop never sees it.
So a watchdog thread waits for the signal, and whatever has not stopped a moment later is cut off with the
process. That is as safe as a crash, since the journal has everything that the next start needs.
"""

import asyncio
import os
import signal
import socket
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial

import anyio

from social_harness._errors import InputError

PATIENCE_S = 1.5

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_PRINTING_S = 0.2


def run_until_stopped(main: Callable[[], Awaitable[None]]) -> None:
    """Like `anyio.run`, but the first Ctrl-C or SIGTERM cancels `main`, and soon ends the process."""
    if threading.current_thread() is not threading.main_thread():  # then the process is not ours to end
        anyio.run(main)
        return
    earlier_threads = set(threading.enumerate())
    stop: Future[None] = Future()
    finished = threading.Event()

    def watchdog() -> None:
        stop.set_result(None)
        _say("Stopping. Whatever is unfinished goes on at the next start.")
        if not finished.wait(PATIENCE_S):
            _cut_off(0)

    with _on_signal(watchdog):
        exit_code = 0
        try:
            anyio.run(_run_until, stop, main)
        except BaseException as error:
            exit_code = 2 if isinstance(error, InputError) else 1
            raise
        finally:
            if not _threads_end(ignored=earlier_threads):
                threading.Timer(_PRINTING_S, _cut_off, [exit_code]).start()  # once any error is printed
            finished.set()


async def _run_until(stop: Future[None], main: Callable[[], Awaitable[None]]) -> None:
    loop = asyncio.get_running_loop()

    def cancel(_: object) -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(scope.cancel)

    with anyio.CancelScope() as scope:
        stop.add_done_callback(cancel)
        await main()


@contextmanager
def _on_signal(react: Callable[[], None]) -> Iterator[None]:
    """Call `react` in a thread of its own at the first signal, even if the main thread is stuck in C code."""
    receiver, sender = socket.socketpair()
    sender.setblocking(False)

    def listen() -> None:
        with receiver:
            numbers = iter(partial(receiver.recv, 1), b"")
            if any(number[0] in _SIGNALS for number in numbers):
                react()

    def forward(number: int, _frame: object) -> None:
        with suppress(OSError):  # needed where the event loop takes the wake-up descriptor, as on Windows
            sender.send(bytes([number]))

    threading.Thread(target=listen, daemon=True).start()
    handlers = {number: signal.signal(number, forward) for number in _SIGNALS}
    descriptor = signal.set_wakeup_fd(sender.fileno())
    try:
        yield
    finally:
        signal.set_wakeup_fd(descriptor)
        for number, handler in handlers.items():
            signal.signal(number, handler)
        sender.close()


def _threads_end(ignored: set[threading.Thread]) -> bool:
    """Whether the threads that would keep the process alive end in time."""
    deadline = time.monotonic() + PATIENCE_S
    threads = [thread for thread in threading.enumerate() if not thread.daemon and thread not in ignored]
    for thread in threads:
        thread.join(deadline - time.monotonic())
    return not any(thread.is_alive() for thread in threads)


def _cut_off(exit_code: int) -> None:
    try:
        _say("Stopped without waiting for what was still busy.")
    finally:  # some versions of Python start no thread once the main one has ended
        os._exit(exit_code)


def _say(message: str) -> None:
    """Write to standard error without relying on it: its lock may be held, or its pipe may be full."""

    def write() -> None:
        with suppress(OSError):
            os.write(2, f"{message}\n".encode())

    writer = threading.Thread(target=write, daemon=True)
    writer.start()
    writer.join(_PRINTING_S)
