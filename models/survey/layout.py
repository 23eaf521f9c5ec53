"""The mapping from a source file format to a survey table, for both presets and saved mappings."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

SKIP = "skip"
"""Sentinel in a value mapping, such as that of outcomes: rows with this source value are dropped."""


class FileLayout(BaseModel):
    """The column mapping, value mapping and parsing options for one source file format."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    table: str | None = Field(None, description="The table that the file holds.")
    header: tuple[str, ...] = Field((), description="The columns by which the file is recognised.")
    columns: dict[str, str] = Field(
        {}, description="Our name = the file's name; `a|b` takes the first present, and `{n}` numbers attempts."
    )
    fixed: dict[str, str] = Field({}, description="Our name = a value for rows that give none.")
    values: dict[str, dict[str, str]] = Field(
        {}, description="For a column of ours, the file's value = our value; `*` is any other, `skip` drops the row."
    )
    blanks: dict[str, tuple[str, ...]] = Field({}, description="For a column of ours, the codes that mean no value.")
    only: dict[str, tuple[str, ...]] = Field({}, description="Take only rows with one of these values in a column.")
    unless: dict[str, tuple[str, ...]] = Field({}, description="Withdraw rows with one of these values in a column.")
    extract: dict[str, str] = Field({}, description="Our name = a pattern whose group `value` is the part to read.")
    question: str | None = Field(None, description="The form's field that holds the outcome: `{question}` above.")
    one_interview: bool = Field(False, description="A case's later interviews are repeats of its first.")
    wave_from_cases: bool = Field(False, description="Look each row's wave up by its case.")
    keep: tuple[str, ...] = Field((), description="Columns to store although they look personal.")
    leave_out: tuple[str, ...] = Field((), description="Columns not to store as covariates or key variables.")
    sheet: str | None = Field(None, description="The workbook's sheet to read.")
    encoding: str | None = Field(None, description="The text's encoding, such as cp1252, if it is misjudged.")
    timezone: str | None = Field(None, description="The zone of the file's times, if it is not the survey's.")
    date_order: Literal["day-first", "month-first"] | None = Field(None, description="How to read 01/02/2024.")
    decimal: Literal["point", "comma"] | None = Field(None, description="The decimal mark.")
    exact_ids: bool = Field(False, description="Ids that differ only in leading zeros really are different.")

    def with_changes(self, **changes: object) -> FileLayout:
        """Return a validated copy with `changes` applied."""
        return FileLayout.model_validate(self.model_dump(exclude_defaults=True) | changes)
