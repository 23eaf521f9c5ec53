"""The planner, scenario, case ranking, decision and evidence pages."""

from functools import partial

from fastapi import APIRouter, Request, Response

from fieldcast.app.accounts.audit import set_audit_detail
from fieldcast.app.core.errors import InvalidInputError
from fieldcast.app.decisions.log import find_committed_decision, list_logged_decisions
from fieldcast.app.fieldwork.balance_charts import build_cv_chart, build_r_indicator_chart
from fieldcast.app.interviewers.report_tables import build_interviewer_url
from fieldcast.app.plans import charts, evidence, report_tables
from fieldcast.app.plans.decisions import record_decision, requires_commit
from fieldcast.app.plans.forms import parse_decision_request, parse_design_key, parse_scenario, to_form_values
from fieldcast.app.plans.queries import find_pre_switch_forecast, load_redacted_case_ranking
from fieldcast.app.plans.subsample import build_subsample_tables, load_subsample
from fieldcast.app.plans.what_if import (
    delete_scenario,
    forecast_design,
    list_saved_scenarios,
    load_plan_constraints,
    recommend_for_scenario,
    save_scenario,
)
from fieldcast.app.runs.artifacts import (
    BALANCE,
    CASE_RANKING,
    PHASE_CAPACITY,
    PLANNED_PROJECTION,
    RESPONSE_DIAGNOSTICS,
    SPENDING,
)
from fieldcast.app.runs.redaction import load_redacted_forecast, load_redacted_recommendation
from fieldcast.app.web.dependencies import Db, PostedForm, RowId
from fieldcast.app.web.permissions import ManagerAccess, ReaderAccess
from fieldcast.app.web.rendering import build_current_url, build_page_url, redirect_to, render_page
from fieldcast.app.web.run_dependencies import SelectedRun
from fieldcast.models.errors import InsufficientDataError
from fieldcast.models.plans.results import Recommendation
from fieldcast.models.plans.scenario import DEFAULT_SCENARIO, Scenario

router = APIRouter(prefix="/surveys/{survey}")


@router.get("/planner")
def show_planner(request: Request, access: ReaderAccess, run: SelectedRun, db: Db, plan: str = "") -> Response:
    recommendation, scenario, scenario_error = load_redacted_recommendation(access, run), DEFAULT_SCENARIO, None
    if recommendation.best is None:
        return render_page(request, "plans/no_plans.html", recommendation=recommendation)
    if access.is_manager:
        try:
            requested_scenario = parse_scenario(request.query_params)
            recommendation, scenario = recommend_for_scenario(run, requested_scenario), requested_scenario
        except (InvalidInputError, InsufficientDataError) as error:
            scenario_error = error
    assert recommendation.best is not None
    design = parse_design_key(plan) if plan else recommendation.best.design
    listed_plan = next(
        (item for item in recommendation.plans if item.design == design),
        None if access.is_manager else recommendation.best,
    )
    plan_forecast = forecast_design(run, listed_plan.design if listed_plan else design, scenario)
    selected_plan = listed_plan or plan_forecast.plan
    hours_forecast = load_redacted_forecast(access, run)
    pre_switch_forecast = find_pre_switch_forecast(db, run)
    return render_page(
        request,
        "plans/planner.html",
        recommendation=recommendation,
        stored_recommendation=load_redacted_recommendation(access, run),
        is_what_if=scenario != DEFAULT_SCENARIO,
        scenario_values=to_form_values(scenario),
        scenario_error=scenario_error,
        prices=load_plan_constraints(run).prices if access.is_manager else None,
        hours_forecast=hours_forecast,
        selected_plan=selected_plan,
        selected_plan_key=report_tables.format_design_key(selected_plan.design),
        selected_plan_roles=report_tables.list_plan_roles(selected_plan, recommendation),
        will_commit=access.is_manager and requires_commit(run, selected_plan.design),
        committed_decision=find_committed_decision(db, run.survey_id, run.wave),
        covariate_options=[(item.name, item.name) for item in balance.variables]
        if (balance := BALANCE.find(run))
        else [],
        chart=charts.build_plan_comparison_chart(recommendation, selected_plan),
        plan_tables=report_tables.build_plan_tables(
            recommendation,
            lambda design: build_current_url(request, plan=report_tables.format_design_key(design)) + "#chosen",
        ),
        workload_table=report_tables.build_plan_workload_table(
            access, plan_forecast, hours_forecast, partial(build_interviewer_url, request)
        ),
        phase_two_charts=charts.build_phase_two_charts(pre_switch_forecast, SPENDING.get(run), access.is_manager)
        if pre_switch_forecast
        else [],
    )


