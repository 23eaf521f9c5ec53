"""The process's in-memory cache of decoded and computed results, bounded by their estimated size in bytes."""

import sys
from collections.abc import Callable, Hashable
from dataclasses import is_dataclass
from itertools import islice
from threading import Condition
from typing import Any, cast

from cachetools import LRUCache, cached

MAX_CACHE_BYTES = 256 * 2**20
SAMPLED_ITEM_COUNT = 20


def estimate_size(value: Any) -> int:
    """Bytes held by `value` and its contents. A long collection is extrapolated from evenly spaced items."""
    if hasattr(value, "memory_usage"):
        # pandas counts its own contents.
        return sys.getsizeof(value)
    if hasattr(value, "nbytes"):
        return value.nbytes
    if is_dataclass(value):
        return sys.getsizeof(value) + sum(map(estimate_size, vars(value).values()))
    if not isinstance(value, dict | list | tuple | set | frozenset) or not value:
        return sys.getsizeof(value)
    items = value.values() if isinstance(value, dict) else value
    sizes = [estimate_size(item) for item in islice(items, 0, None, max(len(value) // SAMPLED_ITEM_COUNT, 1))]
    return sys.getsizeof(value) + sum(sizes) * len(value) // len(sizes)


CACHE: LRUCache = LRUCache(MAX_CACHE_BYTES, getsizeof=estimate_size)
_condition = Condition()


def cache_in_memory[**P, T](key: Callable[..., Hashable]) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Cache a function's results under `key(*args)`; concurrent calls with one key compute it once.

    Results are shared between requests, so callers must not mutate them.
    """

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        def build_key(*args: Any, **kwargs: Any) -> Hashable:
            return function, key(*args, **kwargs)

        return cast(Callable[P, T], cached(CACHE, key=build_key, condition=_condition)(function))

    return decorate
