"""Application errors. Each `code` is part of the public API and never changes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pydantic import BaseModel


class AppError(Exception):
    """Base of user-facing errors, with an HTTP `status`, a stable `code` and a `title`.

    `detail` states the cause and the remedy; `errors` lists individual field or row errors.
    """

    status = 400
    code = "bad-request"
    title = "The request cannot be carried out"

    def __init__(self, detail: str, errors: Sequence[dict[str, Any]] = (), *, reason: str | None = None) -> None:
        super().__init__(detail)
        self.reason = reason
        """Stable identifier of the cause within `code`, such as `worker-running`."""
        self.detail = detail
        self.errors = list(errors)


class NotAuthenticatedError(AppError):
    """The request has no valid session cookie or API token."""

    status, code, title = 401, "not-signed-in", "Sign in first"


class ForbiddenError(AppError):
    """The actor's role or token scope does not permit the request."""

    status, code, title = 403, "forbidden", "You may not do this"


class NotFoundError(AppError):
    """The resource does not exist, or the actor has no access to it."""

    status, code, title = 404, "not-found", "Not found"


class NoRunError(AppError):
    """The survey has no stored run to read from."""

    status, code, title = 404, "no-run-yet", "No forecast yet"


class ConflictError(AppError):
    """The request conflicts with the stored state."""

    status, code, title = 409, "conflict", "This conflicts with what is stored"


class LimitExceededError(AppError):
    """The input exceeds a size or count limit."""

    status, code, title = 413, "too-large", "This is past a limit"


class InvalidInputError(AppError):
    """A parameter, form field or setting failed validation."""

    status, code, title = 422, "invalid", "Something needs correcting"

    @classmethod
    def from_validation_errors(cls, errors: Sequence[Any]) -> InvalidInputError:
        """Build the error from the `errors()` list of a pydantic or FastAPI validation error."""
        field_errors = [
            {
                "field": ".".join(str(part) for part in error["loc"] if part not in ("body", "query", "path")),
                "message": error["msg"].removeprefix("Value error, ").rstrip("."),
            }
            for error in errors
        ]
        sentences = (f"{error['field']}: {error['message']}.".removeprefix(": ") for error in field_errors)
        return cls(" ".join(sentences), field_errors, reason="invalid-fields")


class InvalidFileError(AppError):
    """An uploaded file failed validation, so nothing was stored."""

    status, code, title = 422, "bad-file", "Nothing was imported"


class RateLimitError(AppError):
    """A rate limit was exceeded."""

    status, code, title = 429, "too-many-attempts", "Too many attempts"


def validate_model[ModelT: BaseModel](model_class: type[ModelT], values: Any) -> ModelT:
    """Parse `values` as `model_class`, or raise `InvalidInputError` naming the invalid fields."""
    from pydantic import ValidationError

    try:
        return model_class.model_validate(values)
    except ValidationError as error:
        raise InvalidInputError.from_validation_errors(error.errors()) from None


class ServiceUnavailableError(AppError):
    """A required service, such as the database, is unreachable."""

    status, code, title = 503, "unavailable", "Fieldcast is unavailable"
