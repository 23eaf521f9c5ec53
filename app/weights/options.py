"""Weighting options, shared by the command, the form and the API."""

from pydantic import BaseModel, ConfigDict, Field, field_validator

from fieldcast.app.datasets.columns import ColumnName, ColumnNames
from fieldcast.models.weights.catalog import MODEL_LABELS, QUICK_MODELS, SCHEME_LABELS

MAX_REPLICATES = 1000


class WeightOptions(BaseModel):
    """Options of a weighting. A list of columns may use `*` as a wildcard."""

    model_config = ConfigDict(extra="forbid")

    responded: ColumnName | None = Field(
        None, description="Tables only, and required: 1 for respondents, 0 for the rest."
    )
    base_weight: ColumnName | None = Field(None, description="Tables only: the design weight.")
    strata: ColumnName | None = Field(None, description="Tables only.")
    cluster: ColumnName | None = Field(None, description="Tables only: the primary sampling unit.")
    population_size: ColumnName | None = Field(
        None, description="Tables only: the stratum's clusters in the population."
    )
    eligible: ColumnName | None = Field(None, description="Tables only: 0 for cases that are out of scope.")
    phase2_selected: ColumnName | None = Field(None, description="Tables only: 1 or 0 in the pool, else blank.")
    phase2_probability: ColumnName | None = Field(None, description="Tables only; by default the share selected.")
    phase2_strata: ColumnName | None = Field(None, description="Tables only: the strata of the subsample.")
    benchmarks: ColumnNames = Field([], description="Known for everyone, and held out to test the weights.")
    related: ColumnNames = Field([], description="Relatives of the benchmarks, held out with them.")
    ignore: ColumnNames = Field([], description="Columns that are no predictors.")
    core: ColumnNames = Field([], description="The plain logistic regression's predictors.")
    rake: ColumnNames = Field([], description="The variables for raking to the sample.")
    existing_weight: ColumnName | None = Field(None, description="A weight of your own, to compare.")
    outcomes: ColumnNames = Field([], description="Answers to estimate; for a wave, its key variables by default.")
    change: ColumnNames = Field([], description="Pairs BEFORE:AFTER, for change within persons.")
    models: ColumnNames = Field(["quick"], description=f"quick, all, or some of: {', '.join(MODEL_LABELS)}.")
    scheme: ColumnName | None = Field(None, description="The scheme to deliver, if not the recommended one.")
    replicates: int = Field(100, ge=0, le=MAX_REPLICATES, description="How many bootstrap replicate weights to make.")
    seed: int = Field(0, ge=0, lt=2**32)

    @field_validator("models")
    @classmethod
    def validate_models(cls, names: list[str]) -> list[str]:
        if unknown_names := [name for name in names if name not in ("quick", "all", *MODEL_LABELS)]:
            raise ValueError(
                f"there is no model “{unknown_names[0]}”. Give quick, all, or some of {', '.join(MODEL_LABELS)}"
            )
        return names or ["quick"]

    @field_validator("scheme")
    @classmethod
    def validate_scheme(cls, name: str | None) -> str | None:
        if name is not None and name not in SCHEME_LABELS:
            raise ValueError(f"there is no scheme “{name}”. The schemes are {', '.join(SCHEME_LABELS)}")
        return name

    @field_validator("change")
    @classmethod
    def validate_change_pairs(cls, items: list[str]) -> list[str]:
        if invalid_items := [item for item in items if item.count(":") != 1]:
            raise ValueError(f"“{invalid_items[0]}” is not a pair of columns. Write each pair as BEFORE:AFTER")
        return items

    @property
    def model_names(self) -> list[str]:
        """The propensity models to fit, including the one that `scheme` requires."""
        requested_names = {
            *self.models,
            *(QUICK_MODELS if "quick" in self.models else ()),
            (self.scheme or "").partition("_")[2],
        }
        return [name for name in MODEL_LABELS if name in requested_names or "all" in requested_names]


DESIGN_OPTIONS = (
    *("responded", "base_weight", "strata", "cluster", "population_size", "eligible"),
    *("phase2_selected", "phase2_probability", "phase2_strata"),
)
