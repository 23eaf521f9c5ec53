"""Passes convergence failures from the solvers to the notes of the result that is being computed.

The state is in context variables, so concurrent requests do not see each other's failures. `warnings` filters are
global to the process, and are used only when nothing collects the failure.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Protocol

_model_label = ContextVar("model_label", default="A statistical model")
_collectors = ContextVar[tuple[set[str], ...]]("collectors", default=())


class ConvergenceWarning(UserWarning):
    """A solver failed to converge outside any `collect_convergence_failures` block."""


class HasNotes(Protocol):
    """A result with user-facing notes."""

    @property
    def notes(self) -> list[str]: ...


@contextmanager
def label_model(label: str) -> Iterator[None]:
    """Attribute failures in this block, or decorated function, to `label`: the subject of a user-facing sentence."""
    with _model_label.set(label):
        yield


def report_convergence(converged: bool) -> None:
    """Record a failure of the innermost labelled model unless `converged`. Every iterative solver calls this."""
    if not converged:
        record_convergence_failures([_model_label.get()])


def record_convergence_failures(labels: Iterable[str]) -> None:
    """Add `labels` to every enclosing collector, or issue a `ConvergenceWarning` for each if there is none."""
    collectors = _collectors.get()
    for label in labels:
        for failed_labels in collectors:
            failed_labels.add(label)
        if not collectors:
            warnings.warn(f"{label} did not converge.", ConvergenceWarning, stacklevel=3)


@contextmanager
def collect_convergence_failures() -> Iterator[set[str]]:
    """Yield a set that receives the label of each model that fails to converge in this block."""
    failed_labels: set[str] = set()
    with _collectors.set((*_collectors.get(), failed_labels)):
        yield failed_labels


def format_convergence_notes(failed_labels: Iterable[str]) -> list[str]:
    """Return one note per label, sorted so that the order does not depend on threads or the cache."""
    return [
        f"{label} did not converge: fitting stopped before the estimates had settled. "
        "Treat the figures that depend on it with caution."
        for label in sorted(failed_labels)
    ]


def append_convergence_notes[**P, T: HasNotes](function: Callable[P, T]) -> Callable[P, T]:
    """Decorate `function` so that its failures are appended to its result's `notes`, which must be a new list."""

    @wraps(function)
    def call_function(*args: P.args, **kwargs: P.kwargs) -> T:
        with collect_convergence_failures() as failed_labels:
            result = function(*args, **kwargs)
        result.notes.extend(format_convergence_notes(failed_labels))
        return result

    return call_function
