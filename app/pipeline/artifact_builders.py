"""Computes and encodes the artifacts of a run from its analysis."""

from dataclasses import replace

import numpy as np
import pandas as pd

from fieldcast.app.pipeline.analysis import Analysis
from fieldcast.app.pipeline.monitoring import MonitoringAnalysis
from fieldcast.app.runs.artifacts import (
    ALERTS,
    BALANCE,
    CALLS,
    CASE_DETAILS,
    CASE_RANKING,
    CASE_STATES,
    CASE_SUBGROUPS,
    CASES,
    FORECAST,
    INTERVIEWER_WEEKS,
    KEY_ESTIMATES,
    PHASE_CAPACITY,
    PHASE_ONE_FINAL_CASE_IDS,
    PLAN_CONSTRAINTS,
    PLANNED_PROJECTION,
    PLANNER_MODEL,
    RECOMMENDATION,
    RECOMMENDED_PROJECTION,
    REMAINING_FORECAST,
    RESPONSE_DIAGNOSTICS,
    SPENDING,
    STAFF,
    WAVE_PROGRESS,
)
from fieldcast.app.runs.staff_summary import TeamForecast, WaveStaff
from fieldcast.models.alerts.alert import carry_over_start_weeks
from fieldcast.models.alerts.rules import detect_alerts
from fieldcast.models.estimate import Estimate
from fieldcast.models.fieldwork.case_table import build_weekly_states
from fieldcast.models.fieldwork.key_estimates import compute_key_estimates
from fieldcast.models.fieldwork.phase_capacity import assess_phase_capacity
from fieldcast.models.fieldwork.subgroups import MAX_GROUP_COUNT, OTHER_LABEL, bin_covariate
from fieldcast.models.monitoring.staffing import build_work_table
from fieldcast.models.plans.case_ranking import rank_cases
from fieldcast.models.plans.cost_forecast import Forecast
from fieldcast.models.plans.forecast import forecast_plan
from fieldcast.models.plans.results import Recommendation
from fieldcast.models.plans.spending import compute_wave_spending
from fieldcast.models.response.diagnostics import compute_response_diagnostics
from fieldcast.models.survey.case_status import is_finalized_in_phase_one
from fieldcast.models.survey.snapshot import Snapshot

# All users see subgroup labels, so a nearly identifying value, such as an address, must not form a subgroup.
MIN_SUBGROUP_SIZE = 5
MAX_NAMED_SUBGROUPS = 100


def build_alert_artifacts(analysis: MonitoringAnalysis) -> dict[str, bytes]:
    budget_probability = analysis.snapshot.settings.planner.budget_probability
    alerts = detect_alerts(
        analysis.wave_progress, analysis.staff_members, analysis.cases, analysis.balance, budget_probability
    )
    previous_alerts = analysis.previous_run and ALERTS.find(analysis.previous_run)
    return ALERTS.encode(carry_over_start_weeks(alerts, previous_alerts or []))


def build_fieldwork_artifacts(analysis: MonitoringAnalysis) -> dict[str, bytes]:
    snapshot, wave, cases = analysis.snapshot, analysis.snapshot.wave, analysis.cases
    design_columns = [name for name in ("stratum", "psu") if wave.cases[name].notna().any()]
    subgroups = {name: _assign_subgroups(snapshot, name) for name in [*wave.covariates, *design_columns]}
    varying_subgroups = {name: values for name, values in subgroups.items() if len(values.categories) > 1}
    return (
        CASES.encode(cases.astype({"owner": "category"}))
        | CASE_SUBGROUPS.encode(pd.DataFrame(varying_subgroups, index=cases.index))
        | CASE_DETAILS.encode(wave.cases[[*wave.covariates, *design_columns, "base_weight"]])
        | CASE_STATES.encode(build_weekly_states(wave, snapshot.settings.phase2.reissue))
        | CALLS.encode(analysis.calls)
        | INTERVIEWER_WEEKS.encode(build_work_table(analysis.work))
        | KEY_ESTIMATES.encode(compute_key_estimates(snapshot))
        | (BALANCE.encode(analysis.balance) if analysis.balance else {})
    )


