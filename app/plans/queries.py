"""Loads the case ranking and the pre-switch forecast from stored runs."""

import pandas as pd
from sqlalchemy.orm import Session

from fieldcast.app.accounts.roles import Access
from fieldcast.app.decisions.log import find_committed_decision
from fieldcast.app.plans.what_if import forecast_design
from fieldcast.app.runs.artifacts import CASE_RANKING, PLANNER_MODEL, RECOMMENDATION
from fieldcast.app.runs.queries import find_run_before_week
from fieldcast.app.runs.redaction import load_redacted_forecast
from fieldcast.app.runs.tables import Run
from fieldcast.models.plans.results import PlanForecast
from fieldcast.models.plans.scenario import DEFAULT_SCENARIO


def load_redacted_case_ranking(access: Access, run: Run) -> pd.DataFrame:
    ranking = CASE_RANKING.get(run)
    if access.is_manager:
        return ranking
    if access.role == "supervisor":
        ranking = ranking[
            ranking["interviewer_id"].isin(
                [item.interviewer_id for item in load_redacted_forecast(access, run).interviewers]
            )
        ]
    # Cost per attempt discloses an interviewer's pay, and a respondent's predicted values are the actual responses.
    return ranking.drop(
        columns=[column for column in ranking if column.startswith(("remaining_cost", "predicted ", "sd "))]
    )


def find_pre_switch_forecast(session: Session, run: Run) -> PlanForecast | None:
    """During phase two, the forecast as of the switch decision, or else as of the last run before the switch."""
    recommendation = RECOMMENDATION.get(run)
    if recommendation.action != "in_phase_two" or recommendation.best is None:
        return None
    design = recommendation.best.design
    decision = find_committed_decision(session, run.survey_id, run.wave)
    pre_switch_run = session.get(Run, decision.run_id) if decision and decision.run_id else None
    pre_switch_run = pre_switch_run or find_run_before_week(session, run.survey_id, run.wave, design.switch_week or 0)
    if pre_switch_run is None or PLANNER_MODEL.find(pre_switch_run) is None:
        return None
    return forecast_design(pre_switch_run, design if decision else None, DEFAULT_SCENARIO)
