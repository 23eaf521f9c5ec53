"""Definitions of the small tables that the settings pages edit row by row."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, create_model

from fieldcast.app.core.report_tables import ReportColumn
from fieldcast.app.records.table_schemas import TABLE_SCHEMAS, TableSchema

EditableTableName = Literal["waves", "interviewers", "pay_rates", "availability"]
PYTHON_TYPE_BY_FIELD_KIND: dict[str, type] = {"id": str, "text": str, "date": date, "integer": int}


@dataclass(frozen=True)
class RowTab:
    """A settings tab that lists and edits the rows of one table."""

    schema: TableSchema
    title: str
    row_noun: str
    description: str
    delete_prompt: str
    """The confirmation prompt shown before a row is deleted."""
    columns: list[ReportColumn]
    """Each column's `help_text` is also the hint of its form field."""

    @cached_property
    def row_model(self) -> type[BaseModel]:
        """A pydantic model of one row, with the same constraints as an import."""
        schema_fields, model_fields = {field.name: field for field in self.schema.fields}, dict[str, Any]()
        for column in self.columns:
            field = schema_fields[column.key]
            value_type = PYTHON_TYPE_BY_FIELD_KIND.get(field.data_type, float)
            field_options: dict[str, Any] = {"title": column.label, "description": column.help_text}
            if value_type in (int, float):
                field_options |= {"gt" if field.must_be_positive else "ge": field.minimum, "le": field.maximum}
            model_fields[field.name] = (
                (value_type, Field(**field_options))
                if field.is_required
                else (value_type | None, Field(None, **field_options))
            )
        return create_model(self.title, __config__=ConfigDict(allow_inf_nan=False), **model_fields)


INTERVIEWER_COLUMN = ReportColumn(
    "interviewer_id", "Interviewer", link_key="url", help_text="The id, as in the timesheets."
)
ROW_TABS: dict[EditableTableName, RowTab] = {
    "waves": RowTab(
        TABLE_SCHEMAS["waves"],
        "Waves",
        "a wave",
        "A wave is a quarter, a round or a panel wave. Its week 1 is the seven days from its start.",
        "Remove this wave? The imports page can undo it.",
        [
            ReportColumn("wave", "Wave", link_key="url", help_text="Its name, as in your files."),
            ReportColumn("start_date", "Start", "date"),
            ReportColumn("weeks", "Weeks", "number", help_text="Its whole length, with phase two."),
            ReportColumn("phase2_week", "Phase two from week", "number", help_text="Blank if none is planned."),
            ReportColumn(
                "phase2_fraction", "Share kept in phase two", "percent", help_text="0.33 keeps a third; blank, all."
            ),
            ReportColumn("budget", "Budget", "money", help_text="For the whole wave."),
            ReportColumn("other_costs", "Other costs", "money", help_text="Fixed costs that count against the budget."),
            ReportColumn("target_interviews", "Target interviews", "number"),
            ReportColumn("target_response_rate", "Target response rate", "percent", help_text="0.7 is 70%."),
        ],
    ),
    "interviewers": RowTab(
        TABLE_SCHEMAS["interviewers"],
        "Interviewers",
        "an interviewer",
        "Anyone in the timesheets or calls is forecast. A row here adds their name, team, pay and contract.",
        "Remove these details? Their hours and calls stay. For someone who left, enter a last day instead.",
        [
            INTERVIEWER_COLUMN,
            ReportColumn("name", "Name"),
            ReportColumn("team", "Team", help_text="A supervisor sees one team."),
            ReportColumn("hourly_rate", "Pay for an hour", "money", 2, help_text="Until their first dated rate."),
            ReportColumn("weekly_hours", "Contract, a week", "number", 1, help_text="In hours."),
            ReportColumn("start_date", "First day", "date"),
            ReportColumn("end_date", "Last day", "date", help_text="No hours are forecast after it."),
        ],
    ),
    "pay_rates": RowTab(
        TABLE_SCHEMAS["pay_rates"],
        "Pay rates",
        "a pay rate",
        "A rate holds from its date until the person's next one, so a rise leaves earlier costs as they were. "
        "Before the first, the rate on the Interviewers tab holds, or else the one under Prices.",
        "Remove this rate? The one before it then goes on.",
        [
            INTERVIEWER_COLUMN,
            ReportColumn("from_date", "From", "date"),
            ReportColumn("hourly_rate", "Pay for an hour", "money", 2),
        ],
    ),
    "availability": RowTab(
        TABLE_SCHEMAS["availability"],
        "Time off",
        "time off",
        "Leave and short weeks that are known ahead lower that person's forecast.",
        "Remove this time off?",
        [
            INTERVIEWER_COLUMN,
            ReportColumn("first_date", "First day", "date"),
            ReportColumn("last_date", "Last day", "date"),
            ReportColumn("weekly_hours", "Hours a week", "number", 1, help_text="Blank or 0: away."),
        ],
    ),
}
