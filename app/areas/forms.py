"""Column choices and suggested defaults for the area estimates form."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy.orm import Session

from fieldcast.app.accounts.roles import Access
from fieldcast.app.datasets.storage import get_dataset, load_dataset_table
from fieldcast.app.datasets.tables import Dataset
from fieldcast.app.records.column_names import normalize_name
from fieldcast.app.records.row_counts import load_imported_columns
from fieldcast.app.records.table_schemas import TABLE_SCHEMAS

DESIGN_COLUMNS = {"stratum", "psu", "segment_id"}
COUNT_NAMES = ("count", "n", "population", "pop", "people", "persons", "total", "freq", "share")
AREA_NAMES = ("area", "county", "district", "municipality", "state", "province", "region")
MAX_ROWS_TO_INSPECT = 500_000


@dataclass(frozen=True)
class FormChoices:
    """The source tables and the columns that the form's fields can select."""

    dataset: Dataset | None
    population: Dataset | None
    survey_columns: list[str]
    """The survey's columns that can hold an area or a category."""
    outcome_columns: list[str]

    @classmethod
    def load(cls, session: Session, access: Access, dataset_id: int | None, population_id: int | None) -> FormChoices:
        dataset, population = (
            get_dataset(session, access.survey.id, table_id) if table_id else None
            for table_id in (dataset_id, population_id)
        )
        if dataset:
            return cls(dataset, population, dataset.headings, dataset.headings)

        def list_imported_columns(table: str, standard_columns: set[str]) -> list[str]:
            return sorted(
                load_imported_columns(session, access.survey, table)
                - (set(TABLE_SCHEMAS[table].column_names) - standard_columns)
            )

        outcome_columns = list_imported_columns("responses", set())
        return cls(
            None, population, [*list_imported_columns("cases", DESIGN_COLUMNS), *outcome_columns], outcome_columns
        )

    @property
    def shared_columns(self) -> list[str]:
        """Columns in both tables, as the population table spells them; a wave's covariates if it has no such table."""
        if not (self.population or self.dataset):
            return [name for name in self.survey_columns if name not in {*self.outcome_columns, *DESIGN_COLUMNS}]
        survey_names = set(map(normalize_name, self.survey_columns))
        return (
            [name for name in self.population.headings if normalize_name(name) in survey_names]
            if self.population
            else []
        )

    def suggest_values(self) -> dict[str, Any]:
        """Guess the count and area columns by name. Columns constant within areas are area predictors."""
        survey_headings = {normalize_name(name): name for name in self.survey_columns}
        defaults: dict[str, Any] = {
            name: survey_headings[name]
            for name in ("weight", "estimate", "se", "effective_n", "source", "period")
            if name in survey_headings and self.dataset
        }
        if self.population is None:
            return defaults | {
                "area": next((survey_headings[name] for name in AREA_NAMES if name in survey_headings), "")
            }
        headings = {normalize_name(name): name for name in self.population.headings}
        count = next((headings[name] for name in COUNT_NAMES if name in headings), "")
        shared_names = [name for name in self.shared_columns if name != count]
        area_names = [name for word in AREA_NAMES for name in shared_names if word in normalize_name(name)]
        defaults |= {"count": count, "area": survey_headings[normalize_name(area_names[0])] if area_names else ""}
        if not area_names or self.population.rows > MAX_ROWS_TO_INSPECT:
            return defaults
        table = load_dataset_table(self.population)
        area = table.get_text(area_names[0])
        numeric_names = {column["name"] for column in self.population.columns if column["numeric"]}
        other_names = [name for name in table.headings if name not in (area_names[0], count)]
        constant_names = [name for name in other_names if (table.get_text(name).groupby(area).nunique() <= 1).all()]
        region = next(
            (
                name
                for name in constant_names
                if normalize_name(name) in AREA_NAMES and table.get_text(name).nunique() < area.nunique()
            ),
            "",
        )
        context = [
            name
            for name in constant_names
            if name in numeric_names and name != region and not normalize_name(name).endswith(("id", "code", "fips"))
        ]
        person = [name for name in shared_names if name in other_names and name not in constant_names]
        return defaults | {"person": person, "context": context, "region": region}
