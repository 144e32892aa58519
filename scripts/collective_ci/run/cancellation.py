"""SIGINT and SIGTERM ask for an orderly end. A second one must not cut the verdict off."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager


class Cancellation:
    def __init__(self) -> None:
        self.at: float | None = None

    def __bool__(self) -> bool:
        return self.at is not None

    def request(self, *_: object) -> None:
        self.at = self.at or time.monotonic()


@contextmanager
def catch_signals() -> Iterator[Cancellation]:
    cancellation = Cancellation()
    # Under `nohup` a hang-up is meant to change nothing.
    hang_up = [signal.SIGHUP] if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN else []
    previous = {n: signal.signal(n, cancellation.request) for n in (signal.SIGINT, signal.SIGTERM, *hang_up)}
    try:
        yield cancellation
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
