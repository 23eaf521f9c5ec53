"""What-if overrides of a survey's budget, design, prices and staff."""

from typing import Annotated

from pydantic import Field

from fieldcast.models.errors import InsufficientDataError
from fieldcast.models.survey.settings import Money, Prices, SettingsSection

OddsRatio = Annotated[float, Field(ge=0.1, le=10)]
PHASE_TWO_INCENTIVES = ("phase2_interview", "phase2_prepaid_unscreened", "phase2_prepaid_screened")


class Scenario(SettingsSection):
    """What-if overrides. An omitted field keeps the survey's value."""

    budget: float | None = Field(None, gt=0, le=1e12, description="The whole wave's budget, past weeks included.")
    budget_probability: float | None = Field(None, ge=0.5, le=0.99, description="How sure a plan must be to keep it.")
    fraction: float | None = Field(None, ge=0.05, le=1, description="The share of open cases that phase two follows.")
    phase2_weeks: int | None = Field(None, ge=1, le=52, description="The length of phase two.")
    phase2_effect: OddsRatio | None = Field(
        None, description="Assumed odds of cooperating in phase two, against phase one; 1 is no effect."
    )
    phase1_effect: OddsRatio | None = Field(
        None, description="Assumed odds of an interview in the rest of phase one, against now; 1 is no change."
    )
    hourly_rate: Money | None = Field(None, description="Everyone's pay from now on, before overhead.")
    pay_change: float | None = Field(None, ge=-0.9, le=10, description="A change in pay from now on; 0.05 adds 5%.")
    interview: Money | None = Field(None, description="Incentive paid after each interview in phase one.")
    phase2_interview: Money | None = Field(None, description="Incentive paid after each interview in phase two.")
    phase2_mailing: Money | None = Field(None, description="Mailing to each case selected for phase two.")
    phase2_prepaid_unscreened: Money | None = Field(None, description="Prepaid to each selected, unscreened case.")
    phase2_prepaid_screened: Money | None = Field(None, description="Prepaid to each selected, eligible case.")
    staff_leaving: tuple[str, ...] = Field((), max_length=1000, description="Interviewers who stop working.")
    staff_added: int = Field(0, ge=0, le=200, description="New interviewers, who work like the average one.")
    staff_from_week: int | None = Field(None, ge=1, le=520, description="When staff change; by default next week.")

    def apply_prices(self, base_prices: Prices) -> Prices:
        """Return `base_prices` with the overrides applied.

        Changing an incentive requires an assumed effect; otherwise a cut would appear to lose no interviews.
        """
        base_prices = base_prices.model_copy(update={"phase2_interview": base_prices.phase_two_incentive})
        overrides = self.model_dump(include={"interview", "phase2_mailing", *PHASE_TWO_INCENTIVES}, exclude_none=True)
        changed_names = {name for name, price in overrides.items() if price != getattr(base_prices, name)}
        if "interview" in changed_names and self.phase1_effect is None:
            raise _build_missing_effect_error({"interview"}, "phase-one", "phase1_effect")
        if (incentive_names := changed_names.intersection(PHASE_TWO_INCENTIVES)) and self.phase2_effect is None:
            raise _build_missing_effect_error(incentive_names, "phase-two", "phase2_effect")
        return base_prices.model_copy(update=overrides)


DEFAULT_SCENARIO = Scenario()


def _build_missing_effect_error(incentive_names: set[str], phase: str, effect_name: str) -> InsufficientDataError:
    return InsufficientDataError(
        f"Changing a {phase} incentive ({', '.join(sorted(incentive_names))}) also changes who responds, by an amount "
        f"that the data cannot estimate. Give an assumed {phase} effect ({effect_name}) with it.",
        reason=f"{phase}-effect-required",
    )
