"""Report tables for plans, scenarios and decisions."""

from collections.abc import Callable, Sequence
from typing import Any

from fieldcast.app.accounts.roles import Access
from fieldcast.app.core.report_tables import ReportColumn, ReportTable, drop_empty_columns
from fieldcast.app.decisions.tables import Decision
from fieldcast.models.plans.cost_forecast import Forecast
from fieldcast.models.plans.results import Plan, PlanDesign, PlanForecast, Recommendation

OUTCOME_COLUMNS = [
    ReportColumn("cost", "Wave's cost", "money", has_interval=True),
    ReportColumn("p_within_budget", "Keeps the budget", "chance"),
    ReportColumn("interviews", "Interviews", "number", has_interval=True),
    ReportColumn("p_target_interviews", "Reaches the target", "chance"),
    ReportColumn(
        "response_rate", "Response rate", "percent", 1, has_interval=True, help_text="Two-phase weighted AAPOR RR3."
    ),
    ReportColumn("phase2_hours", "Phase-two hours", "number", has_interval=True),
    ReportColumn(
        "rmse", "Error", "number", 4, help_text="Root mean squared error of the key estimates, in standard deviations."
    ),
]
DESIGN_COLUMNS = [
    ReportColumn("switch_week", "Switch week", "number", link_key="url"),
    ReportColumn("end_week", "Last week", "number"),
    ReportColumn("fraction", "Followed up", "percent"),
]


def format_design_key(design: PlanDesign) -> str:
    """The identifier of `design` in URLs: `switchweek_endweek_fraction`."""
    return f"{design.switch_week or ''}_{design.end_week}_{design.fraction!r}"


def list_plan_roles(plan: Plan, recommendation: Recommendation) -> list[str]:
    best_plan_role = "Nearest" if recommendation.action == "no_feasible_plan" else "Recommended"
    roles = {
        best_plan_role: recommendation.best is not None and plan.design == recommendation.best.design,
        "As planned": plan.planned,
        "Switch now": plan.switch_next,
    }
    return [role for role, applies in roles.items() if applies]


def build_plan_tables(
    recommendation: Recommendation, build_url: Callable[[PlanDesign], str] | None = None
) -> list[ReportTable]:
    """Two tables: the shortlisted plans, then all plans."""
    rows = [
        vars(plan)
        | {"role": ", ".join(list_plan_roles(plan, recommendation)), "url": build_url and build_url(plan.design)}
        for plan in recommendation.plans
    ]
    details = [
        ReportColumn(
            "weighted_rmse", "After weighting", "number", 4, help_text="The error after nonresponse weighting."
        ),
        ReportColumn("feasible", "Meets budget and targets", "flag"),
        ReportColumn("extrapolated", "Extrapolated", "flag"),
    ]
    main = [ReportColumn("role", "Plan"), *DESIGN_COLUMNS, *OUTCOME_COLUMNS]
    return [
        ReportTable(
            "choices", "The main choices", drop_empty_columns(main, rows), [row for row in rows if row["role"]]
        ),
        ReportTable(
            "plans", "Every plan", drop_empty_columns([*DESIGN_COLUMNS, *OUTCOME_COLUMNS, *details], rows), rows
        ),
    ]


def build_plan_workload_table(
    access: Access, plan_forecast: PlanForecast, hours_forecast: Forecast, build_url: Callable[[str], str]
) -> ReportTable:
    interviewer_by_id = {interviewer.interviewer_id: interviewer for interviewer in hours_forecast.interviewers}
    rows: list[dict[str, Any]] = []
    for load in plan_forecast.interviewers:
        interviewer = interviewer_by_id.get(load.interviewer_id)
        if interviewer or access.is_manager:
            identity_cells = (
                {"name": interviewer.name, "team": interviewer.team, "url": build_url(interviewer.interviewer_id)}
                if interviewer
                else {}
            )
            rows.append(vars(load) | identity_cells | ({} if access.is_manager else {"phase2_cost": None}))
    columns = [
        ReportColumn("interviewer_id", "Interviewer", link_key="url"),
        ReportColumn("name", "Name"),
        ReportColumn("team", "Team"),
        ReportColumn("phase2_hours", "Phase-two hours", "number", 1, has_interval=True),
        ReportColumn("phase2_cost", "Phase-two cost", "money", has_interval=True),
        ReportColumn("hours", "All hours left", "number", 1, has_interval=True),
        ReportColumn("open_cases", "Open cases now", "number"),
        ReportColumn("phase2_cases", "Phase-two cases", "number"),
    ]
    hidden_keys = [] if plan_forecast.plan.switch_week else ["phase2_hours", "phase2_cost", "phase2_cases"]
    # With a shared call queue, no case is assigned to an interviewer.
    hidden_keys += [] if any(load.open_cases for load in plan_forecast.interviewers) else ["open_cases"]
    columns = [column for column in drop_empty_columns(columns, rows) if column.key not in hidden_keys]
    return ReportTable("plan-hours", "Each interviewer under this plan", columns, rows)


def build_scenarios_table(results: Sequence[tuple[str, str, Recommendation | str]]) -> ReportTable:
    """Each item of `results` is a scenario's name, its URL, and its recommendation or error message."""
    rows = [
        {"scenario": name, "url": url}
        | (
            {"advice": result}
            if isinstance(result, str)
            else (vars(result.best) if result.best else {}) | {"advice": result.headline, "budget": result.budget}
        )
        for name, url, result in results
    ]
    columns = [
        ReportColumn("scenario", "Scenario", link_key="url"),
        ReportColumn("advice", "Advice"),
        ReportColumn("budget", "Budget", "money"),
        *OUTCOME_COLUMNS,
    ]
    return ReportTable("scenarios", "Scenarios side by side", drop_empty_columns(columns, rows), rows)


def build_decisions_table(
    decisions: Sequence[Decision], build_run_url: Callable[[int], str], include_notes: bool
) -> ReportTable:
    rows = [
        {column.key: getattr(decision, column.key) for column in Decision.__table__.columns}
        | {"date": decision.created_at.date(), "run_url": decision.run_id and build_run_url(decision.run_id)}
        for decision in decisions
    ]
    columns = [
        ReportColumn("date", "Date", "date"),
        ReportColumn("wave", "Wave"),
        ReportColumn("as_of_week", "After week", "number"),
        ReportColumn("advice", "The advice then", link_key="run_url"),
        ReportColumn("follows_advice", "Followed", "flag"),
        *DESIGN_COLUMNS,
        ReportColumn("commits", "Subsample drawn", "flag"),
        ReportColumn("decided_by", "By"),
        *([ReportColumn("note", "Note")] if include_notes else []),
    ]
    return ReportTable("decisions", "Decision log", columns, rows, "No decision has been recorded yet.")
