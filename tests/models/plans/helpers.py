"""Builders of planner models and modified snapshots."""

from dataclasses import replace

import numpy as np

from fieldcast.models import simulation
from fieldcast.models.hours.draws import HoursDraws
from fieldcast.models.hours.work_to_date import compute_work_to_date
from fieldcast.models.plans.fitting import fit_planner_model
from fieldcast.models.survey.settings import SurveySettings
from fieldcast.models.survey.snapshot import truncate_survey
from fieldcast.models.survey.survey import build_survey


def bootstrap_hours_draws(snapshot):
    """Return a fast substitute for the hours forecast, resampled from each interviewer's last three weeks."""
    work = compute_work_to_date(snapshot, snapshot.wave if snapshot.week else snapshot.other_waves[-1])
    weeks = list(range(snapshot.week + 1, snapshot.wave.weeks + snapshot.settings.planner.extra_weeks + 1))
    recent_hours, rng = work.hours[:, -3:], np.random.default_rng(0)
    interviewer_indices = np.arange(len(recent_hours))[:, None]
    hours = recent_hours[
        interviewer_indices, rng.integers(recent_hours.shape[1], size=(120, len(interviewer_indices), len(weeks)))
    ]
    total_hours = np.maximum(work.hours.sum(axis=1), 1e-9)
    hourly_cost = np.tile((work.cost.sum(axis=1) / total_hours)[:, None], len(weeks))
    return HoursDraws(
        work.interviewers,
        weeks,
        hours,
        hours,
        work.field_hours.sum(axis=1) / total_hours,
        hourly_cost,
        0 * hours.sum(axis=2),
    )


def fit_planner_with_true_hours(simulated, week):
    """Fit with the replays' hours, which excludes the error of the hours forecast."""
    snapshot = simulated.snapshot(week)
    wave, draws = snapshot.wave, bootstrap_hours_draws(snapshot)
    replay = simulated.replay(week, simulation.Plan(wave.phase2_week, wave.weeks, wave.phase2_fraction), 60, seed=9)
    rows = [list(replay.interviewer_ids).index(interviewer_id) for interviewer_id in draws.interviewers]
    hours = replay.hours_by_interviewer[:, rows, week : wave.weeks]
    return fit_planner_model(
        snapshot, replace(draws, phase_one=hours, phase_two=hours, expenses_per_hour=0 * hours[..., 0])
    )


def fit_test_planner(snapshot):
    return fit_planner_model(snapshot, bootstrap_hours_draws(snapshot))


def build_modified_snapshot(simulated, week, wave=None, settings=None, **changes):
    """Return a snapshot with overrides of the last wave's row, the settings and the tables.

    Each of `changes` is a replacement table, a function of the table, or None to omit it.
    """
    tables = simulated.tables(week)
    for name, change in changes.items():
        tables[name] = change(tables[name]) if callable(change) else change
    waves = tables["waves"] = tables["waves"].copy()
    for column, value in (wave or {}).items():
        waves.loc[waves.index[-1], column] = value
    settings = SurveySettings(**simulated.settings.model_dump(exclude_unset=True) | (settings or {}))
    return truncate_survey(build_survey(tables, settings), waves["wave"].iloc[-1], week)


def replace_constraints(model, **changes):
    return replace(model, constraints=replace(model.constraints, **changes))


def get_plan(recommendation, switch_week, fraction):
    return next(
        plan
        for plan in recommendation.plans
        if plan.switch_week == switch_week and abs(plan.fraction - fraction) < 0.01
    )
