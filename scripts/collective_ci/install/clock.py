"""The time limit on the whole install, and the threads that work under it."""

import queue
import threading
import time
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, wait
from typing import Generic, TypeVar

from collective_ci.install.failure import InstallError
from collective_ci.model.durations import format_duration

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_THREADS = 8


class Clock:
    def __init__(self, limit: float) -> None:
        self.limit = limit
        self.doing = "starting"
        self._started = time.monotonic()
        self._stopped = threading.Event()

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._started

    def expired(self) -> InstallError:
        return InstallError(
            "time limit",
            f"The install reached its limit of {format_duration(self.limit)} while {self.doing}.\n"
            "Check that step, or raise install.timeout.",
        )

    def left(self) -> float:
        """The seconds that are left. Raises when there are none."""
        if self._stopped.is_set() or (left := self.limit - self.elapsed) <= 0:
            raise self.expired()
        return min(left, threading.TIMEOUT_MAX)

    def sleep(self, seconds: float) -> None:
        self._stopped.wait(min(seconds, self.left()))

    def stop(self) -> None:
        """Make the threads that still work give up."""
        self._stopped.set()

    def map(self, work: Callable[[_Item], _Result], items: Sequence[_Item]) -> list[_Result]:
        """Work side by side. Unlike an executor's threads, a stalled one cannot keep the process alive."""
        futures: list[Future[_Result]] = [Future() for _ in items]
        jobs = queue.SimpleQueue[int | None]()
        threads = min(_THREADS, len(items))
        for job in (*range(len(items)), *[None] * threads):
            jobs.put(job)

        def serve() -> None:
            while (job := jobs.get()) is not None:
                _settle(futures[job], work, items[job])

        for _ in range(threads):
            threading.Thread(target=serve, daemon=True).start()
        return [self._result(future) for future in futures]

    def _result(self, future: Future[_Result]) -> _Result:
        if wait([future], self.left()).not_done:
            raise self.expired()
        return future.result()


def _settle(future: Future[_Result], work: Callable[[_Item], _Result], item: _Item) -> None:
    try:
        future.set_result(work(item))
    except Exception as error:
        future.set_exception(error)


class Once(Generic[_Result]):
    """Does each piece of work once, however many threads ask. A failure is remembered too."""

    def __init__(self) -> None:
        self._futures: dict[Hashable, Future[_Result]] = {}

    def __contains__(self, key: Hashable) -> bool:
        return key in self._futures

    def __call__(self, key: Hashable, work: Callable[[], _Result]) -> _Result:
        mine: Future[_Result] = Future()
        future = self._futures.setdefault(key, mine)
        if future is mine:
            _settle(mine, lambda _: work(), None)
        return future.result()
