"""Builders of minimal surveys for tests. Wave A starts on Monday 2024-01-01."""

import pandas as pd

from fieldcast.models.survey.settings import SurveySettings
from fieldcast.models.survey.survey import build_survey

WAVE_A = {"wave": "A", "start_date": "2024-01-01", "weeks": 6}


def make_call(case_id, called_at, outcome, interviewer_id="i1", **extra_columns):
    return {
        "case_id": case_id,
        "called_at": called_at,
        "outcome": outcome,
        "interviewer_id": interviewer_id,
    } | extra_columns


def make_cases(*case_ids, **columns):
    return pd.DataFrame({"wave": "A", "case_id": case_ids, **columns})


def make_timesheets(first_date, last_date, interviewer_id="i1"):
    """Return a six-hour timesheet row for each weekday from `first_date` to `last_date`."""
    return [
        {"interviewer_id": interviewer_id, "date": day, "hours": 6} for day in pd.bdate_range(first_date, last_date)
    ]


def make_survey(waves=(WAVE_A,), settings=None, **tables):
    frames = {name: pd.DataFrame(rows) for name, rows in (tables | {"waves": list(waves)}).items()}
    return build_survey(frames, SurveySettings(**settings or {}))