def _assign_subgroups(snapshot: Snapshot, covariate: str) -> pd.Categorical:
    """The balance indicators' subgroups, except that up to `MAX_NAMED_SUBGROUPS` categories stay separate."""
    values = snapshot.wave.cases[covariate]
    if values.dtype.kind == "f" or not MAX_GROUP_COUNT < values.nunique() <= MAX_NAMED_SUBGROUPS:
        return bin_covariate(snapshot, covariate, MIN_SUBGROUP_SIZE)
    return pd.Categorical(values.mask(values.map(values.value_counts()) < MIN_SUBGROUP_SIZE, OTHER_LABEL))


def build_forecast_artifacts(analysis: Analysis) -> dict[str, bytes]:
    return FORECAST.encode(analysis.forecast) | REMAINING_FORECAST.encode(analysis.remaining_forecast)


def build_staff_artifacts(analysis: MonitoringAnalysis) -> dict[str, bytes]:
    snapshot, draws, weeks = analysis.snapshot, analysis.hours_forecast.draws, analysis.forecast.weeks
    members, work = analysis.staff_members, analysis.work
    hours_draws = draws.select_hours(snapshot.wave.phase2_week)[:, :, np.isin(draws.weeks, weeks)].sum(axis=2)
    team_by_id = {member.interviewer_id: member.team for member in members}
    teams = [team_by_id[interviewer_id] for interviewer_id in draws.interviewers]
    team_forecasts = [
        TeamForecast(
            team, Estimate.from_draws(hours_draws[:, [member_team == team for member_team in teams]].sum(axis=1))
        )
        for team in dict.fromkeys(teams)
    ]
    return STAFF.encode(
        WaveStaff(snapshot.wave.start_date.date(), work.source, weeks, members, team_forecasts, work.notes)
    )


def build_progress_artifacts(analysis: MonitoringAnalysis) -> dict[str, bytes]:
    return WAVE_PROGRESS.encode(analysis.wave_progress)


def build_planner_artifacts(analysis: Analysis) -> dict[str, bytes]:
    snapshot, cache = analysis.snapshot, analysis.cache
    artifacts = RECOMMENDATION.encode(analysis.recommendation)
    artifacts |= SPENDING.encode(compute_wave_spending(snapshot, cache=cache))
    artifacts |= PHASE_CAPACITY.encode(assess_phase_capacity(snapshot))
    if snapshot.wave.adopted:
        final_cases = snapshot.wave.cases[is_finalized_in_phase_one(snapshot.wave)]
        artifacts |= PHASE_ONE_FINAL_CASE_IDS.encode(frozenset(final_cases["case_id"]))
    if not snapshot.wave.calls.empty:
        artifacts |= RESPONSE_DIAGNOSTICS.encode(compute_response_diagnostics(snapshot, cache))
    if analysis.planner_model and analysis.projection:
        artifacts |= PLANNER_MODEL.encode(analysis.planner_model) | PLANNED_PROJECTION.encode(analysis.projection)
        artifacts |= CASE_RANKING.encode(rank_cases(snapshot, analysis.planner_model, cache))
        # These two artifacts let the planner page render without deserialising the model or simulating a plan.
        artifacts |= PLAN_CONSTRAINTS.encode(analysis.planner_model.constraints)
        if best_plan := analysis.recommendation.best:
            artifacts |= RECOMMENDED_PROJECTION.encode(forecast_plan(analysis.planner_model, best_plan.design))
    return artifacts


def build_annotated_artifacts(analysis: Analysis, notes: list[str]) -> dict[str, bytes]:
    """Encode the forecasts and the recommendation with those of `notes` that they lack, from the run's other models."""

    def add_notes[T: (Forecast, Recommendation)](result: T) -> T:
        return replace(result, notes=list(dict.fromkeys([*result.notes, *notes])))

    return (
        FORECAST.encode(add_notes(analysis.forecast))
        | REMAINING_FORECAST.encode(add_notes(analysis.remaining_forecast))
        | RECOMMENDATION.encode(add_notes(analysis.recommendation))
    )


ARTIFACT_BUILDERS = (
    build_alert_artifacts,
    build_fieldwork_artifacts,
    build_forecast_artifacts,
    build_staff_artifacts,
    build_progress_artifacts,
    build_planner_artifacts,
)
