"""The tutorial's wave: it has a resignation and a holiday, and its phase two uses the user's subsample."""

from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd

from fieldcast.models.errors import InsufficientDataError
from fieldcast.models.simulation.design import Design, Plan, Staffing
from fieldcast.models.simulation.fieldwork import WaveState, simulate_next_week
from fieldcast.models.simulation.replay import format_interviewer_id
from fieldcast.models.simulation.staff import VACANT
from fieldcast.models.simulation.survey import Simulation, simulate
from fieldcast.models.simulation.tables import SimulatedWave
from fieldcast.models.survey.settings import SurveyPrices

EASTER_CLOSURE = tuple(date(2025, 4, day) for day in (17, 18, 19, 20))
PRACTICE_DESIGN = Design(
    waves=3,
    interviewers=12,
    cases=1800,
    plan=Plan(12, 13, 0.4),
    varied_history=True,
    other_costs=6000,
    target_interviews=420,
    budget_ratio=1.115,
    first_day=date(2024, 8, 19),
    prices=SurveyPrices(hourly_rate=20, overhead_rate=0.3, interview=40, phase2_mailing=8, phase2_prepaid_screened=20),
    staffing=Staffing(leaving=0, leaving_between_waves=0, hiring=0, closed_days=EASTER_CLOSURE),
)
LEAVER_ID, LEAVER_LAST_WEEK = "0007", 6
PHASE_TWO_WEEKS = 2


def simulate_practice_survey() -> Simulation:
    return simulate(PRACTICE_DESIGN, seed=1)


def simulate_actual_wave(wave: SimulatedWave, selection: pd.Series | None) -> SimulatedWave:
    """Rerun `wave` with the resignation. `selection` is 1 or 0, indexed by case id.

    Phase two starts in the week whose active cases are exactly those in `selection`. Without `selection`, the wave
    stops before its planned phase two.
    """
    external_selection = None if selection is None else selection.reindex(wave.case_ids).to_numpy(float)
    states, plan = wave.states[:1], Plan(None, wave.plan.end_week - PHASE_TWO_WEEKS)
    while True:
        state = _apply_resignation(states[-1])
        if selection is not None and plan.switch_week is None and _matches_active_cases(selection, wave, state):
            plan = Plan(state.week + 1, state.week + PHASE_TWO_WEEKS, float(selection.mean()))
        if state.week == plan.end_week:
            break
        states.append(simulate_next_week(wave.setup, state, plan, wave.seed, external_selection))
    if selection is not None and plan.switch_week is None:
        raise InsufficientDataError(
            f"These {len(selection)} cases are not those of wave {wave.name} that were open at the end of any week. "
            "Give the whole case list, drawn when the visits of every week so far had been imported.",
            reason="subsample-mismatch",
        )
    return replace(wave, plan=plan, states=states)


def _matches_active_cases(selection: pd.Series, wave: SimulatedWave, state: WaveState) -> bool:
    return set(selection.index) == set(np.array(wave.case_ids)[state.cases["active"]])


def _apply_resignation(state: WaveState) -> WaveState:
    if state.week != LEAVER_LAST_WEEK:
        return state
    posts = state.staff.posts.copy()
    posts["number"][[format_interviewer_id(number) == LEAVER_ID for number in posts["number"]]] = VACANT
    return replace(state, staff=replace(state.staff, posts=posts))
