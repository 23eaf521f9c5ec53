"""API routes for recommendations, what-ifs, evidence, scenarios and decisions."""

from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Body, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from fieldcast.app.accounts.audit import set_audit_detail, skip_audit
from fieldcast.app.core.errors import NotFoundError
from fieldcast.app.decisions.log import find_committed_decision, list_logged_decisions
from fieldcast.app.plans.decisions import DecisionRequest, WeekNumber, record_decision
from fieldcast.app.plans.queries import find_pre_switch_forecast, load_redacted_case_ranking
from fieldcast.app.plans.subsample import Subsample, load_subsample
from fieldcast.app.plans.what_if import (
    delete_scenario,
    forecast_design,
    list_saved_scenarios,
    recommend_for_scenario,
    save_scenario,
)
from fieldcast.app.runs.artifacts import PHASE_CAPACITY, PLANNED_PROJECTION, RESPONSE_DIAGNOSTICS, SPENDING
from fieldcast.app.runs.redaction import load_redacted_recommendation
from fieldcast.app.web.dependencies import Db, RowId
from fieldcast.app.web.permissions import ManagerAccess, ReaderAccess
from fieldcast.app.web.run_dependencies import WAVE_PATH, WaveRun
from fieldcast.models.fieldwork.phase_capacity import PhaseCapacity
from fieldcast.models.plans.results import PlanDesign, PlanForecast, Recommendation, Spending
from fieldcast.models.plans.scenario import Scenario
from fieldcast.models.response.diagnostics import KeyVariableBias, StageValidation

router = APIRouter(tags=["Phase switch"])


class PlanForecastRequest(BaseModel):
    """A phase-two design and the scenario under which to forecast it."""

    switch_week: WeekNumber | None = Field(description="Null for no phase two.")
    end_week: WeekNumber
    fraction: float = Field(ge=0.05, le=1)
    scenario: Scenario = Scenario()


class ScenarioOut(BaseModel):
    """A saved what-if scenario."""

    model_config = ConfigDict(from_attributes=True)

    id: int
    name: str
    controls: dict[str, Any]
    saved_by: str
    created_at: datetime


class DecisionOut(BaseModel):
    """An entry in the decision log."""

    model_config = ConfigDict(from_attributes=True)

    id: int
    wave: str
    run_id: int | None
    as_of_week: int
    switch_week: int
    end_week: int
    fraction: float
    advice: str
    follows_advice: bool
    commits: bool = Field(description="The switch could not wait, so the subsample was drawn.")
    sampling: dict[str, Any]
    note: str | None = Field(description="For managers only.")
    decided_by: str
    created_at: datetime


class Evidence(BaseModel):
    """Diagnostics that support the recommendation."""

    phase_capacity: list[PhaseCapacity]
    key_variables: list[KeyVariableBias]
    propensity_checks: list[StageValidation]


class SpendingAndForecast(BaseModel):
    """Weekly spending to date, with forecasts for the remaining weeks."""

    so_far: Spending
    ahead: PlanForecast | None = Field(description="Under the wave's plan, with the cost to completion.")
    expected_before_phase_two: PlanForecast | None = Field(
        description="During phase two: the forecast to compare with."
    )


@router.get(
    WAVE_PATH + "/recommendation",
    operation_id="read_recommendation_api_v1_surveys__survey__waves__wave__recommendation_get",
    name="Read recommendation",
)
def get_recommendation(access: ReaderAccess, run: WaveRun) -> Recommendation:
    """When to switch to phase two and on how many cases, with every plan compared."""
    return load_redacted_recommendation(access, run)


@router.post(
    WAVE_PATH + "/what-if",
    operation_id="ask_what_if_api_v1_surveys__survey__waves__wave__what_if_post",
    name="Ask what if",
)
def evaluate_what_if(request: Request, access: ManagerAccess, run: WaveRun, scenario: Scenario) -> Recommendation:
    """The recommendation under other prices, budget, staff or assumptions. Nothing is stored."""
    skip_audit(request)
    return recommend_for_scenario(run, scenario)


@router.post(
    WAVE_PATH + "/plan",
    operation_id="ask_about_plan_api_v1_surveys__survey__waves__wave__plan_post",
    name="Ask about plan",
)
def evaluate_plan(request: Request, access: ManagerAccess, run: WaveRun, body: PlanForecastRequest) -> PlanForecast:
    """The weekly forecast of one plan, with each interviewer's hours and load. Nothing is stored."""
    skip_audit(request)
    return forecast_design(run, PlanDesign(body.switch_week, body.end_week, body.fraction), body.scenario)


