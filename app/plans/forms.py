"""Converts between the planner's query or form values and scenarios, designs and decision requests."""

from typing import Any

from starlette.datastructures import ImmutableMultiDict

from fieldcast.app.core.errors import InvalidInputError, validate_model
from fieldcast.app.plans.decisions import DecisionRequest
from fieldcast.models.plans.results import PlanDesign
from fieldcast.models.plans.scenario import Scenario

# Entered as percentages and stored as fractions.
PERCENTAGE_FIELDS = ("budget_probability", "fraction", "pay_change")


def parse_scenario(form_data: ImmutableMultiDict) -> Scenario:
    values: dict[str, Any] = {name: form_data[name] for name in Scenario.model_fields if form_data.get(name)}
    values |= {name: _parse_percentage(name, values[name]) for name in PERCENTAGE_FIELDS if name in values}
    return validate_model(
        Scenario,
        values
        | {
            "staff_leaving": [interviewer_id for interviewer_id in form_data.getlist("staff_leaving") if interviewer_id]
        },
    )


def to_form_values(scenario: Scenario) -> dict[str, Any]:
    values = scenario.model_dump(exclude_defaults=True)
    return values | {name: round(values[name] * 100, 8) for name in PERCENTAGE_FIELDS if name in values}


def parse_design_key(key: str) -> PlanDesign:
    """The inverse of `format_design_key`."""
    try:
        switch_week, end_week, fraction = key.split("_")
        plan = validate_model(
            DecisionRequest, {"switch_week": switch_week or None, "end_week": end_week, "fraction": fraction}
        )
    except ValueError:
        raise InvalidInputError(
            f"{key[:40]!r} does not name a plan. Choose one from the table.", reason="invalid-plan-key"
        ) from None
    assert plan.end_week and plan.fraction
    return PlanDesign(plan.switch_week, plan.end_week, plan.fraction)


def parse_decision_request(form_data: ImmutableMultiDict) -> DecisionRequest:
    values: dict[str, Any] = {name: form_data[name] for name in DecisionRequest.model_fields if form_data.get(name)}
    design = vars(parse_design_key(str(form_data.get("plan", ""))))
    return validate_model(
        DecisionRequest, values | design | {"strata": [name for name in form_data.getlist("strata") if name]}
    )


def _parse_percentage(field_name: str, raw_value: Any) -> float:
    try:
        return float(raw_value) / 100
    except TypeError, ValueError:
        raise InvalidInputError(
            f"{field_name}: {str(raw_value)[:40]!r} is not a number. Give a percentage, such as 35.",
            reason="invalid-percentage",
        ) from None
