"""Report tables for the fieldwork, balance and case pages."""

from collections.abc import Callable
from typing import Any

from fieldcast.app.core.report_tables import ReportColumn, ReportTable
from fieldcast.app.fieldwork.balance_charts import format_estimate_name
from fieldcast.app.fieldwork.cases import CallRecord, CaseSummary
from fieldcast.app.fieldwork.charts import format_attempt_label
from fieldcast.app.fieldwork.summaries import CallingPatterns, FieldworkSummary
from fieldcast.models.fieldwork.balance import Balance
from fieldcast.models.fieldwork.key_estimates import KeyEstimate
from fieldcast.models.fieldwork.rates import RateTable
from fieldcast.models.fieldwork.subgroups import Subgroup

RATE_FAMILY_LABELS = {"RR": "Response", "COOP": "Cooperation", "REF": "Refusal", "CON": "Contact", "LOC": "Location"}
DISPOSITION_LABELS = {
    "I": "Complete interview",
    "P": "Partial interview",
    "R": "Refusal",
    "NC": "Eligible, not reached",
    "O": "Eligible, other or still open",
    "UH": "Not known to be a household",
    "UO": "Eligibility unknown",
    "INELIGIBLE": "Nobody eligible",
    "NONSAMPLE": "Not a sample unit",
}
OUTCOME_LABELS = {
    "noncontact": "No contact",
    "screened": "Screened, eligible",
    "noninterview": "Other non-interview",
    "final_noncontact": "Closed, never reached",
    "unknown_eligibility": "Closed, eligibility unknown",
    "partial": "Partial interview",
    "nonsample": "Not a sample unit",
}
WEEK_COLUMN = ReportColumn("week", "Week", "number")
ATTEMPTS_COLUMN = ReportColumn("attempts", "Attempts", "number")
CONTACTS_COLUMN = ReportColumn("contacts", "Contacts", "number")
CONTACT_RATE_COLUMN = ReportColumn("contact_rate", "Contact rate", "percent", 1)
INTERVIEWS_COLUMN = ReportColumn("interviews", "Interviews", "number")
HOURS_COLUMN = ReportColumn("hours", "Hours", "number", 1)
HOURS_PER_INTERVIEW_COLUMN = ReportColumn("hours_per_interview", "Hours per interview", "number", 1)
COST_COLUMN = ReportColumn("cost", "Cost", "money", help_text="Pay, overhead and expenses")


def build_effort_table(summary: FieldworkSummary, has_calls: bool) -> ReportTable:
    columns = [
        WEEK_COLUMN,
        HOURS_COLUMN,
        *([ATTEMPTS_COLUMN, CONTACT_RATE_COLUMN, INTERVIEWS_COLUMN, HOURS_PER_INTERVIEW_COLUMN] if has_calls else []),
    ]
    if summary.total.cost is not None:
        columns += [
            COST_COLUMN,
            *([ReportColumn("cost_per_interview", "Cost per interview", "money")] if has_calls else []),
        ]
    return ReportTable(
        "effort", "Week by week", columns, [vars(week) for week in summary.weeks], "No week is complete yet."
    )


def build_case_states_table(summary: FieldworkSummary, build_url: Callable[[str], str]) -> ReportTable:
    case_count = sum(state.cases for state in summary.states)
    columns = [
        ReportColumn("state", "State", link_key="url"),
        ReportColumn("active", "Active", "flag"),
        ReportColumn("cases", "Cases", "number"),
        ReportColumn("share", "Share", "percent", 1),
    ]
    rows = [
        vars(state) | {"share": state.cases / case_count, "url": build_url(state.state)}
        for state in summary.states
        if state.cases
    ]
    return ReportTable("states", "Where the cases stand", columns, rows, "No case matches these filters.")


