"""A wave's budget, targets and calendar, and the candidate designs that they allow."""

from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np

from fieldcast.models.errors import InsufficientDataError
from fieldcast.models.plans.results import PlanDesign
from fieldcast.models.plans.scenario import Scenario
from fieldcast.models.survey.settings import PhaseTwoSettings, PlannerSettings, Prices

CANDIDATE_FRACTIONS = tuple(np.round(np.arange(0.2, 1.01, 0.1), 1).tolist())
# A candidate fraction within this distance of the planned one is a duplicate.
FRACTION_TOLERANCE = 0.005
# Unreleased cases are treated as released while they are less than this fraction of the cases.
NEGLIGIBLE_UNRELEASED_FRACTION = 0.03


@dataclass(frozen=True)
class PlanConstraints:
    """The state of a wave at the end of `week`, and the settings that constrain its plans."""

    wave: str
    week: int
    start_date: date
    last_week: int
    """The last week of the hours forecast."""
    planned_design: PlanDesign
    is_adopted: bool
    budget: float | None
    target_interviews: float | None
    target_response_rate: float | None
    currency: str
    prices: Prices
    phase2: PhaseTwoSettings
    planner: PlannerSettings
    interview_count: int
    open_case_count: int
    last_release_week: int
    """The week by whose end all but `NEGLIGIBLE_UNRELEASED_FRACTION` of the cases are released."""
    earlier_designs: list[PlanDesign]
    """The designs of the earlier waves that have phase-two attempts."""
    notes: list[str]

    @property
    def in_phase_two(self) -> bool:
        return self.planned_design.switch_week is not None and self.planned_design.switch_week <= self.week

    @property
    def earliest_switch_week(self) -> int:
        """The first week in which phase two could start, given the lead time; at least 2."""
        return max(self.week + 1 + self.phase2.lead_weeks, 2)

    def get_week_end_date(self, week: int) -> date:
        return self.start_date + timedelta(days=7 * week - 1)

    def build_design(self, switch_week: int, fraction: float, scenario: Scenario) -> PlanDesign:
        """Return the design that switches in `switch_week`, with the scenario's or the planned phase-two length."""
        planned = self.planned_design
        default_week_count = (
            self.phase2.weeks if planned.switch_week is None else planned.end_week - planned.switch_week + 1
        )
        end_week = switch_week + (scenario.phase2_weeks or default_week_count) - 1
        if self.phase2.fixed_end and scenario.phase2_weeks is None:
            end_week = max(end_week, planned.end_week)
        return PlanDesign(switch_week, end_week, fraction)

    def build_baseline_design(self, scenario: Scenario) -> PlanDesign:
        """Return the planned design with the scenario's fraction and length, where they can still change."""
        planned = self.planned_design
        if planned.switch_week is None:
            return planned
        fraction = planned.fraction if self.in_phase_two else scenario.fraction or planned.fraction
        return self.build_design(planned.switch_week, fraction, scenario)

    def list_candidate_designs(self, scenario: Scenario) -> list[PlanDesign]:
        """Return the designs that can still be chosen under `scenario`, by switch week and fraction."""
        planned, baseline = self.planned_design, self.build_baseline_design(scenario)
        # A scenario with a longer phase two may exceed `extra_weeks`.
        max_end_week = min(max(planned.end_week + self.planner.extra_weeks, baseline.end_week), self.last_week)
        designs = [baseline]
        if not self.in_phase_two:
            default_switch_week = planned.switch_week or planned.end_week - self.phase2.weeks + 1
            first_switch_week = max(self.earliest_switch_week, min(self.last_release_week + 1, default_switch_week))
            switch_weeks = {*range(first_switch_week, max_end_week + 1), planned.switch_week or first_switch_week}
            if planned.switch_week is not None:
                switch_weeks = {week for week in switch_weeks if week <= planned.switch_week + self.planner.extra_weeks}
            other_fractions = [
                fraction for fraction in CANDIDATE_FRACTIONS if abs(fraction - planned.fraction) > FRACTION_TOLERANCE
            ]
            fractions = [scenario.fraction] if scenario.fraction else sorted([*other_fractions, planned.fraction])
            designs = [
                self.build_design(week, fraction, scenario) for week in sorted(switch_weeks) for fraction in fractions
            ]
            if planned.switch_week is None:
                designs.append(planned)
        designs = [design for design in designs if self.week < design.end_week <= max_end_week]
        if not designs:
            raise InsufficientDataError(
                f"A phase two of {scenario.phase2_weeks} weeks does not fit: it must end from week {self.week + 1} to "
                f"week {max_end_week}. To let the wave run longer, allow extra weeks in the planner's settings.",
                reason="phase-two-length-out-of-range",
            )
        return designs

    def validate_design(self, design: PlanDesign) -> None:
        """Raise if `design` cannot be simulated from the current week."""
        switch_week, planned = design.switch_week, self.planned_design
        if not self.week < design.end_week <= self.last_week:
            raise InsufficientDataError(
                f"A plan must end from week {self.week + 1} to week {self.last_week}, not in week {design.end_week}.",
                reason="end-week-out-of-range",
            )
        validate_fraction(design.fraction)
        if switch_week is None and design.fraction != 1:
            raise InsufficientDataError(
                f"A plan with no phase two follows all cases, so its fraction must be 1, not {design.fraction:g}.",
                reason="fraction-without-switch",
            )
        if self.in_phase_two and (switch_week, design.fraction) != (planned.switch_week, planned.fraction):
            raise InsufficientDataError(
                f"Phase two of wave {self.wave} began in week {planned.switch_week} with a fraction of "
                f"{planned.fraction:g}, so only its end week can change.",
                reason="phase-two-started",
            )
        if not self.in_phase_two and switch_week is not None and not self.week < switch_week <= design.end_week:
            raise InsufficientDataError(
                f"Phase two must start from week {self.week + 1} to week {design.end_week}, not in week {switch_week}.",
                reason="switch-week-out-of-range",
            )

    def describe_extrapolation(self, design: PlanDesign) -> str | None:
        """Return a sentence on how `design` lies outside the earlier designs' range, or None."""
        if design.switch_week is None or self.in_phase_two:
            return None
        if not self.earlier_designs:
            return "This plan is extrapolated: no earlier wave had a phase two, so its effect is assumed."
        earlier_parameters = np.array(
            [_get_design_parameters(earlier_design) for earlier_design in self.earlier_designs]
        )
        low, high = earlier_parameters.min(axis=0), earlier_parameters.max(axis=0)
        parameters = np.array(_get_design_parameters(design))
        tolerance = np.array([0, 0.1, 0])
        is_out_of_range = (parameters < low - tolerance) | (parameters > high + tolerance)
        range_descriptions = [
            f"begun in week {_format_range(low[0], high[0], '.0f')}",
            f"followed {_format_range(low[1], high[1], '.0%')} of open cases",
            f"lasted {_format_range(low[2], high[2], '.0f')} {'week' if high[2] == 1 else 'weeks'}",
        ]
        if not is_out_of_range.any():
            return None
        observed_ranges = " and ".join(np.array(range_descriptions)[is_out_of_range])
        return f"This plan is extrapolated: phase two has only ever {observed_ranges}."


def validate_fraction(fraction: float) -> None:
    if not 0 < fraction <= 1:
        raise InsufficientDataError(
            f"The fraction of open cases that phase two follows up must be above 0 and at most 1, not {fraction:g}.",
            reason="fraction-out-of-range",
        )


def _get_design_parameters(design: PlanDesign) -> tuple[float, float, float]:
    """Return the switch week, the fraction and the length of phase two in weeks."""
    assert design.switch_week is not None
    return design.switch_week, design.fraction, design.end_week - design.switch_week + 1


def _format_range(low: float, high: float, format_spec: str) -> str:
    return " to ".join(dict.fromkeys([format(low, format_spec), format(high, format_spec)]))
