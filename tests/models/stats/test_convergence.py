"""How convergence failures pass through collectors, threads and the cache."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest

from fieldcast.models.cache import Cache
from fieldcast.models.parallel import map_in_threads
from fieldcast.models.stats.convergence import (
    ConvergenceWarning,
    collect_convergence_failures,
    label_model,
    report_convergence,
)
from fieldcast.models.weights.raking import Margin, rake_weights


def report_failure(label):
    with label_model(label):
        report_convergence(False)


def test_uncollected_failure_issues_warning():
    with pytest.warns(ConvergenceWarning, match="Model A"):
        report_failure("Model A")


def test_failure_reaches_every_enclosing_collector_with_innermost_label():
    with collect_convergence_failures() as outer_labels, label_model("Outer"):
        with collect_convergence_failures() as inner_labels:
            report_failure("Inner")
            report_convergence(True)
        report_convergence(False)
    assert (inner_labels, outer_labels) == ({"Inner"}, {"Inner", "Outer"})


def test_failures_in_thread_pool_reach_caller():
    with collect_convergence_failures() as failed_labels:
        map_in_threads(report_failure, "ABCD")
    assert failed_labels == set("ABCD")


def test_concurrent_collectors_are_isolated():
    barrier = Barrier(2, timeout=60)

    def collect_own_failure(label):
        with collect_convergence_failures() as failed_labels:
            barrier.wait()
            report_failure(label)
            barrier.wait()
        return failed_labels

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(collect_own_failure, "AB")) == [{"A"}, {"B"}]


@pytest.mark.parametrize(
    "read_entry",
    [
        lambda cache, compute: cache.get_or_compute(("key",), compute),
        lambda cache, compute: cache.memoize_latest("name", "inputs", compute),
    ],
    ids=["get_or_compute", "memoize_latest"],
)
def test_cache_hit_reports_same_failures_as_miss(read_entry):
    cache, labels_to_report = Cache(), ["Model A"]

    def compute_arrays():
        report_failure(labels_to_report.pop())
        return {"values": np.ones(1)}

    for _ in range(2):
        with collect_convergence_failures() as failed_labels:
            assert list(read_entry(cache, compute_arrays)) == ["values"]
        assert failed_labels == {"Model A"}


@pytest.mark.parametrize(
    ("initial_weights", "failure_count"),
    [([1, 1, 1, 1], 0), ([1, 1, 0, 0], 0), ([1, 0, 0, 1], 1)],
    ids=["feasible", "empty level", "incompatible margins"],
)
def test_replicate_raking_reports_only_incompatible_margins(initial_weights, failure_count):
    margins = [Margin("row", np.array([0, 0, 1, 1])), Margin("column", np.array([0, 1, 0, 1]))]
    with collect_convergence_failures() as failed_labels:
        rake_weights(np.array(initial_weights, float), np.array([1.0, 5, 1, 1]), margins, strict=False)
    assert len(failed_labels) == failure_count
