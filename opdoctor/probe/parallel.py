"""Run one probe for each of many libraries, several at a time."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import Context, ContextVar
from typing import TypeVar

from ..progress import activity
from ..text import Text

Item = TypeVar("Item")
Result = TypeVar("Result")

_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)


def in_parallel(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    description: Text,
    size: Callable[[Item], int] = lambda _: 1,
) -> list[Result]:
    """In the order of `items`. Threads suffice, since the work is to wait for a child.

    `size` is how many an item counts for on the bar.
    """
    is_worker = _abandoned.get() is not None
    if len(items) < 2 or is_worker:
        return list(map(work, items))
    from concurrent.futures import ThreadPoolExecutor, as_completed

    from .capacity import parallel_probes

    abandoned, workers = threading.Event(), parallel_probes()
    pool = ThreadPoolExecutor(workers, initializer=_abandoned.set, initargs=(abandoned,))
    futures = {}
    with activity(description, sum(map(size, items))) as count_one:

        def count(item: Item) -> None:
            for _ in range(size(item)):
                count_one()

        try:
            # `submit` raises it where a limit allows no more threads.
            with suppress(RuntimeError):
                futures = {pool.submit(work, item): item for item in items} if workers > 1 else {}
            for done in as_completed(futures):
                count(futures[done])
        finally:
            abandoned.set()
            pool.shutdown(cancel_futures=True)
        results = [future.result() for future in futures]
        for item in items[len(results) :]:
            results.append(Context().run(work, item))  # As in a thread: without its own spinners.
            count(item)
    return results


def stop_if_abandoned() -> None:
    """Ctrl-C reaches only the main thread; this passes it on to a worker."""
    if (abandoned := _abandoned.get()) and abandoned.is_set():
        raise KeyboardInterrupt
