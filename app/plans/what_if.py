"""Evaluates what-if scenarios by simulating from a stored run's posterior draws, without refitting."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from fieldcast.app.core.database import begin_transaction, build_upsert, utc_now
from fieldcast.app.core.errors import ConflictError, InvalidInputError, NotFoundError
from fieldcast.app.core.memory_cache import cache_in_memory
from fieldcast.app.plans.tables import SavedScenario
from fieldcast.app.runs.artifacts import (
    PLAN_CONSTRAINTS,
    PLANNED_PROJECTION,
    PLANNER_MODEL,
    RECOMMENDATION,
    RECOMMENDED_PROJECTION,
)
from fieldcast.app.runs.queries import find_run_before_week
from fieldcast.app.runs.tables import Run
from fieldcast.models.plans.constraints import PlanConstraints
from fieldcast.models.plans.forecast import forecast_plan
from fieldcast.models.plans.planner_model import PlannerModel
from fieldcast.models.plans.recommendation import recommend_plan
from fieldcast.models.plans.results import PlanDesign, PlanForecast, Recommendation
from fieldcast.models.plans.scenario import DEFAULT_SCENARIO, Scenario

MAX_SCENARIOS_PER_WAVE = 8
MAX_SCENARIO_NAME_LENGTH = 60


def load_planner_model(run: Run) -> PlannerModel:
    if (planner_model := PLANNER_MODEL.find(run)) is None:
        raise ConflictError(
            f"Wave {run.wave} has no plans to compare. {RECOMMENDATION.get(run).reason}", reason="no-plans"
        )
    return planner_model


def load_plan_constraints(run: Run) -> PlanConstraints:
    return PLAN_CONSTRAINTS.find(run) or load_planner_model(run).constraints


@cache_in_memory(key=lambda run, scenario: (run.tag, scenario))
def recommend_for_scenario(run: Run, scenario: Scenario) -> Recommendation:
    if scenario == DEFAULT_SCENARIO:
        return RECOMMENDATION.get(run)
    with begin_transaction() as session:
        previous_run = find_run_before_week(session, run.survey_id, run.wave, run.as_of_week)
    return recommend_plan(
        load_planner_model(run), scenario, RECOMMENDATION.find(previous_run) if previous_run else None
    )


@cache_in_memory(key=lambda run, design, scenario: (run.tag, design, scenario))
def forecast_design(run: Run, design: PlanDesign | None, scenario: Scenario) -> PlanForecast:
    """Forecast `design` under `scenario`; None means the wave's planned design."""
    planned_forecast = PLANNED_PROJECTION.find(run)
    if planned_forecast and scenario == DEFAULT_SCENARIO and design in (None, planned_forecast.plan.design):
        return planned_forecast
    if (
        scenario == DEFAULT_SCENARIO
        and (recommended_forecast := RECOMMENDED_PROJECTION.find(run))
        and design == recommended_forecast.plan.design
    ):
        return recommended_forecast
    return forecast_plan(load_planner_model(run), design, scenario)


def list_saved_scenarios(session: Session, run: Run) -> list[SavedScenario]:
    query = select(SavedScenario).filter_by(survey_id=run.survey_id, wave=run.wave)
    return list(session.scalars(query.order_by(SavedScenario.id)))


def save_scenario(session: Session, run: Run, name: str, scenario: Scenario, actor_name: str) -> SavedScenario:
    """Save `scenario`, overwriting any scenario of the same `name` in this wave."""
    name = name.strip()
    if not 0 < len(name) <= MAX_SCENARIO_NAME_LENGTH or not name.isprintable():
        raise InvalidInputError(
            f"Scenario name {name[:80]!r} is not valid. Use 1 to {MAX_SCENARIO_NAME_LENGTH} printable characters.",
            reason="invalid-scenario-name",
        )
    saved_names = {saved_scenario.name for saved_scenario in list_saved_scenarios(session, run)}
    if len(saved_names | {name}) > MAX_SCENARIOS_PER_WAVE:
        raise ConflictError(
            f"Wave {run.wave} has reached the limit of {MAX_SCENARIOS_PER_WAVE} scenarios. Delete one first.",
            reason="too-many-scenarios",
        )
    recommend_for_scenario(run, scenario)  # Raises if the scenario cannot be evaluated.
    key = {"survey_id": run.survey_id, "wave": run.wave, "name": name}
    values = {
        "controls": scenario.model_dump(mode="json", exclude_defaults=True),
        "saved_by": actor_name,
        "created_at": utc_now(),
    }
    session.execute(
        build_upsert(SavedScenario).values(key | values).on_conflict_do_update(index_elements=key, set_=values)
    )
    return session.scalars(select(SavedScenario).filter_by(**key).execution_options(populate_existing=True)).one()


def delete_scenario(session: Session, survey_id: int, scenario_id: int) -> None:
    saved_scenario = session.get(SavedScenario, scenario_id)
    if saved_scenario is None or saved_scenario.survey_id != survey_id:
        raise NotFoundError(f"Scenario {scenario_id} does not exist in this survey.", reason="scenario-not-found")
    session.delete(saved_scenario)
