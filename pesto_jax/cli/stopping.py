"""Ctrl-C and SIGTERM: one line and the usual exit status, even while XLA compiles."""

import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_SIGNALS = {signal.SIGINT: "interrupted", signal.SIGTERM: "terminated"}
_SECONDS_TO_TIDY_UP = 1.5


@contextmanager
def stoppable(advice: str) -> Iterator[None]:
    """A signal unwinds the block, which removes scratch files, and ends the process.

    Python runs a handler only between its own instructions, and a library may swallow what it raises. So a thread,
    which the signal wakes at once, ends the process whether or not the block has unwound: every write survives that.
    """
    reader, writer = socket.socketpair()  # Windows cannot wake a pipe
    writer.setblocking(False)
    unwound = threading.Event()

    def interrupt(number: int, _: object) -> None:
        writer.send(bytes([number]))  # an event loop may have borrowed the wake-up
        if not unwound.is_set():
            raise KeyboardInterrupt

    def watch() -> None:
        while received := reader.recv(1):
            if (number := received[0]) in _SIGNALS:
                after_progress_bar = "" if unwound.wait(_SECONDS_TO_TIDY_UP) else "\n"
                with suppress(OSError):
                    os.write(2, f"{after_progress_bar}pesto: {_SIGNALS[signal.Signals(number)]}.{advice}\n".encode())
                os._exit(128 + number)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    wakeup = signal.set_wakeup_fd(writer.fileno())
    heeded = [number for number in _SIGNALS if signal.getsignal(number) not in (signal.SIG_IGN, None)]
    handlers = {number: signal.signal(number, interrupt) for number in heeded}
    try:
        yield
    finally:
        unwound.set()
        for number, handler in handlers.items():
            signal.signal(number, handler)
        signal.set_wakeup_fd(wakeup)
        writer.close()
        watcher.join()
        reader.close()
