"""Exceptions raised by the models."""


class InsufficientDataError(ValueError):
    """The data do not support the requested analysis. The message gives the user the cause and the remedy."""

    def __init__(self, message: str, *, reason: str | None = None) -> None:
        super().__init__(message)
        self.reason = reason
        """Stable identifier of the cause, such as `no-calls`."""
