"""Import reports and errors. Field names are stored as JSON. This module imports neither Arrow nor pandas."""

from dataclasses import asdict, dataclass, field
from typing import Any

from fieldcast.app.core.errors import InvalidFileError

MAX_QUOTED_LENGTH = 80
MAX_EXTRA_LINES = 5


@dataclass(frozen=True)
class RowError:
    """An error in a file, with its location and a remedy."""

    file: str
    problem: str
    remedy: str
    line: int | None = None
    column: str | None = None
    value: str | None = None
    rows: int = 1
    """The number of rows with this error; `line` and `value` refer to the first."""
    more_lines: list[int] = field(default_factory=list)
    reason: str | None = None
    """Stable identifier of the cause, such as `invalid-date`. Reports stored by earlier releases have none."""

    def __str__(self) -> str:
        location = [self.file, self.line and f"line {self.line}", self.column and f"column {self.column}"]
        line_list = ", ".join(map(str, self.more_lines)) + (", …" if self.rows > len(self.more_lines) + 1 else "")
        more_rows_note = f" ({self.rows - 1:,} more like it: line {line_list})" if self.rows > 1 else ""
        return f"{', '.join(part for part in location if part)}: {self.message}{more_rows_note}. {self.remedy}"

    @property
    def message(self) -> str:
        """`problem`, preceded by the quoted and truncated `value` if there is one."""
        if self.value is None:
            return self.problem
        return f"“{self.value[:MAX_QUOTED_LENGTH]}{'…' * (len(self.value) > MAX_QUOTED_LENGTH)}” {self.problem}"


class ImportRejectedError(InvalidFileError):
    """Raised when `row_errors` block an import. `detail` lists the first 20, and `reason` is that of the first."""

    def __init__(self, *row_errors: RowError, advice: str = "") -> None:
        self.row_errors = row_errors
        detail = "\n".join([*map(str, row_errors[:20]), advice]).rstrip()
        super().__init__(detail, [asdict(row_error) for row_error in row_errors], reason=row_errors[0].reason)


@dataclass
class FileReport:
    """Every row read is in exactly one of the six counts that follow `read`."""

    file: str
    table: str
    read: int = 0
    added: int = 0
    changed: int = 0
    unchanged: int = 0
    duplicate: int = 0
    held_back: int = 0
    skipped: int = 0
    """Rows that the mapping excludes, such as events that are not contact attempts."""
    removed: int = 0
    """Stored rows deleted because the file replaces their period or withdraws them."""
    notes: list[str] = field(default_factory=list)
    faults: list[RowError] = field(default_factory=list)

    def combine(self, other: FileReport) -> FileReport:
        """Return a report with the counts of both summed, and their notes and errors concatenated."""
        sums: dict[str, Any] = {
            name: value + getattr(other, name) for name, value in vars(self).items() if not isinstance(value, str)
        }
        sums["notes"] = list(dict.fromkeys(sums["notes"]))
        return FileReport(self.file, self.table, **sums)
