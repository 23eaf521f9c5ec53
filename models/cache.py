"""Cache of pure computations, passed to long-running fits."""

import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np

from fieldcast.models.stats.convergence import collect_convergence_failures, record_convergence_failures

type Arrays = dict[str, np.ndarray]

CONVERGENCE_FAILURES_KEY = "convergence_failures"
"""Reserved array name in an entry: the labels of the models that did not converge while it was computed."""


def compute_digest(*parts: object) -> str:
    """Return the SHA-256 hex digest of the `repr` of `parts`."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()


class Cache:
    """In-memory cache of pure computations. The application's subclass persists entries between runs.

    A key must include every input of the result (see `Wave.fingerprint`), and the arrays must have numeric or
    fixed-width string dtypes, never `object`. A hit and a miss then return the same value, and report the same
    convergence failures.
    """

    def __init__(self) -> None:
        self._arrays_by_digest: dict[str, Arrays] = {}
        self._latest_by_name: dict[str, tuple[object, Any, set[str]]] = {}

    def get_or_compute(self, key: tuple[object, ...], compute: Callable[[], Arrays]) -> Arrays:
        """Return the arrays cached under `key`, calling `compute` on a miss."""
        key_digest = compute_digest(*key)
        if key_digest not in self._arrays_by_digest:
            self._arrays_by_digest[key_digest] = self._load_or_compute(key_digest, lambda: _compute_entry(compute))
        arrays = dict(self._arrays_by_digest[key_digest])
        if CONVERGENCE_FAILURES_KEY in arrays:
            record_convergence_failures(arrays.pop(CONVERGENCE_FAILURES_KEY).tolist())
        return arrays

    def memoize_latest[T](self, name: str, inputs: object, compute: Callable[[], T]) -> T:
        """Return `compute()`, or the previous result for `name` if `inputs` are unchanged.

        For results that several steps of one analysis need. Only the latest per name is retained, in memory.
        """
        if name not in self._latest_by_name or self._latest_by_name[name][0] != inputs:
            with collect_convergence_failures() as failed_labels:
                self._latest_by_name[name] = inputs, compute(), failed_labels
        _, result, failed_labels = self._latest_by_name[name]
        record_convergence_failures(failed_labels)
        return result

    def _load_or_compute(self, key_digest: str, compute: Callable[[], Arrays]) -> Arrays:
        """Hook for subclasses that have persistent storage."""
        return compute()


def _compute_entry(compute: Callable[[], Arrays]) -> Arrays:
    with collect_convergence_failures() as failed_labels:
        arrays = compute()
    return arrays | {CONVERGENCE_FAILURES_KEY: np.array(sorted(failed_labels))} if failed_labels else arrays