def build_calling_tables(patterns: CallingPatterns) -> dict[str, ReportTable]:
    time_slot_columns = [
        ReportColumn("weekday", "Weekday"),
        ReportColumn("hour", "From hour", "number"),
        ATTEMPTS_COLUMN,
        CONTACTS_COLUMN,
        CONTACT_RATE_COLUMN,
    ]
    attempt_columns = [
        ReportColumn("attempt", "Attempt"),
        ATTEMPTS_COLUMN,
        CONTACTS_COLUMN,
        CONTACT_RATE_COLUMN,
        INTERVIEWS_COLUMN,
    ]
    attempt_columns.append(ReportColumn("interview_rate", "Interview rate", "percent", 1))
    attempt_rows = [vars(item) | {"attempt": format_attempt_label(item)} for item in patterns.attempts]
    return {
        "times": ReportTable(
            "contact-times", "By weekday and hour", time_slot_columns, [vars(item) for item in patterns.times]
        ),
        "attempts": ReportTable("attempt-yield", "By attempt", attempt_columns, attempt_rows),
    }


def build_rate_tables(unweighted: RateTable, weighted: RateTable) -> dict[str, ReportTable]:
    columns = [ReportColumn("rate", "Rate"), ReportColumn("family", "Measures"), ReportColumn("formula", "Formula")]
    rows: dict[str, dict[str, Any]] = {
        name: {"rate": name, "family": RATE_FAMILY_LABELS[name[:-1]], "formula": rate.formula}
        for name, rate in unweighted.rates.items()
    }
    for key, table in (("unweighted", unweighted), ("weighted", weighted)):
        columns += [
            ReportColumn(key, key.capitalize(), "percent", 1),
            ReportColumn(f"{key}_numerator", "Numerator", "number"),
            ReportColumn(f"{key}_denominator", "Denominator", "number", 0 if table.weighted else 1),
        ]
        for name, rate in table.rates.items():
            rows[name] |= {key: rate.value, f"{key}_numerator": rate.numerator, f"{key}_denominator": rate.denominator}
    count_columns = [
        ReportColumn("code", "Code"),
        ReportColumn("meaning", "Meaning"),
        ReportColumn("cases", "Cases", "number"),
        ReportColumn("weight", "Sum of weights", "number"),
    ]
    count_rows = [
        {"code": code, "meaning": label, "cases": int(unweighted.counts[code]), "weight": weighted.counts[code]}
        for code, label in DISPOSITION_LABELS.items()
    ]
    return {
        "rates": ReportTable(f"{unweighted.stage}-rates", "All 18 AAPOR rates", columns, list(rows.values())),
        "counts": ReportTable(
            f"{unweighted.stage}-dispositions", "What the rates are counted from", count_columns, count_rows
        ),
    }


def build_subgroups_table(covariate: str, subgroups: list[Subgroup], build_url: Callable[[str], str]) -> ReportTable:
    columns = [
        ReportColumn("label", "Group", link_key="url"),
        ReportColumn("cases", "Cases", "number"),
        ReportColumn("interviews", "Complete interviews", "number"),
        ReportColumn("active", "Active", "number"),
        ReportColumn("response_rate", "Weighted RR3", "percent", 1),
    ]
    rows = [vars(group) | {"url": build_url(f"{covariate}={group.label}")} for group in subgroups]
    return ReportTable("subgroups", f"The groups of {covariate}", columns, rows)


