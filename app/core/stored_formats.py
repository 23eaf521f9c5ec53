"""The format version of stored runs, studies and reports, and the upgrades from earlier versions.

Stored bytes are never rewritten: they are upgraded each time they are decoded.
"""

from collections.abc import Callable

from fieldcast.app.core.errors import ConflictError
from fieldcast.app.core.format_2_upgrade import upgrade_plan_constraints, upgrade_planner_model

FORMAT_VERSION = 2
UPGRADES: dict[tuple[str, int], Callable[[bytes], bytes]] = {
    ("situation", 1): upgrade_plan_constraints,
    ("outlook", 1): upgrade_planner_model,
}
"""Converts the result with that name from that version to the next. A result with no entry is unchanged."""


def upgrade_body(name: str, body: bytes, format_version: int) -> bytes:
    """Convert the stored result `name` from `format_version` to `FORMAT_VERSION`."""
    if format_version > FORMAT_VERSION:
        raise ConflictError(
            f"The stored result {name!r} has format version {format_version}, and this Fieldcast reads up to "
            f"{FORMAT_VERSION}. Upgrade Fieldcast to open it.",
            reason="newer-format",
        )
    for version in range(format_version, FORMAT_VERSION):
        if upgrade := UPGRADES.get((name, version)):
            body = upgrade(body)
    return body
