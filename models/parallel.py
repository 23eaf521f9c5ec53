"""Thread pool for work that releases the GIL."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context


def map_in_threads[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Apply `function` to `items` in a thread pool, preserving order. For NumPy or Arrow work.

    Each call runs in a copy of the caller's context, so that its convergence failures reach the caller.
    More than three threads would use more memory and contend for the GIL.
    """
    context = copy_context()
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 3)) as pool:
        return list(pool.map(lambda item: context.copy().run(function, item), items))
