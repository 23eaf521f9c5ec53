"""A small survey with known parameters, generated independently of Fieldcast's simulator."""

import numpy as np
import pandas as pd
from scipy.special import expit

from fieldcast.models.survey.settings import SurveySettings
from fieldcast.models.survey.snapshot import truncate_survey
from fieldcast.models.survey.survey import build_survey

START_DATE = pd.Timestamp("2024-01-01")
WEEK_COUNT, SWITCH_WEEK = 8, 7
GATE_ON_CONTACT, PHASE_TWO_ON_INTERVIEW = -0.8, np.log(2)
INTERVIEWER_EFFECTS = np.array([-0.8, -0.3, 0, 0, 0.3, 0.8])
ATTEMPTS_PER_HOUR, GATE_ON_INCOME = 3.0, 1.0


def generate_tables(seed=0, wave_count=2, case_count=1500, nonignorable_effect=0.0, hours_scale=1.0):
    """Generate tables in which interviewers attempt open cases at random. `truth` has every case's answers."""
    rng = np.random.default_rng(seed)
    tables = {name: [] for name in ("waves", "cases", "calls", "timesheets", "responses", "truth")}
    for wave_index in range(wave_count):
        for name, frame in _generate_wave(
            rng,
            f"W{wave_index}",
            START_DATE + pd.Timedelta(weeks=WEEK_COUNT * wave_index),
            case_count,
            nonignorable_effect,
            hours_scale,
        ).items():
            tables[name].append(frame)
    return {name: pd.concat(frames, ignore_index=True) for name, frames in tables.items()}


def build_snapshot(tables, week, **settings):
    survey = build_survey(tables, SurveySettings(**settings))
    return truncate_survey(survey, survey.waves[-1].name, week)


def _generate_wave(rng, name, start, case_count, nonignorable_effect, hours_scale):
    case_ids = np.char.zfill(np.arange(case_count).astype(str), 5)
    interviewer_by_case = np.arange(case_count) % len(INTERVIEWER_EFFECTS)
    is_gated = rng.random(case_count) < 0.4
    latent_propensity = rng.normal(size=case_count) * bool(nonignorable_effect)
    is_open, selected, calls, timesheets = np.ones(case_count, bool), np.full(case_count, np.nan), [], []
    for day in range(7 * WEEK_COUNT):
        date, is_phase_two = start + pd.Timedelta(days=day), day >= 7 * (SWITCH_WEEK - 1)
        if day == 7 * (SWITCH_WEEK - 1):
            selected[is_open] = rng.random(is_open.sum()) < 0.5
            is_open &= selected == 1
        for interviewer_index in range(len(INTERVIEWER_EFFECTS) * (day % 7 < 5)):
            hours = rng.integers(3, 10) * hours_scale * case_count / 1500
            open_indices = np.flatnonzero(is_open & (interviewer_by_case == interviewer_index))
            attempted_indices = rng.permutation(open_indices)[: rng.poisson(ATTEMPTS_PER_HOUR * hours)]
            is_contact = rng.random(len(attempted_indices)) < expit(GATE_ON_CONTACT * is_gated[attempted_indices])
            is_cooperative = rng.random(len(attempted_indices)) < expit(
                -0.7
                + INTERVIEWER_EFFECTS[interviewer_index]
                + latent_propensity[attempted_indices]
                + PHASE_TWO_ON_INTERVIEW * is_phase_two
            )
            is_open[attempted_indices[is_contact & is_cooperative]] = False
            outcomes = np.where(is_contact, np.where(is_cooperative, "interview", "contact"), "noncontact")
            times = date.to_datetime64() + (600 + 15 * np.arange(len(attempted_indices))).astype("timedelta64[m]")
            calls += zip(
                case_ids[attempted_indices],
                times,
                outcomes,
                [f"i{interviewer_index}"] * len(attempted_indices),
                strict=True,
            )
            timesheets.append((f"i{interviewer_index}", date, hours))
    calls = pd.DataFrame(calls, columns=["case_id", "called_at", "outcome", "interviewer_id"]).assign(wave=name)
    cases = pd.DataFrame({"wave": name, "case_id": case_ids})
    truth = cases.assign(
        income=GATE_ON_INCOME * is_gated + nonignorable_effect * latent_propensity + rng.normal(size=case_count),
        renter=(rng.random(case_count) < np.where(is_gated, 0.7, 0.2)) * 1,
        tenure=np.where(
            rng.random(case_count) < np.where(is_gated, 0.6, 0.1), "flat", rng.choice(["farm", "house"], case_count)
        ),
    )
    return {
        "waves": pd.DataFrame(
            [[name, start, WEEK_COUNT, SWITCH_WEEK, 0.5]],
            columns=["wave", "start_date", "weeks", "phase2_week", "phase2_fraction"],
        ),
        "cases": cases.assign(
            interviewer_id=[f"i{interviewer_index}" for interviewer_index in interviewer_by_case],
            gate=is_gated * 1,
            phase2_selected=selected,
        ),
        "calls": calls,
        "timesheets": pd.DataFrame(timesheets, columns=["interviewer_id", "date", "hours"]),
        "responses": truth[np.isin(case_ids, calls["case_id"][calls["outcome"] == "interview"])],
        "truth": truth,
    }
