"""Summary text and report tables for the evidence that supports a recommendation."""

import pandas as pd

from fieldcast.app.core.report_tables import ReportColumn, ReportTable, drop_empty_columns
from fieldcast.models.fieldwork.phase_capacity import PhaseCapacity
from fieldcast.models.plans.results import PlanForecast, Spending
from fieldcast.models.response.diagnostics import KeyVariableBias, ResponseDiagnostics

CAPACITY_VERDICT_LABELS = {"stable": "Settled", "moving": "Still moving", "unclear": "Too close to call"}


def format_variable_name(variable: PhaseCapacity | KeyVariableBias) -> str:
    return variable.name if variable.level is None else f"{variable.name}: {variable.level}"


def format_capacity_headline(checks: list[PhaseCapacity]) -> str:
    verdicts = [check.movement.verdict for check in checks if check.movement]
    if not verdicts:
        return "There are too few new answers to tell whether the key estimates have settled"
    stable_count = verdicts.count("stable")
    if stable_count == len(verdicts):
        return "Last week's interviews hardly moved any key estimate"
    verb = "has" if stable_count == 1 else "have"
    return f"{stable_count} of {len(verdicts)} key estimates {verb} settled; the rest may still be moving"


def build_capacity_table(checks: list[PhaseCapacity]) -> ReportTable:
    columns = [
        ReportColumn("variable", "Key variable"),
        ReportColumn("respondents", "Answers", "number"),
        ReportColumn("estimate", "Estimate", "number", 3),
        ReportColumn("change", "Change last week", "number", 3, has_interval=True),
        ReportColumn("margin", "Margin", "number", 3, help_text="A change smaller than this is taken not to matter."),
        ReportColumn("verdict", "Verdict"),
        ReportColumn(
            "p_moves", "Chance it moves", "percent", help_text="Beyond the margin, with the interviews still to come."
        ),
    ]
    rows = [
        vars(check)
        | {"variable": format_variable_name(check), "p_moves": check.prospect and check.prospect.p_moves}
        | (
            {"change": check.movement.change, "verdict": CAPACITY_VERDICT_LABELS[check.movement.verdict]}
            if check.movement
            else {}
        )
        for check in checks
    ]
    empty_message = "This needs key variables with at least 30 answers: import a responses table."
    return ReportTable("phase-capacity", "Has this phase done what it can?", columns, rows, empty_message)


def build_bias_table(diagnostics: ResponseDiagnostics) -> ReportTable:
    columns = [
        ReportColumn("variable", "Key variable"),
        ReportColumn("respondent_mean", "Respondents", "number", 3),
        ReportColumn("estimate", "Whole sample, predicted", "number", 3, has_interval=True),
        ReportColumn("bias", "Bias", "number", 3, has_interval=True),
        ReportColumn("standard_error", "Standard error", "number", 3),
        ReportColumn(
            "fmi", "Missing information", "percent", help_text="The share of the variance that is due to nonresponse."
        ),
    ]
    rows = [
        vars(variable) | {"variable": format_variable_name(variable), "standard_error": variable.variance**0.5}
        for variable in diagnostics.key_variables
    ]
    return ReportTable("bias", "How far off are the respondents so far?", columns, rows, "This needs key variables.")


def build_propensity_checks_table(diagnostics: ResponseDiagnostics) -> ReportTable:
    columns = [
        ReportColumn("stage", "Chance of"),
        ReportColumn("tested_on", "Tested on"),
        ReportColumn("attempts", "Attempts", "number"),
        ReportColumn("predicted", "Predicted", "percent", 1),
        ReportColumn("observed", "Observed", "percent", 1),
        ReportColumn(
            "auc", "AUC", "number", 2, help_text="0.5 is guessing; 1 tells successes from failures perfectly."
        ),
    ]
    rows = [vars(stage) for stage in diagnostics.stages]
    return ReportTable(
        "propensity-checks", "Do the response models hold up?", columns, rows, "It is too early to test them."
    )


def build_marginal_cost_table(spending: Spending, projection: PlanForecast | None) -> ReportTable:
    columns = [
        ReportColumn("week", "Week", "number"),
        ReportColumn("phase", "Phase", "number"),
        ReportColumn("forecast", "Forecast", "flag"),
        ReportColumn("marginal_cost", "Cost of each interview", "money"),
    ]
    future_weeks = projection.weeks if projection else []
    rows = [vars(week) | {"forecast": False} for week in spending.weeks] + [
        vars(week) | {"forecast": True} for week in future_weeks
    ]
    return ReportTable("marginal-cost", "Marginal cost by week", columns, rows)


def build_case_ranking_table(ranking: pd.DataFrame, action: str | None) -> ReportTable:
    """Cases to "stop" (top of the ranking), to "favour" (bottom first), or all ranked cases if `action` is None."""
    selected_cases = ranking[ranking["rank"].notna() if action is None else ranking["advice"] == action]
    rows = selected_cases.sort_values("rank", ascending=action != "favour").to_dict("records")
    prediction_columns = [name for name in ranking.columns if name.startswith("predicted ")]
    columns = [
        *([ReportColumn("rank", "Rank", "number", help_text="1 is the first to stop.")] if action != "favour" else []),
        ReportColumn("case_id", "Case"),
        ReportColumn("interviewer_id", "Interviewer"),
        *([ReportColumn("advice", "Advice")] if action is None else []),
        ReportColumn("attempts", "Attempts", "number"),
        ReportColumn("propensity", "Chance of an interview", "percent"),
        ReportColumn("remaining_cost", "Cost to come", "money"),
        *(
            ReportColumn(name, name.capitalize(), "number", 2)
            for name in prediction_columns[: None if action is None else 3]
        ),
    ]
    title = {"stop": "Cases to stop", "favour": "Cases to favour, the best first", None: "All open cases"}[action]
    return ReportTable(
        f"{action or 'ranked'}-cases", title, drop_empty_columns(columns, rows), rows, "The rule picks none this week."
    )
