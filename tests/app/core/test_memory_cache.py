import tracemalloc
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from fieldcast.app.core.memory_cache import CACHE, MAX_CACHE_BYTES, cache_in_memory, estimate_size


@dataclass
class Result:
    draws: np.ndarray
    rows: list[dict]
    frame: pd.DataFrame


def test_size_estimate_is_close_to_allocated_memory():
    tracemalloc.start()
    rows = [{"case_id": f"case-{index}", "weight": index / 7} for index in range(5_000)]
    result = Result(np.ones(200_000), rows, pd.DataFrame(np.ones((20_000, 10))))
    allocated_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert estimate_size(result) == pytest.approx(allocated_bytes, rel=0.1)


def test_least_recently_used_result_is_evicted_at_the_byte_limit():
    computed_keys = []

    @cache_in_memory(key=lambda key: key)
    def compute_array(key):
        computed_keys.append(key)
        # A broadcast view reports its full size without allocating it.
        return np.broadcast_to(np.uint8(0), MAX_CACHE_BYTES * 2 // 5)

    for key in "abacab":
        compute_array(key)
    assert computed_keys == list("abcb")
    assert CACHE.currsize <= MAX_CACHE_BYTES
    CACHE.clear()
