"""The true distribution of a plan's outcomes: repeated simulation of the rest of a wave from its true state."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fieldcast.models.fieldwork.dispositions import DispositionCode
from fieldcast.models.fieldwork.rates import compute_response_rate
from fieldcast.models.simulation import calls
from fieldcast.models.simulation.design import Plan
from fieldcast.models.simulation.fieldwork import WaveSetup, WaveState, is_interview, simulate_remaining_weeks
from fieldcast.models.simulation.staff import VACANT


@dataclass(frozen=True)
class Replay:
    """Each array has one row per replicate. Values cover the whole wave; `*_to_come` only the remaining weeks."""

    cost: np.ndarray
    cost_to_come: np.ndarray
    interviews: np.ndarray
    """Complete and partial interviews."""
    interviews_to_come: np.ndarray
    response_rate: np.ndarray
    """The two-phase weighted RR3."""
    squared_error: np.ndarray
    """The standardised squared error of the weighted respondent mean, averaged over key variables.

    The target is the mean of the whole eligible sample.
    """
    hours_by_week: np.ndarray
    """Shape (replicate, week): all paid hours, including those of later hires."""
    interviewer_ids: list[str]
    """The interviewers employed when the replay starts."""
    hours_by_interviewer: np.ndarray
    """Shape (replicate, interviewer, week)."""
    phase2_hours: np.ndarray

    @property
    def mse(self) -> float:
        return float(self.squared_error.mean())


def format_interviewer_id(number: int) -> str:
    return f"{number + 1:04d}"


def replay_wave(
    setup: WaveSetup, past_states: Sequence[WaveState], plan: Plan, seeds: Sequence[tuple[int, ...]]
) -> Replay:
    """Simulate the rest of the wave once per seed. `past_states` runs from week 0 to the starting week."""
    origin = past_states[-1]
    roster = origin.staff.posts["number"]
    hours_by_week = np.zeros((len(seeds), plan.end_week))
    hours_by_post = np.zeros((len(seeds), len(roster), plan.end_week))

    def add_hours(replicates: int | slice, state: WaveState) -> None:
        hours = (state.timesheets.field + state.timesheets.other).sum(axis=1)
        hours_by_week[replicates, state.week - 1] = hours.sum()
        hours_by_post[replicates, :, state.week - 1] = hours * (state.staff.posts["number"] == roster)

    for state in past_states[1:]:
        add_hours(slice(None), state)
    cost, interviews, response_rate, squared_error = np.zeros((4, len(seeds)))
    for replicate, seed in enumerate(seeds):
        state = origin
        for state in simulate_remaining_weeks(setup, origin, plan, seed):
            add_hours(replicate, state)
        cost[replicate] = state.cost
        interviews[replicate], response_rate[replicate], squared_error[replicate] = _compute_outcomes(
            setup, state, plan
        )
    return Replay(
        cost=cost,
        cost_to_come=cost - origin.cost,
        interviews=interviews,
        interviews_to_come=interviews - is_interview(origin.cases).sum(),
        response_rate=response_rate,
        squared_error=squared_error,
        hours_by_week=hours_by_week,
        interviewer_ids=[format_interviewer_id(number) for number in roster[roster != VACANT]],
        hours_by_interviewer=hours_by_post[:, roster != VACANT],
        phase2_hours=hours_by_week[:, (plan.switch_week or plan.end_week + 1) - 1 :].sum(axis=1),
    )


def _compute_outcomes(setup: WaveSetup, state: WaveState, plan: Plan) -> tuple[float, float, float]:
    sample, has_screener, cases = setup.sample, setup.design.screener, state.cases
    weight = sample.base_weight * np.where(np.isnan(state.selection), 1, state.selection / plan.fraction)
    weight *= sample.release_week <= state.week
    outcome = cases["outcome"]
    is_eligibility_unknown = ~cases["screened"] if has_screener else outcome == calls.NOT_CALLED
    # RR3 does not distinguish R, NC and O.
    code = np.where(
        is_eligibility_unknown, np.where(cases["contacted"], DispositionCode.UO, DispositionCode.UH), DispositionCode.O
    )
    is_final = outcome >= calls.INTERVIEW
    code[is_final] = np.array(
        [DispositionCode.I, DispositionCode.P, DispositionCode.INELIGIBLE, DispositionCode.NONSAMPLE]
    )[outcome[is_final] - calls.INTERVIEW]
    rate = compute_response_rate(np.bincount(code, weight, len(DispositionCode)), has_screener)

    is_respondent = is_interview(cases)
    if not is_respondent.any():
        return 0, 0, np.nan
    errors = (weight * is_respondent) @ sample.standardized_answers / (weight @ is_respondent)
    return is_respondent.sum(), float(rate), errors**2 @ sample.column_weights
