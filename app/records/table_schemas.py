"""The schema of each survey table: its columns, their valid ranges, and its key."""

from dataclasses import dataclass
from typing import Literal, get_args

TableName = Literal[
    "waves",
    "interviewers",
    "cases",
    "calls",
    "timesheets",
    "responses",
    "availability",
    "assignments",
    "pay_rates",
    "interviewer_weeks",
    "awaited_weeks",
]
TABLE_NAMES: tuple[TableName, ...] = get_args(TableName)
DataType = Literal["id", "text", "choice", "number", "hours", "fraction", "integer", "flag", "date", "timestamp"]
MAX_WEEKS = 520
HOURS_PER_WEEK = 168


@dataclass(frozen=True)
class Field:
    """One column of a table. `minimum`, `maximum` and `must_be_positive` apply to numeric types only."""

    name: str
    data_type: DataType
    is_required: bool = False
    minimum: float = 0
    maximum: float = 1e12
    must_be_positive: bool = False


@dataclass(frozen=True)
class TableSchema:
    """The name, key columns and fields of one survey table."""

    name: str
    key: tuple[str, ...]
    fields: tuple[Field, ...]
    allows_extra_columns: bool = False
    """Whether user-defined columns are stored too: covariates, key variables or weekly summaries."""
    date_column: str | None = None
    """The column that dates each row, in the tables whose rows are assigned to waves by date."""

    @property
    def column_names(self) -> list[str]:
        return [field.name for field in self.fields]

    @property
    def required_columns(self) -> list[str]:
        return [field.name for field in self.fields if field.is_required]

    @property
    def is_keyed_by_wave(self) -> bool:
        return "wave" in self.key and self.name != "waves"


WAVE, CASE_ID, INTERVIEWER_ID = (Field(name, "id", is_required=True) for name in ("wave", "case_id", "interviewer_id"))
OPTIONAL_WAVE, OPTIONAL_INTERVIEWER_ID = Field("wave", "id"), Field("interviewer_id", "id")
WEEK = Field("week", "integer", is_required=True, minimum=1, maximum=MAX_WEEKS)
WEEKLY_HOURS = Field("weekly_hours", "hours", maximum=HOURS_PER_WEEK)
# A day of over 24 hours is only a data-quality finding; a value over `HOURS_PER_WEEK` is rejected.
HOURS = Field("hours", "hours", is_required=True, maximum=HOURS_PER_WEEK)

_SCHEMAS = (
    TableSchema(
        "waves",
        ("wave",),
        (
            WAVE,
            Field("start_date", "date", is_required=True),
            Field("weeks", "integer", is_required=True, minimum=1, maximum=MAX_WEEKS),
            Field("phase2_week", "integer", minimum=1, maximum=MAX_WEEKS),
            Field("phase2_fraction", "fraction", maximum=1, must_be_positive=True),
            Field("budget", "number"),
            Field("other_costs", "number"),
            Field("target_interviews", "number"),
            Field("target_response_rate", "fraction", maximum=1),
            Field("adopted", "flag"),
        ),
    ),
    TableSchema(
        "interviewers",
        ("interviewer_id",),
        (
            INTERVIEWER_ID,
            Field("name", "text"),
            Field("team", "text"),
            Field("hourly_rate", "number"),
            WEEKLY_HOURS,
            Field("start_date", "date"),
            Field("end_date", "date"),
        ),
    ),
    TableSchema(
        "cases",
        ("wave", "case_id"),
        (
            WAVE,
            CASE_ID,
            OPTIONAL_INTERVIEWER_ID,
            Field("segment_id", "id"),
            Field("stratum", "id"),
            Field("psu", "id"),
            Field("person_id", "id"),
            Field("base_weight", "number", must_be_positive=True),
            Field("released_on", "date"),
            Field("do_not_contact", "flag"),
            Field("phase2_selected", "flag"),
            Field("phase2_probability", "fraction", maximum=1, must_be_positive=True),
        ),
        allows_extra_columns=True,
    ),
    TableSchema(
        "calls",
        ("call_id",),
        (
            OPTIONAL_WAVE,
            CASE_ID,
            OPTIONAL_INTERVIEWER_ID,
            Field("called_at", "timestamp", is_required=True),
            Field("mode", "choice"),
            Field("outcome", "choice", is_required=True),
            Field("call_id", "id"),
        ),
        date_column="called_at",
    ),
    TableSchema(
        "timesheets",
        ("interviewer_id", "date"),
        (
            INTERVIEWER_ID,
            Field("date", "date", is_required=True),
            HOURS,
            OPTIONAL_WAVE,
            Field("activity", "choice"),
            Field("travel_hours", "hours", maximum=HOURS_PER_WEEK),
            Field("expenses", "number", minimum=-1e12),
        ),
        date_column="date",
    ),
    TableSchema("responses", ("wave", "case_id"), (WAVE, CASE_ID), allows_extra_columns=True),
    TableSchema(
        "availability",
        ("interviewer_id", "first_date"),
        (
            INTERVIEWER_ID,
            Field("first_date", "date", is_required=True),
            Field("last_date", "date", is_required=True),
            WEEKLY_HOURS,
        ),
    ),
    TableSchema(
        "assignments",
        ("wave", "case_id", "from_date"),
        (WAVE, CASE_ID, INTERVIEWER_ID, Field("from_date", "date", is_required=True)),
    ),
    TableSchema(
        "pay_rates",
        ("interviewer_id", "from_date"),
        (
            INTERVIEWER_ID,
            Field("from_date", "date", is_required=True),
            Field("hourly_rate", "number", is_required=True),
        ),
    ),
    TableSchema(
        "interviewer_weeks",
        ("wave", "week", "interviewer_id"),
        (WAVE, WEEK, INTERVIEWER_ID, HOURS),
        allows_extra_columns=True,
    ),
    TableSchema("awaited_weeks", ("wave", "week", "interviewer_id"), (WAVE, WEEK, INTERVIEWER_ID)),
)
TABLE_SCHEMAS = {schema.name: schema for schema in _SCHEMAS}
