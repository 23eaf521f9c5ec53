"""Progress reporting for long-running fits."""

from collections.abc import Callable

type ProgressCallback = Callable[[float, str], None]
"""Called with the completed fraction (0 to 1) and a user-facing description of the current step."""


def ignore_progress(fraction: float, step: str) -> None:
    """The default progress callback, which does nothing."""


def scale_progress(progress: ProgressCallback, start: float, end: float) -> ProgressCallback:
    """Return a callback that maps a step's progress from [0, 1] to [`start`, `end`] of `progress`."""
    return lambda fraction, step: progress(start + fraction * (end - start), step)
