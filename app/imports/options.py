"""The options of an import."""

from datetime import date
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from fieldcast.app.core.errors import InvalidInputError
from fieldcast.models.survey.layout import FileLayout


class ImportOptions(BaseModel):
    """How files are mapped and whether they replace stored rows. Stored as JSON in `Import.options`."""

    model_config = ConfigDict(extra="forbid")

    good_rows: bool = Field(False, description="Store the good rows of a file that has bad ones.")
    replace: bool = Field(False, description="The files are complete: remove the stored rows that they lack.")
    first_day: date | None = Field(None, description="The first day replaced; by default the files' first.")
    last_day: date | None = Field(None, description="The last day replaced; by default the files' last.")
    layout: FileLayout = Field(FileLayout(), description="Layout overrides for every file, such as its table.")
    chosen: dict[str, FileLayout] = Field({}, description="Complete layouts by file name, to be saved.")
    outcomes: dict[str, str] = Field({}, description="Outcome codes to add to the survey's.")
    ignored: list[str] = Field([], description="Names of the files to ignore.")

    @model_validator(mode="after")
    def _validate_period(self) -> ImportOptions:
        if (self.first_day or self.last_day) and not self.replace:
            raise ValueError("first_day and last_day set the period to replace, so they require the replace option")
        if self.first_day and self.last_day and self.first_day > self.last_day:
            raise ValueError(f"last_day {self.last_day} is before first_day {self.first_day}")
        for name, day in (("first_day", self.first_day), ("last_day", self.last_day)):
            if day and not 1900 <= day.year <= 2200:
                raise ValueError(f"{name} {day} is outside the years 1900 to 2200")
        return self


def build_import_options(**values: Any) -> ImportOptions:
    """Build options from the flat keywords of the command and the API. Falsy values count as unset."""
    values = {name: value for name, value in values.items() if value}
    layout = {name: values.pop(name) for name in FileLayout.model_fields if name in values}
    if "wave" in values:
        layout["fixed"] = {"wave": values.pop("wave")}
    try:
        return ImportOptions(layout=FileLayout(**layout), **values)
    except ValidationError as error:
        raise InvalidInputError.from_validation_errors(error.errors()) from None
