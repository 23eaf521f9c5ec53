"""Small-area estimation options, shared by the command, the form and the API."""

from typing import Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from fieldcast.app.datasets.columns import ColumnName, ColumnNames
from fieldcast.models.areas.catalog import AREA_LEVEL_METHODS, METHOD_LABELS, UNIT_LEVEL_METHODS

TABLE_ONLY_OPTIONS = ("weight", "strata", "cluster", "estimate", "se", "effective_n", "source", "period")


class AreaOptions(BaseModel):
    """Options of a small-area estimation. A list of columns may use `*` as a wildcard."""

    model_config = ConfigDict(extra="forbid")

    area: ColumnName = Field(description="The column that names the area.")
    outcome: ColumnName | None = Field(
        None, description="Where rows are respondents: the answer, a number or yes and no."
    )
    category: ColumnName | None = Field(None, description="Estimate the share who gave this answer.")
    missing: ColumnNames = Field([], description="Values of the outcome that mean no answer.")
    population_area: ColumnName | None = Field(
        None, description="The population table's area column, if named otherwise."
    )
    count: ColumnName | None = Field(None, description="The population table's numbers, or shares, of people.")
    relative_counts: bool = Field(False, description="The counts are whole numbers, but of thousands or the like.")
    person: ColumnNames = Field([], description="Categories of people, in both tables.")
    context: ColumnNames = Field([], description="Predictors that describe areas.")
    region: ColumnName | None = Field(None, description="The larger area that each lies in.")
    weight: ColumnName | None = Field(None, description="Tables only: the respondent's weight.")
    strata: ColumnName | None = Field(None, description="Tables only.")
    cluster: ColumnName | None = Field(None, description="Tables only: the primary sampling unit.")
    estimate: ColumnName | None = Field(None, description="Where rows are areas: the direct estimate.")
    se: ColumnName | None = Field(None, description="Its standard error.")
    effective_n: ColumnName | None = Field(None, description="Its effective sample size.")
    means: bool = Field(False, description="The direct estimates are no shares, though all lie from 0 to 1.")
    source: ColumnName | None = Field(None, description="With two surveys: the column that says which a row is from.")
    large: ColumnName | None = Field(None, description="The value there that names the large, biased survey.")
    period: ColumnName | None = Field(None, description="The column that names the period.")
    telephone_share: ColumnName | None = Field(None, description="Each area's share of households with a telephone.")
    method: ColumnName | None = Field(None, description=f"The one to deliver: {', '.join(METHOD_LABELS)}.")
    compare: bool = Field(False, description="Fit all the other methods too, which takes longer.")
    seed: int = Field(0, ge=0, lt=2**32)

    @property
    def is_area_level(self) -> bool:
        """Whether to model direct estimates of areas rather than individual respondents."""
        return bool(self.estimate or self.source or self.period) or self.method in AREA_LEVEL_METHODS

    @property
    def outcome_label(self) -> str:
        return f"{self.outcome}: {self.category}" if self.category else str(self.outcome or self.estimate)

    @model_validator(mode="after")
    def validate_combination(self) -> Self:
        if self.method not in (None, *METHOD_LABELS):
            raise ValueError(f"There is no method “{self.method}”. The methods are {', '.join(METHOD_LABELS)}")
        if (self.outcome is None) == (self.estimate is None):
            raise ValueError("Name either the outcome, if rows are respondents, or the estimate, if they are areas")
        if self.estimate and not (self.se or self.effective_n):
            raise ValueError(f"Name the column that holds the standard errors or effective sizes of {self.estimate}")
        inapplicable = ("category", "weight", "strata", "cluster") if self.estimate else ("se", "effective_n")
        if conflicts := [name for name in inapplicable if getattr(self, name)]:
            raise ValueError(
                f"{conflicts[0]} does not apply where rows are {'areas' if self.estimate else 'respondents'}"
            )
        if (self.large or self.telephone_share) and not self.source:
            option = "large" if self.large else "telephone_share"
            raise ValueError(f"The option {option} requires source, the column that says which survey a row is from")
        if self.is_area_level and (self.person or self.method in UNIT_LEVEL_METHODS):
            conflict = "categories of people" if self.person else self.method
            raise ValueError(f"Models of areas' direct estimates, sources or periods cannot use {conflict}")
        return self