@router.get(
    WAVE_PATH + "/evidence",
    operation_id="read_evidence_api_v1_surveys__survey__waves__wave__evidence_get",
    name="Read evidence",
)
def get_evidence(access: ReaderAccess, run: WaveRun) -> Evidence:
    """Phase capacity, each key variable's bias and missing information, and the propensity models' checks."""
    diagnostics = RESPONSE_DIAGNOSTICS.find(run)
    return Evidence(
        phase_capacity=PHASE_CAPACITY.get(run),
        key_variables=diagnostics.key_variables if diagnostics else [],
        propensity_checks=diagnostics.stages if diagnostics else [],
    )


@router.get(
    WAVE_PATH + "/spending",
    operation_id="read_spending_api_v1_surveys__survey__waves__wave__spending_get",
    name="Read spending",
)
def get_spending(access: ManagerAccess, run: WaveRun, db: Db) -> SpendingAndForecast:
    """Cost, interviews and marginal cost by week, so far and ahead."""
    return SpendingAndForecast(
        so_far=SPENDING.get(run),
        ahead=PLANNED_PROJECTION.find(run),
        expected_before_phase_two=find_pre_switch_forecast(db, run),
    )


@router.get(
    WAVE_PATH + "/case-ranking",
    operation_id="read_case_ranking_api_v1_surveys__survey__waves__wave__case_ranking_get",
    response_model=list[dict[str, Any]],
    name="Read case ranking",
)
def get_case_ranking(access: ReaderAccess, run: WaveRun) -> Response:
    """Every case with its propensity and predicted key variables; open ones first, in the order to stop them."""
    return Response(load_redacted_case_ranking(access, run).to_json(orient="records"), media_type="application/json")


@router.get(
    WAVE_PATH + "/scenarios",
    operation_id="list_scenarios_api_v1_surveys__survey__waves__wave__scenarios_get",
    name="List scenarios",
)
def list_scenarios(access: ManagerAccess, run: WaveRun, db: Db) -> list[ScenarioOut]:
    """Post a scenario's `controls` to `what-if` for its advice."""
    return [ScenarioOut.model_validate(saved_scenario) for saved_scenario in list_saved_scenarios(db, run)]


@router.post(
    WAVE_PATH + "/scenarios",
    operation_id="save_a_scenario_api_v1_surveys__survey__waves__wave__scenarios_post",
    status_code=201,
    name="Save a scenario",
)
def create_scenario(
    access: ManagerAccess, run: WaveRun, db: Db, name: Annotated[str, Body()], controls: Scenario
) -> ScenarioOut:
    return ScenarioOut.model_validate(save_scenario(db, run, name, controls, access.actor.name))


@router.delete(
    "/surveys/{survey}/scenarios/{scenario_id}",
    operation_id="delete_a_scenario_api_v1_surveys__survey__scenarios__scenario_id__delete",
    status_code=204,
    name="Delete a scenario",
)
def delete_saved_scenario(access: ManagerAccess, scenario_id: RowId, db: Db) -> None:
    delete_scenario(db, access.survey.id, scenario_id)


@router.get(
    WAVE_PATH + "/decisions",
    operation_id="list_decisions_api_v1_surveys__survey__waves__wave__decisions_get",
    name="List decisions",
)
def list_decisions(access: ReaderAccess, run: WaveRun, db: Db) -> list[DecisionOut]:
    decisions = [
        DecisionOut.model_validate(decision) for decision in list_logged_decisions(db, access.survey.id, run.wave)
    ]
    return decisions if access.is_manager else [decision.model_copy(update={"note": None}) for decision in decisions]


@router.post(
    WAVE_PATH + "/decisions",
    operation_id="decide_on_the_switch_api_v1_surveys__survey__waves__wave__decisions_post",
    status_code=201,
    name="Decide on the switch",
)
def create_decision(
    request: Request, access: ManagerAccess, run: WaveRun, db: Db, body: DecisionRequest
) -> DecisionOut:
    """Adopt or override the recommendation. A switch in the earliest possible week irreversibly draws the subsample."""
    decision = record_decision(db, access.survey, run, body, access.actor.name)
    set_audit_detail(request, decision.summary)
    return DecisionOut.model_validate(decision)


@router.get(
    WAVE_PATH + "/subsample",
    operation_id="read_subsample_api_v1_surveys__survey__waves__wave__subsample_get",
    name="Read subsample",
)
def get_subsample(access: ReaderAccess, run: WaveRun, db: Db) -> Subsample:
    """The drawn cases with their weights, the mailing counts and each interviewer's new load."""
    if (decision := find_committed_decision(db, access.survey.id, run.wave)) is None:
        raise NotFoundError(
            f"No subsample has been drawn for wave {run.wave}. Adopting a switch draws it.",
            reason="subsample-not-drawn",
        )
    return load_subsample(db, access, run, decision)
