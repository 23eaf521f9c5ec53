"""Builds small snapshots from lists of call outcomes."""

import pandas as pd

from fieldcast.models.survey.settings import SurveySettings
from fieldcast.models.survey.snapshot import truncate_survey
from fieldcast.models.survey.survey import build_survey

START_DATE = pd.Timestamp("2025-01-06")


def build_snapshot_from_histories(histories, week=4, cases=None, responses=None, phase2_week=None, **settings):
    """Build a four-week wave. Each history lists a case's outcomes, each in week 1 or as (week, outcome)."""
    case_ids = [f"{index:05d}" for index in range(len(histories))]
    rows = []
    for case_id, history in zip(case_ids, histories, strict=True):
        for call_index, call in enumerate(history):
            call_week, outcome = (1, call) if isinstance(call, str) else call
            rows.append(
                ("W", case_id, "01", START_DATE + pd.Timedelta(days=7 * call_week - 7, hours=9 + call_index), outcome)
            )
    tables = {
        "waves": pd.DataFrame({"wave": ["W"], "start_date": START_DATE, "weeks": 4, "phase2_week": phase2_week}),
        "cases": pd.DataFrame({"wave": "W", "case_id": case_ids, **(cases or {})}),
        "calls": pd.DataFrame(rows, columns=["wave", "case_id", "interviewer_id", "called_at", "outcome"]),
    }
    if responses:
        tables["responses"] = pd.DataFrame({"wave": "W", "case_id": case_ids, **responses}).dropna(thresh=3)
    return truncate_survey(build_survey(tables, SurveySettings(**settings)), "W", week)
