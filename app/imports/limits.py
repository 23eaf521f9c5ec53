"""Size limits of one import. Each is far above real use and is enforced before the work that it protects."""

from fieldcast.app.core.errors import LimitExceededError

MEGABYTE = 2**20
LIMITS = {
    "bytes in a file": 2048 * MEGABYTE,
    "bytes in an upload": 2048 * MEGABYTE,
    "bytes in a request without files": 64 * MEGABYTE,
    "bytes once unpacked": 2048 * MEGABYTE,
    "bytes in a workbook or JSON file, unpacked": 512 * MEGABYTE,
    "bytes in a map": 50 * MEGABYTE,
    "bytes of settings": MEGABYTE,
    "files": 500,
    "rows": 20_000_000,
    "columns": 4_000,
    "cells": 250_000_000,
    "cells in a sheet": 30_000_000,
    "characters in a cell": 100_000,
    "rows of the wrong length": 10_000,
}
MAX_ID_LENGTH = 200
MAX_PUSHED_ROWS = 200_000
# A larger upload is imported by a worker, and the client polls for the result.
MAX_INLINE_BYTES = 32 * MEGABYTE


def enforce_limit(limit_name: str, amount: int, file_name: str) -> None:
    if amount > LIMITS[limit_name]:
        raise LimitExceededError(
            f"{file_name} exceeds the limit of {LIMITS[limit_name]:,} {limit_name} (at least {amount:,}). "
            "Check it, or split it into parts.",
            reason="limit-exceeded",
        )
