"""Redacts a run's staff, forecast and recommendation, and the backtest, according to the user's role and team."""

from dataclasses import fields, is_dataclass, replace
from typing import Any

from sqlalchemy.orm import Session

from fieldcast.app.accounts.roles import Access
from fieldcast.app.core.errors import NotFoundError
from fieldcast.app.records.queries import list_current_rows
from fieldcast.app.runs.artifacts import FORECAST_BY_SPAN, RECOMMENDATION, STAFF, ForecastSpan
from fieldcast.app.runs.studies import load_backtest
from fieldcast.app.runs.tables import Run
from fieldcast.models.hours.backtest_results import Backtest
from fieldcast.models.monitoring.staffing import StaffMember
from fieldcast.models.plans.cost_forecast import Forecast, ForecastTotal
from fieldcast.models.plans.results import Plan, Recommendation

# With fewer interviewers, a total cost together with their hours discloses an individual's pay.
MIN_INTERVIEWERS_FOR_COST_TOTALS = 3
COSTS_WITHHELD_MESSAGE = "Amounts are shown to managers only, because so few people work on this wave."
MONETARY_FIELDS = {
    *("cost", "interviewer_cost", "mailings_and_incentives", "cost_parts", "cost_to_complete"),
    *("forecast_cost", "spent", "budget_needed", "saving"),
}


def round_monetary_fields(result: Any, is_monetary: bool = False) -> Any:
    """Return a copy of `result` with its `MONETARY_FIELDS` rounded, recursively, to three significant figures.

    Exact totals from before and after one interviewer's timesheet correction would disclose that interviewer's pay.
    """
    if isinstance(result, list):
        return [round_monetary_fields(item, is_monetary) for item in result]
    if is_dataclass(result) and not isinstance(result, type):
        names = [field.name for field in fields(result)]
        return replace(
            result,
            **{
                name: round_monetary_fields(getattr(result, name), is_monetary or name in MONETARY_FIELDS)
                for name in names
            },
        )
    return float(f"{result:.3g}") if is_monetary and result is not None else result


def list_visible_members(access: Access, run: Run, team: str = "") -> list[StaffMember]:
    """The staff members that `access` may view, optionally of one `team`, which must then have a visible member."""
    members = [
        member for member in STAFF.get(run).members if access.can_view_team(member.team) and team in ("", member.team)
    ]
    if team and not members:
        raise NotFoundError(f"Wave {run.wave} has no team {team!r} that you may see.", reason="team-not-found")
    return members


def get_visible_member(access: Access, run: Run, interviewer_id: str) -> StaffMember:
    member = STAFF.get(run).member_by_id.get(interviewer_id)
    if member is None or not access.can_view_team(member.team):
        raise NotFoundError(
            f"Wave {run.wave} has no interviewer {interviewer_id!r} that you may see.", reason="interviewer-not-found"
        )
    return member


def can_view_cost_totals(access: Access, run: Run) -> bool:
    def count_working_interviewers(forecast: Forecast) -> int:
        return sum(interviewer.hours.mean > 0 or not forecast.weeks for interviewer in forecast.interviewers)

    return access.is_manager or all(
        count_working_interviewers(artifact.get(run)) >= MIN_INTERVIEWERS_FOR_COST_TOTALS
        for artifact in FORECAST_BY_SPAN.values()
    )


def load_redacted_forecast(access: Access, run: Run, span: ForecastSpan = "phase-two") -> Forecast:
    forecast = FORECAST_BY_SPAN[span].get(run)
    if access.is_manager:
        return forecast
    interviewers = [
        replace(interviewer, cost=None)
        for interviewer in forecast.interviewers
        if access.can_view_team(interviewer.team)
    ]
    total = (
        round_monetary_fields(forecast.total)
        if can_view_cost_totals(access, run)
        else ForecastTotal(forecast.total.hours, None, None, None)
    )
    return replace(forecast, interviewers=interviewers, total=total)


def load_redacted_recommendation(access: Access, run: Run) -> Recommendation:
    recommendation = RECOMMENDATION.get(run)
    if can_view_cost_totals(access, run):
        return recommendation if access.is_manager else round_monetary_fields(recommendation)
    return Recommendation(
        wave=recommendation.wave,
        as_of_week=recommendation.as_of_week,
        action=recommendation.action,
        reason=COSTS_WITHHELD_MESSAGE if recommendation.best else recommendation.reason,
        notes=[],
        best=recommendation.best and _remove_costs(recommendation.best),
        plans=[_remove_costs(plan) for plan in recommendation.plans],
        headline=recommendation.headline,
        currency=recommendation.currency,
    )


def _remove_costs(plan: Plan) -> Plan:
    return replace(plan, cost=None, cost_parts=None, budget_needed=None)


def load_redacted_backtest(session: Session, access: Access) -> Backtest | None:
    """The stored backtest, or None. For a supervisor, `points` is limited to the supervisor's team."""
    backtest = load_backtest(session, access.survey.id)
    if backtest is None or access.role != "supervisor":
        return backtest
    team_by_id = {
        row["interviewer_id"]: row["team"] for row in list_current_rows(session, access.survey, "interviewers")
    }
    return replace(
        backtest,
        points=[point for point in backtest.points if access.can_view_team(team_by_id.get(point.interviewer_id))],
    )