@router.get("/planner/scenarios")
def show_scenarios(request: Request, access: ManagerAccess, run: SelectedRun, db: Db) -> Response:
    def evaluate_scenario(name: str, scenario: Scenario) -> tuple[str, str, Recommendation | str]:
        url = build_page_url(request, "planner", **to_form_values(scenario))
        try:
            return name, url, recommend_for_scenario(run, scenario)
        except InsufficientDataError as error:
            return name, url, str(error)

    scenarios = list_saved_scenarios(db, run) if PLANNED_PROJECTION.find(run) else []
    results = [
        evaluate_scenario("As it stands", DEFAULT_SCENARIO),
        *(evaluate_scenario(saved_scenario.name, Scenario(**saved_scenario.controls)) for saved_scenario in scenarios),
    ]
    return render_page(
        request, "plans/scenarios.html", scenarios=scenarios, table=report_tables.build_scenarios_table(results)
    )


@router.post("/planner/scenarios", name="Save a scenario")
def create_scenario(
    request: Request, access: ManagerAccess, run: SelectedRun, db: Db, form_data: PostedForm
) -> Response:
    saved_scenario = save_scenario(
        db, run, str(form_data.get("name", "")), parse_scenario(form_data), access.actor.name
    )
    return redirect_to(build_page_url(request, "planner/scenarios"), f"Saved “{saved_scenario.name}”.")


@router.post("/planner/scenarios/{scenario_id}/delete", name="Delete a scenario")
def delete_saved_scenario(request: Request, access: ManagerAccess, scenario_id: RowId, db: Db) -> Response:
    delete_scenario(db, access.survey.id, scenario_id)
    return redirect_to(build_page_url(request, "planner/scenarios"), "The scenario is deleted.")


@router.get("/planner/cases")
def show_case_ranking(request: Request, access: ReaderAccess, run: SelectedRun) -> Response:
    if CASE_RANKING.find(run) is None:
        return render_page(request, "plans/no_plans.html", recommendation=load_redacted_recommendation(access, run))
    ranking = load_redacted_case_ranking(access, run)
    actions = ["favour", "stop", *([None] if "download" in request.query_params else [])]
    return render_page(
        request,
        "plans/case_ranking.html",
        tables=[evidence.build_case_ranking_table(ranking, action) for action in actions],
    )


@router.get("/planner/decisions")
def show_decisions(request: Request, access: ReaderAccess, run: SelectedRun, db: Db) -> Response:
    committed_decision = find_committed_decision(db, run.survey_id, run.wave)
    subsample = committed_decision and load_subsample(db, access, run, committed_decision)
    decisions = list_logged_decisions(db, access.survey.id)
    return render_page(
        request,
        "plans/decisions.html",
        committed_decision=committed_decision,
        subsample=subsample,
        subsample_tables=build_subsample_tables(subsample) if subsample else [],
        decisions_table=report_tables.build_decisions_table(
            decisions, lambda run_id: build_page_url(request, "planner", run=run_id), access.is_manager
        ),
    )


@router.post("/planner/decisions", name="Decide on the switch")
def create_decision(
    request: Request, access: ManagerAccess, run: SelectedRun, db: Db, form_data: PostedForm
) -> Response:
    decision = record_decision(db, access.survey, run, parse_decision_request(form_data), access.actor.name)
    set_audit_detail(request, decision.summary)
    message = (
        "The switch is adopted and the subsample is drawn."
        if decision.commits
        else "The decision is logged. Nothing is committed until you adopt the switch itself, when its week comes."
    )
    return redirect_to(build_page_url(request, "planner/decisions"), message)


@router.get("/evidence")
def show_evidence(request: Request, access: ReaderAccess, run: SelectedRun) -> Response:
    capacity_checks, diagnostics, balance = PHASE_CAPACITY.get(run), RESPONSE_DIAGNOSTICS.find(run), BALANCE.find(run)
    spending, projection = SPENDING.get(run), PLANNED_PROJECTION.find(run)
    show_costs = access.is_manager and any(week.marginal_cost for week in spending.weeks)
    return render_page(
        request,
        "plans/evidence.html",
        headline=evidence.format_capacity_headline(capacity_checks),
        capacity_table=evidence.build_capacity_table(capacity_checks),
        diagnostics=diagnostics,
        bias_table=diagnostics and evidence.build_bias_table(diagnostics),
        propensity_table=diagnostics and evidence.build_propensity_checks_table(diagnostics),
        calibration_charts=[(check, charts.build_calibration_chart(check)) for check in diagnostics.stages]
        if diagnostics
        else [],
        balance_charts=[build_r_indicator_chart(balance), build_cv_chart(balance)] if balance else [],
        marginal_cost_chart=show_costs
        and charts.build_marginal_cost_chart(spending, projection, access.survey.settings.currency),
        marginal_cost_table=show_costs and evidence.build_marginal_cost_table(spending, projection),
    )
