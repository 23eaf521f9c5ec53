"""Survey settings: the schema of `survey.toml` and of the settings page."""

from collections.abc import Callable
from datetime import date
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, Field, field_validator

from fieldcast.models.survey.layout import FileLayout

ModelName = Literal["ensemble", "multilevel", "bart", "ri-bart", "pymc-bart"]
ReissuableOutcome = Literal["refusal", "noninterview", "final_noncontact", "unknown_eligibility"]
Money = Annotated[float, Field(ge=0, le=1e9)]


class SettingsSection(BaseModel):
    """Base class of the settings models: immutable, and rejects unknown keys and non-finite numbers."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Prices(SettingsSection):
    """Pay, overhead, incentives and mailing costs, in the survey's currency."""

    hourly_rate: Money | None = Field(None, description="Pay for interviewers with no rate of their own.")
    overhead_rate: float = Field(0, ge=0, le=10, description="Overhead on pay; 0.3 adds 30%.")
    interview: Money = Field(0, description="Incentive paid after each interview.")
    phase2_interview: Money | None = Field(None, description="The same in phase two; by default unchanged.")
    phase2_mailing: Money = Field(0, description="Mailing to each case selected for phase two.")
    phase2_prepaid_unscreened: Money = Field(0, description="Prepaid to each selected case not yet screened.")
    phase2_prepaid_screened: Money = Field(0, description="Prepaid to each selected case known to be eligible.")

    @property
    def phase_two_incentive(self) -> float:
        """The incentive per phase-two interview, which defaults to that of phase one."""
        return self.interview if self.phase2_interview is None else self.phase2_interview


class SurveyPrices(Prices):
    """The survey's default prices, with overrides per wave."""

    waves: dict[str, Prices] = Field({}, description="Prices that differ in one wave, by its name.")

    def get_wave_prices(self, wave: str) -> Prices:
        """Return the default prices with the overrides of `wave` applied."""
        overrides = self.waves[wave].model_dump(exclude_unset=True) if wave in self.waves else {}
        return Prices(**self.model_dump(exclude={"waves"}) | overrides)


class PhaseTwoSettings(SettingsSection):
    """The timing of phase two and the outcomes that it reissues."""

    weeks: int = Field(2, ge=1, le=52, description="The length of phase two, where the wave plans none.")
    lead_weeks: int = Field(0, ge=0, le=52, description="Weeks needed between the decision and the start.")
    fixed_end: bool = Field(
        False, description="An earlier switch lengthens phase two, instead of ending the wave earlier."
    )
    reissue: tuple[ReissuableOutcome, ...] = Field((), description="Closed cases that phase two takes up again.")


class PlannerSettings(SettingsSection):
    """Constraints and assumptions of the phase-switch planner."""

    budget_probability: float = Field(0.8, ge=0.5, le=0.99, description="How sure a plan must be to keep the budget.")
    extra_weeks: int = Field(0, ge=0, le=12, description="Weeks by which a wave may run past its plan.")
    phase2_effect: float | None = Field(
        None,
        ge=0.1,
        le=10,
        description="Assumed odds ratio of phase two on cooperation; by default learnt from earlier waves.",
    )


class ForecastSettings(SettingsSection):
    """Settings of the hours forecast."""

    model: ModelName = Field("ensemble", description="The model of interviewers' hours.")


class CalendarSettings(SettingsSection):
    """The survey's non-working days."""

    holidays: tuple[date, ...] = Field(
        (), max_length=5000, description="Days on which nobody works, one to a line, such as 2026-12-25."
    )


class CovariateSettings(SettingsSection):
    """Settings for case covariates."""

    observed: tuple[str, ...] = Field(
        (), description="Covariates recorded on a visit, which predict only later attempts."
    )


class SurveySettings(SettingsSection):
    """All settings of one survey."""

    timezone: str = Field("UTC", description="The zone in which days and weeks are cut.")
    currency: str = Field("USD", pattern=r"^[A-Z]{3}$", description="The ISO 4217 code of all amounts.")
    calendar: CalendarSettings = CalendarSettings()
    prices: SurveyPrices = SurveyPrices()
    phase2: PhaseTwoSettings = PhaseTwoSettings()
    planner: PlannerSettings = PlannerSettings()
    forecast: ForecastSettings = ForecastSettings()
    covariates: CovariateSettings = CovariateSettings()
    columns: dict[str, dict[str, str]] = Field({}, description="For each table, our name = the file's name.")
    outcomes: dict[str, str] = Field({}, description="The file's code = our outcome.")
    layouts: dict[str, FileLayout] = Field({}, description="The mappings kept from guided imports, by name.")

    @field_validator("currency", mode="wrap")
    @classmethod
    def _validate_currency(cls, code: object, handler: Callable[[object], str]) -> str:
        try:
            return handler(code)
        except ValueError:
            raise ValueError("is not a currency code; use three capitals, such as USD") from None

    @field_validator("timezone")
    @classmethod
    def _validate_timezone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except KeyError, ValueError, OSError:
            raise ValueError("is not a time zone; use a name such as America/Detroit") from None
        return name