def build_balance_tables(balance: Balance) -> dict[str, ReportTable]:
    weekly_columns = [
        WEEK_COLUMN,
        ReportColumn("respondents", "Respondents", "number"),
        ReportColumn("cv", "CV", "number", 3, has_interval=True),
        ReportColumn("r_indicator", "R-indicator", "number", 3, has_interval=True),
    ]
    covariate_columns = [ReportColumn("name", "Covariate"), ReportColumn("unconditional", "On its own", "number", 3)]
    conditional_column = ReportColumn(
        "conditional", "Given the others", "number", 3, help_text="The conditional partial indicator"
    )
    partial_columns = [
        ReportColumn("variable", "Covariate"),
        ReportColumn("label", "Group"),
        ReportColumn("behind", "Behind", "flag"),
        ReportColumn("share", "Share of sample", "percent"),
        ReportColumn("propensity", "Responded", "percent", 1),
        ReportColumn(
            "unconditional",
            "On its own",
            "number",
            3,
            has_interval=True,
            help_text="The unconditional partial indicator",
        ),
        conditional_column,
    ]
    subgroups = sorted(
        (subgroup for variable in balance.variables for subgroup in variable.groups),
        key=lambda subgroup: subgroup.unconditional.mean,
    )
    return {
        "weeks": ReportTable(
            "indicators", "Indicators by week", weekly_columns, [vars(week) for week in balance.weeks]
        ),
        "variables": ReportTable(
            "covariates",
            "Imbalance by covariate",
            [*covariate_columns, conditional_column],
            [vars(variable) for variable in balance.variables],
        ),
        "groups": ReportTable(
            "partial-indicators", "The most under-represented groups", partial_columns, list(map(vars, subgroups))
        ),
    }


def build_key_estimates_table(estimates: list[KeyEstimate], since_week: int = 0) -> ReportTable:
    columns = [
        ReportColumn("variable", "Variable"),
        WEEK_COLUMN,
        ReportColumn("respondents", "Answers", "number"),
        ReportColumn("estimate", "Estimate", "number", 3, has_interval=True),
        ReportColumn("standard_error", "Standard error", "number", 4),
    ]
    rows: list[dict[str, Any]] = [
        vars(week) | {"variable": format_estimate_name(estimate)} for estimate in estimates for week in estimate.weeks
    ]
    latest_first = sorted((row for row in rows if row["week"] >= since_week), key=lambda row: -row["week"])
    return ReportTable("key-estimates", "Key estimates", columns, latest_first)


def build_cases_table(
    cases: list[CaseSummary], build_url: Callable[[str, str], str] | None, has_phase_two: bool
) -> ReportTable:
    """`build_url(path, id)` links a case or an interviewer; it is None for downloads, which have no links."""
    columns = [
        ReportColumn("case_id", "Case", link_key="url"),
        ReportColumn("interviewer_id", "Interviewer", link_key="interviewer_url"),
        *([ReportColumn("segment_id", "Segment")] if not build_url or any(case.segment_id for case in cases) else []),
        ReportColumn("state", "State"),
        ReportColumn("disposition", "AAPOR code"),
        ATTEMPTS_COLUMN,
        ReportColumn("last_attempt", "Last attempt", "date"),
        ReportColumn("idle_days", "Days waiting", "number"),
        ReportColumn("weight", "Weight", "number", 1),
        *([ReportColumn("selected", "In phase two", "flag")] if has_phase_two else []),
    ]
    rows = [dict(vars(case)) for case in cases]
    if build_url:
        for row in rows:
            row["url"] = build_url("case", row["case_id"])
            row["interviewer_url"] = row["interviewer_id"] and build_url("interviewer", row["interviewer_id"])
    return ReportTable(
        "cases", "Cases", columns, rows, "No case matches. Try fewer filters, or a shorter part of the id."
    )


def build_calls_table(calls: list[CallRecord], build_url: Callable[[str], str]) -> ReportTable:
    columns = [
        ReportColumn("date", "Date", "date"),
        ReportColumn("time", "Time"),
        ReportColumn("outcome", "Outcome"),
        ReportColumn("mode", "Mode"),
        ReportColumn("interviewer_id", "Interviewer", link_key="url"),
        WEEK_COLUMN,
        ReportColumn("attempt", "Attempt", "number"),
    ]
    rows = [
        vars(call)
        | {
            "time": None if call.time is None else f"{call.time:%H:%M}",
            "outcome": OUTCOME_LABELS.get(call.outcome, call.outcome.capitalize()),
            "url": call.interviewer_id and build_url(call.interviewer_id),
        }
        for call in calls
    ]
    return ReportTable("calls", "History", columns, rows, "This case has not been called yet.")
