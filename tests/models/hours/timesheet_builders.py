"""Synthetic timesheets with known parameters: consecutive 12-week waves W1, W2, ... from Monday 2024-01-01."""

import numpy as np
import pandas as pd

from fieldcast.models.survey.settings import SurveySettings
from fieldcast.models.survey.snapshot import truncate_survey
from fieldcast.models.survey.survey import build_survey

START_DATE = pd.Timestamp("2024-01-01")
MODELS = ["ensemble", "multilevel", "bart", "ri-bart"]


def format_interviewer_id(number):
    return f"i{number:03}"


def get_monday(week):
    """Return the first day of `week`, counted from 1 across all waves."""
    return START_DATE + pd.Timedelta(weeks=week - 1)


def simulate_steady_hours(interviewer_count=12, week_count=32, seed=0, noise_sd=4.0):
    """Return hours of shape (interviewer, week): constant levels from 15 to 35, plus normal noise."""
    rng = np.random.default_rng(seed)
    levels = np.linspace(15, 35, interviewer_count)[:, None]
    return (levels + rng.normal(0, noise_sd, (interviewer_count, week_count))).clip(1)


def make_tables(hours, phase2_week=11, **tables):
    """Return survey tables in which each week's `hours` are spread evenly over Monday to Friday."""
    interviewer_index, week, day = np.nonzero(np.repeat(hours[:, :, None], 5, axis=2))
    timesheets = pd.DataFrame(
        {
            "interviewer_id": [format_interviewer_id(number) for number in interviewer_index],
            "date": START_DATE + pd.to_timedelta(week * 7 + day, unit="D"),
            "hours": hours[interviewer_index, week] / 5,
        }
    )
    waves = [
        {
            "wave": f"W{wave_index + 1}",
            "start_date": get_monday(12 * wave_index + 1),
            "weeks": 12,
            "phase2_week": phase2_week,
        }
        for wave_index in range(hours.shape[1] // 12 + 1)
    ]
    return {name: pd.DataFrame(rows) for name, rows in ({"waves": waves, "timesheets": timesheets} | tables).items()}


def make_snapshot_at(tables, week, **settings):
    return truncate_survey(build_survey(tables, SurveySettings(**settings)), f"W{week // 12 + 1}", week % 12)


def make_snapshot(hours, settings=None, **tables):
    """Return the snapshot at the end of the last week in `hours`."""
    return make_snapshot_at(make_tables(hours, **tables), hours.shape[1], **settings or {})
