"""JSON Lines logging. Entries contain ids, and never names, addresses or survey data."""

import json
import logging
import sys
import traceback
from datetime import UTC, datetime
from typing import Any

from fieldcast.app.core.settings import get_settings


class JsonFormatter(logging.Formatter):
    """Formats a record, its structured fields and its exception as one JSON object."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage().strip(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and record.exc_info[1]:
            entry["error"] = _serialize_exception(record.exc_info[1])
        return json.dumps(entry, default=str)


def configure_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    # In a terminal, request logs would scroll the printed sign-in link out of view.
    level = get_settings().log_level or ("warning" if sys.stderr.isatty() else "info")
    logging.getLogger("fieldcast").setLevel(level.upper())
    # DBOS adds no handler if its logger has one, so its records propagate to the root handler.
    logging.getLogger("dbos").addHandler(logging.NullHandler())


def _serialize_exception(error: BaseException) -> dict[str, Any]:
    """Return the exception's type and stack. Its message can contain data, so it is included only at debug level."""
    frames = traceback.extract_tb(error.__traceback__)
    fields: dict[str, Any] = {"type": type(error).__name__}
    if get_settings().log_level == "debug":
        fields["text"] = str(error)
    fields["stack"] = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames]
    if error.__cause__ is not None:
        fields["cause"] = _serialize_exception(error.__cause__)
    return fields
