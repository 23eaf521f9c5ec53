"""Simulated surveys whose work is limited by their cases. They share no code with Fieldcast's simulator."""

import numpy as np
import pandas as pd

from fieldcast.models.survey.settings import SurveySettings
from fieldcast.models.survey.survey import build_survey

START_DATE, WEEK_COUNT, INTERVIEWER_COUNT = pd.Timestamp("2024-01-01"), 12, 12
INTERVIEW_PROBABILITY, REFUSAL_PROBABILITY, RECALL_PROBABILITY = 0.2, 0.1, 0.75
MEAN_DELAY_DAYS = 4


def build_tables(case_count, calls, wave_count=1):
    """`calls` are (wave index, case index, day, outcome). A wave starts every 14 weeks, with the same people."""
    wave_names = [f"W{index + 1}" for index in range(wave_count)]
    start_dates = START_DATE + pd.to_timedelta(np.arange(wave_count) * 14, unit="W")
    cases = pd.DataFrame(
        [
            (wave, f"C{case}", f"P{case}", f"I{case % INTERVIEWER_COUNT}")
            for wave in wave_names
            for case in range(case_count)
        ],
        columns=["wave", "case_id", "person_id", "interviewer_id"],
    )
    call_rows = [
        (
            wave_names[wave],
            f"C{case}",
            f"I{case % INTERVIEWER_COUNT}",
            start_dates[wave] + pd.Timedelta(days=day),
            outcome,
        )
        for wave, case, day, outcome in calls
        if day < 7 * WEEK_COUNT
    ]
    return {
        "waves": pd.DataFrame({"wave": wave_names, "start_date": start_dates, "weeks": WEEK_COUNT}),
        "cases": cases,
        "calls": pd.DataFrame(call_rows, columns=["wave", "case_id", "interviewer_id", "called_at", "outcome"]),
    }


def simulate_abandonment(case_count, seed):
    """Every case is first called within three weeks, and is silently abandoned after a noncontact at a fixed rate."""
    rng, calls = np.random.default_rng(seed), []
    probabilities = [INTERVIEW_PROBABILITY, REFUSAL_PROBABILITY, 1 - INTERVIEW_PROBABILITY - REFUSAL_PROBABILITY]
    for case in range(case_count):
        day = int(rng.integers(21))
        while True:
            outcome = str(rng.choice(["interview", "refusal", "noncontact"], p=probabilities))
            calls.append((0, case, day, outcome))
            if outcome != "noncontact" or rng.random() > RECALL_PROBABILITY:
                break
            day += int(rng.geometric(1 / MEAN_DELAY_DAYS))
    return build_tables(case_count, calls)


def simulate_mail_panel(case_count, wave_count, seed):
    """No interviewers, and only returns are recorded. 70% of the people respond with probability 0.9, the rest 0.2."""
    rng = np.random.default_rng(seed)
    propensity = np.where(rng.random(case_count) < 0.7, 0.9, 0.2)
    calls = [
        (wave, int(case), int(rng.exponential(18)), "interview")
        for wave in range(wave_count)
        for case in np.flatnonzero(rng.random(case_count) < propensity)
    ]
    tables = build_tables(case_count, calls, wave_count)
    return tables | {name: tables[name].drop(columns="interviewer_id") for name in ("cases", "calls")}


def build_test_survey(tables, **prices):
    return build_survey(tables, SurveySettings(prices=prices))
