"""Converts simulated waves to the standard survey tables."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fieldcast.models.simulation.design import Plan
from fieldcast.models.simulation.fieldwork import WaveSetup, WaveState, is_interview
from fieldcast.models.simulation.replay import format_interviewer_id
from fieldcast.models.simulation.sample import OBSERVED_COVARIATES
from fieldcast.models.simulation.staff import VACANT
from fieldcast.models.survey.columns import OUTCOME_DTYPE

TEAM_NAMES = ("North", "South", "East", "West")
POSTS_PER_TEAM = 9


@dataclass(frozen=True)
class SimulatedWave:
    """One simulated wave with its state after every week."""

    name: str
    setup: WaveSetup
    plan: Plan
    seed: tuple[int, ...]
    states: list[WaveState]
    """Indexed by week, from 0."""

    @property
    def case_ids(self) -> list[str]:
        return [f"{self.name}-{number + 1:05d}" for number in range(self.setup.design.cases)]

    def to_dates(self, day_offsets: np.ndarray) -> np.ndarray:
        return np.datetime64(self.setup.start_date, "s") + day_offsets.astype("timedelta64[D]")


def build_wave_tables(wave: SimulatedWave, day_count: int) -> dict[str, pd.DataFrame]:
    """Return the tables of the first `day_count` days of `wave`."""
    design, sample = wave.setup.design, wave.setup.sample
    states = wave.states[: -(-day_count // 7) + 1]
    interviewer_by_post = np.array([state.staff.posts["number"] for state in states])
    interviewer_ids = pd.array(
        [format_interviewer_id(number) for number in range(states[-1].staff.hired_count)], dtype="str"
    )
    case_ids = pd.array(wave.case_ids, dtype="str")

    call_log = np.concatenate([state.calls for state in states])
    call_log = call_log[call_log["hour"] < 24 * day_count]
    call_log = call_log[np.argsort(call_log["hour"], kind="stable")]
    calls = {
        "case_id": case_ids.take(call_log["case"]),
        "interviewer_id": interviewer_ids.take(
            interviewer_by_post[(call_log["hour"] // (24 * 7)).astype(int) + 1, call_log["post"]]
        ),
        "called_at": np.datetime64(wave.setup.start_date, "s") + (call_log["hour"] * 60).astype("timedelta64[m]"),
        "mode": "phone" if design.telephone else "face",
        "outcome": pd.Categorical.from_codes(call_log["outcome"], dtype=OUTCOME_DTYPE),
    }
    respondent_indices = np.sort(call_log["case"][is_interview(call_log)])
    is_visited = np.bincount(call_log["case"], minlength=design.cases) > 0
    selection = states[-1].selection
    cases = {"case_id": case_ids, **dict(sample.frame.items())}
    cases |= {name: sample.frame[name].where(is_visited) for name in OBSERVED_COVARIATES if name in cases}
    cases |= {"phase2_selected": selection, "phase2_probability": np.where(selection >= 0, wave.plan.fraction, np.nan)}
    if design.late_share:
        cases["released_on"] = wave.to_dates(7 * (sample.release_week - 1))
    tables = {
        "cases": cases,
        "calls": calls,
        "timesheets": _build_timesheet_columns(wave, states, day_count, interviewer_by_post, interviewer_ids),
        "responses": {
            "case_id": case_ids.take(respondent_indices),
            **sample.answers.take(respondent_indices).reset_index(drop=True),
        },
    }
    if not design.telephone:
        owner = np.array([interviewer_by_post[state.week, state.working_post] for state in states])[:, sample.segment]
        week, case = np.nonzero(owner[1:] != owner[:-1])
        is_active = np.array([state.cases["active"] for state in states])[week, case]
        is_reassigned = is_active | (sample.release_week[case] > week)
        week, case = week[is_reassigned], case[is_reassigned]
        cases["interviewer_id"] = interviewer_ids.take(owner[0])
        tables["assignments"] = {
            "case_id": case_ids.take(case),
            "interviewer_id": interviewer_ids.take(owner[week + 1, case]),
            "from_date": wave.to_dates(7 * week),
        }
    return {name: pd.DataFrame({"wave": wave.name, **columns}) for name, columns in tables.items()}


def _build_timesheet_columns(
    wave: SimulatedWave,
    states: Sequence[WaveState],
    day_count: int,
    interviewer_by_post: np.ndarray,
    interviewer_ids: pd.api.extensions.ExtensionArray,
) -> dict:
    field, other, travel, expenses = (
        np.concatenate([getattr(state.timesheets, name).T for state in states])[7 : 7 + day_count]
        for name in ("field", "other", "travel", "expenses")
    )
    day, post = worked_cells = np.nonzero(field + other)
    return {
        "interviewer_id": interviewer_ids.take(interviewer_by_post[day // 7 + 1, post]),
        "date": wave.to_dates(day),
        "hours": (field + other)[worked_cells],
        "activity": np.where(other[worked_cells] > 0, "other", "field"),
        "travel_hours": travel[worked_cells],
        "expenses": expenses[worked_cells],
    }


def build_interviewers_table(waves: Sequence[SimulatedWave], cutoff: np.ndarray) -> pd.DataFrame:
    """Return one row per interviewer hired before `cutoff`."""
    design = waves[0].setup.design
    weeks = [(wave.to_dates(np.array(7 * state.week - 7)), state) for wave in waves for state in wave.states[1:]]
    weeks = weeks[: max(1, sum(bool(monday < cutoff) for monday, _ in weeks))]
    mondays = np.array([monday for monday, _ in weeks])
    posts_by_week = np.array([state.staff.posts for _, state in weeks])
    week, post = np.nonzero(posts_by_week["number"] != VACANT)
    numbers, first_indices = np.unique(posts_by_week["number"][week, post], return_index=True)
    last_week = np.zeros(numbers.max() + 1, int)
    np.maximum.at(last_week, posts_by_week["number"][week, post], week)
    hires, last_week = posts_by_week[week[first_indices], post[first_indices]], last_week[numbers]
    team_count = max(2, round(design.interviewers / POSTS_PER_TEAM))
    team_names = np.array(
        TEAM_NAMES if team_count <= len(TEAM_NAMES) else [f"Team {number + 1:02d}" for number in range(team_count)]
    )
    table = pd.DataFrame(
        {
            "interviewer_id": [format_interviewer_id(number) for number in numbers],
            "team": team_names[post[first_indices] * team_count // design.interviewers],
            "hourly_rate": hires["rate"],
            "weekly_hours": np.maximum(5, np.round(hires["level"] / 10) * 10),
            "start_date": mondays[week[first_indices]],
        }
    )
    if design.records_leaving:
        table["end_date"] = pd.Series(mondays[last_week] + np.timedelta64(6, "D")).where(last_week < len(weeks) - 1)
    return table
