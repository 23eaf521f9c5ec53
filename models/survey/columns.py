"""The survey's tables, and the standard columns and dtypes of their data frames."""

import numpy as np
import pandas as pd

ACTIVE_OUTCOMES = ("noncontact", "contact", "appointment", "concern", "screened")
REOPENABLE_OUTCOMES = ("refusal", "noninterview", "final_noncontact", "unknown_eligibility")
FINAL_OUTCOMES = ("interview", "partial", "ineligible", "nonsample")
OUTCOMES = ACTIVE_OUTCOMES + REOPENABLE_OUTCOMES + FINAL_OUTCOMES
MODES = ("face", "phone", "web", "mail", "other")

OUTCOME_DTYPE = pd.CategoricalDtype(OUTCOMES, ordered=True)
MODE_DTYPE = pd.CategoricalDtype(MODES)
TEXT_DTYPE, NUMBER_DTYPE, TIME_DTYPE = "str", "float64", "datetime64[s]"

TABLE_DTYPES: dict[str, dict[str, object]] = {
    "waves": {
        "wave": TEXT_DTYPE,
        "start_date": TIME_DTYPE,
        **dict.fromkeys(["weeks", "phase2_week", "phase2_fraction", "budget", "other_costs"], NUMBER_DTYPE),
        **dict.fromkeys(["target_interviews", "target_response_rate", "adopted"], NUMBER_DTYPE),
    },
    "interviewers": {
        **dict.fromkeys(["interviewer_id", "name", "team"], TEXT_DTYPE),
        **dict.fromkeys(["hourly_rate", "weekly_hours"], NUMBER_DTYPE),
        **dict.fromkeys(["start_date", "end_date"], TIME_DTYPE),
    },
    "cases": {
        **dict.fromkeys(["wave", "case_id", "interviewer_id", "segment_id", "stratum", "psu", "person_id"], TEXT_DTYPE),
        "released_on": TIME_DTYPE,
        **dict.fromkeys(["base_weight", "do_not_contact", "phase2_selected", "phase2_probability"], NUMBER_DTYPE),
    },
    "calls": {
        **dict.fromkeys(["wave", "case_id", "interviewer_id"], TEXT_DTYPE),
        "called_at": TIME_DTYPE,
        "has_time": NUMBER_DTYPE,
        "mode": MODE_DTYPE,
        "outcome": OUTCOME_DTYPE,
    },
    "timesheets": {
        **dict.fromkeys(["wave", "interviewer_id", "activity"], TEXT_DTYPE),
        "date": TIME_DTYPE,
        **dict.fromkeys(["hours", "travel_hours", "expenses"], NUMBER_DTYPE),
    },
    "responses": {"wave": TEXT_DTYPE, "case_id": TEXT_DTYPE},
    "availability": {
        "interviewer_id": TEXT_DTYPE,
        "first_date": TIME_DTYPE,
        "last_date": TIME_DTYPE,
        "weekly_hours": NUMBER_DTYPE,
    },
    "assignments": {"wave": TEXT_DTYPE, "case_id": TEXT_DTYPE, "interviewer_id": TEXT_DTYPE, "from_date": TIME_DTYPE},
    "pay_rates": {"interviewer_id": TEXT_DTYPE, "from_date": TIME_DTYPE, "hourly_rate": NUMBER_DTYPE},
    "interviewer_weeks": {
        "wave": TEXT_DTYPE,
        "week": NUMBER_DTYPE,
        "interviewer_id": TEXT_DTYPE,
        "hours": NUMBER_DTYPE,
    },
    # Interviewer-weeks whose timesheet a manager has marked as pending: their hours are missing, not zero.
    "awaited_weeks": {"wave": TEXT_DTYPE, "week": NUMBER_DTYPE, "interviewer_id": TEXT_DTYPE},
}
EXTENSIBLE_TABLES = ("cases", "responses", "interviewer_weeks")

COLUMN_DEFAULTS: dict[str, dict[str, object]] = {
    "waves": {"phase2_fraction": 1.0, "other_costs": 0.0, "adopted": 0.0},
    "cases": {"base_weight": 1.0, "do_not_contact": 0.0},
    "timesheets": {"activity": "field", "travel_hours": 0.0, "expenses": 0.0},
    "availability": {"weekly_hours": 0.0},
}


def conform_to_schema(table: str, frame: pd.DataFrame | None) -> pd.DataFrame:
    """Return `frame` with all standard columns of `table`, ordered and typed, then its custom columns by name."""
    dtypes = TABLE_DTYPES[table]
    frame = pd.DataFrame() if frame is None else frame.reset_index(drop=True)
    columns = {
        name: (frame[name] if name in frame else pd.Series(None, frame.index, object)).astype(dtype)
        for name, dtype in dtypes.items()
    }
    if table in EXTENSIBLE_TABLES:
        columns |= {name: frame[name] for name in sorted(list_custom_columns(table, frame))}
    if table == "cases" and (weights := columns["base_weight"]).hasnans:
        # Impute the wave's mean: among weights in the thousands, a default of 1 would effectively drop the case.
        columns["base_weight"] = weights.fillna(weights.groupby(columns["wave"]).transform("mean"))
    return pd.DataFrame(columns).fillna(COLUMN_DEFAULTS.get(table, {}))


def list_custom_columns(table: str, frame: pd.DataFrame) -> list[str]:
    """Return the user-defined columns: covariates, key variables or weekly summaries."""
    return [name for name in frame.columns if name not in TABLE_DTYPES[table]]


def is_outcome_in(outcomes: pd.Series, *names: str) -> np.ndarray:
    """Return `outcomes.isin(names)`, computed faster from the category codes. Missing values give False."""
    is_match_by_code = np.array([outcome in names for outcome in OUTCOMES] + [False])
    return is_match_by_code[outcomes.cat.codes.to_numpy()]
