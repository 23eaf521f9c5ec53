"""The effort, calling-pattern, outcome-rate, balance and case pages."""

from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from fieldcast.app.core.database import MAX_ROW_ID
from fieldcast.app.fieldwork import balance_charts, cases, charts, report_tables, summaries
from fieldcast.app.fieldwork.filters import FieldworkFilters, FilteredRun, FilterParams
from fieldcast.app.interviewers.report_tables import build_interviewer_url
from fieldcast.app.runs.artifacts import CALLS, CASE_SUBGROUPS, CASES, STAFF, WAVE_PROGRESS
from fieldcast.app.web.permissions import ReaderAccess
from fieldcast.app.web.rendering import build_page_url, render_page
from fieldcast.app.web.run_dependencies import SelectedRun
from fieldcast.models.fieldwork.case_table import STATES
from fieldcast.models.fieldwork.rates import Stage, compute_rate_table

router = APIRouter(prefix="/surveys/{survey}")

CASES_PER_PAGE = 100
MAX_ESTIMATE_CHARTS = 12


@router.get("/fieldwork")
def show_effort(request: Request, run: SelectedRun, access: ReaderAccess, filters: FilterParams) -> Response:
    selection = FilteredRun(run, access, filters)
    summary, filter_context = summaries.summarize_fieldwork(selection), _build_filter_context(selection)
    measures = {"hours": "Hours"}
    if filter_context["has_calls"]:
        measures |= {"attempts": "Attempts", "interviews": "Interviews", "hours_per_interview": "Hours per interview"}
    return render_page(
        request,
        "fieldwork/effort.html",
        **filter_context,
        summary=summary,
        is_estimated=STAFF.get(run).hours_source == "calls" or bool(filters.where),
        weekly_charts={
            title: charts.build_weekly_effort_chart(summary, measure, title) for measure, title in measures.items()
        },
        active_cases_chart=charts.build_active_cases_chart(summary),
        effort_table=report_tables.build_effort_table(summary, filter_context["has_calls"]),
        states_table=report_tables.build_case_states_table(
            summary, lambda state: build_page_url(request, "cases", state=state, **vars(filters))
        ),
    )


@router.get("/fieldwork/calling")
def show_calling_patterns(request: Request, run: SelectedRun, access: ReaderAccess, filters: FilterParams) -> Response:
    selection = FilteredRun(run, access, filters)
    patterns = summaries.compute_calling_patterns(selection)
    comparable_slots = sorted(
        (slot for slot in patterns.times if slot.attempts >= charts.MIN_ATTEMPTS_TO_COMPARE),
        key=lambda slot: -slot.contact_rate,
    )
    return render_page(
        request,
        "fieldwork/calling.html",
        **_build_filter_context(selection),
        patterns=patterns,
        comparable_slots=comparable_slots,
        attempt_thresholds=(charts.MIN_ATTEMPTS_TO_SHOW, charts.MIN_ATTEMPTS_TO_COMPARE),
        heatmap=charts.build_contact_heatmap(patterns.times),
        yield_chart=charts.build_attempt_yield_chart(patterns.attempts),
        tables=report_tables.build_calling_tables(patterns),
    )


@router.get("/fieldwork/rates")
def show_outcome_rates(
    request: Request, run: SelectedRun, access: ReaderAccess, filters: FilterParams, stage: Stage = "overall"
) -> Response:
    selection = FilteredRun(run, access, filters)
    has_screener = "screener_disposition" in selection.cases
    unweighted, weighted = (
        compute_rate_table(selection.cases, stage if has_screener else "overall", is_weighted)
        for is_weighted in (False, True)
    )
    return render_page(
        request,
        "fieldwork/rates.html",
        **_build_filter_context(selection),
        has_screener=has_screener,
        unweighted=unweighted,
        weighted=weighted,
        tables=report_tables.build_rate_tables(unweighted, weighted),
    )


@router.get("/balance")
def show_balance(request: Request, run: SelectedRun, by: str = "") -> Response:
    summary = summaries.summarize_balance(run)
    indicators, context = summary.indicators, dict[str, Any]()
    if indicators and summary.subgroups:
        ranked_covariates = [
            *(group.variable for group in indicators.behind),
            *(item.name for item in indicators.variables),
        ]
        by = next(name for name in (by, *ranked_covariates, *summary.subgroups) if name in summary.subgroups)
        lagging_labels = {item.label for item in indicators.behind if item.variable == by}
        subgroups = summary.subgroups[by]
        context = {
            "subgroup_chart": balance_charts.build_subgroup_chart(
                by, subgroups, lagging_labels, WAVE_PROGRESS.get(run).response_rate
            ),
            "subgroups_table": report_tables.build_subgroups_table(
                by, subgroups, lambda group: build_page_url(request, "cases", where=group)
            ),
            "cv_chart": balance_charts.build_cv_chart(indicators),
            "r_indicator_chart": balance_charts.build_r_indicator_chart(indicators),
            "tables": report_tables.build_balance_tables(indicators),
        }
    charted_estimates = [item for item in summary.key_estimates if item.weeks][:MAX_ESTIMATE_CHARTS]
    return render_page(
        request,
        "fieldwork/balance.html",
        **context,
        balance=indicators,
        selected_covariate=by,
        covariates=list(summary.subgroups),
        labels_by_covariate={
            name: [group.label for group in subgroups] for name, subgroups in summary.subgroups.items()
        },
        estimate_charts={
            balance_charts.format_estimate_name(item): balance_charts.build_key_estimate_chart(item)
            for item in charted_estimates
        },
        estimates_table=report_tables.build_key_estimates_table(summary.key_estimates),
    )


@router.get("/cases")
def show_cases(
    request: Request,
    run: SelectedRun,
    access: ReaderAccess,
    filters: FilterParams,
    search: cases.CaseSearchParams,
    page: Annotated[int, Query(ge=1, le=MAX_ROW_ID)] = 1,
    download: str = "",
) -> Response:
    selection = FilteredRun(run, access, filters)
    matching_cases = cases.search_cases(selection, search)
    page_count = max(1, -(-len(matching_cases) // CASES_PER_PAGE))
    page = min(page, page_count)
    page_cases = matching_cases if download else matching_cases[(page - 1) * CASES_PER_PAGE : page * CASES_PER_PAGE]
    build_url = None if download else lambda path, key: build_page_url(request, path, id=key)
    return render_page(
        request,
        "fieldwork/cases.html",
        **_build_filter_context(selection),
        search=search,
        state_options=[("", "Any"), *cases.STATE_GROUP_LABELS.items(), *((state, state) for state in STATES)],
        has_cases=not CASES.get(run).empty,
        match_count=len(matching_cases),
        active_count=int(matching_cases["active"].sum()),
        page=page,
        page_count=page_count,
        table=report_tables.build_cases_table(
            cases.to_case_summaries(page_cases), build_url, bool(CASES.get(run)["selected"].any())
        ),
    )


@router.get("/case")
def show_case(request: Request, run: SelectedRun, access: ReaderAccess, id: str) -> Response:
    history = cases.load_case_history(FilteredRun(run, access, FieldworkFilters()), id)
    calls_table = report_tables.build_calls_table(history.calls, partial(build_interviewer_url, request))
    return render_page(
        request, "fieldwork/case.html", case=history.case, covariates=history.covariates, calls_table=calls_table
    )


def _build_filter_context(selection: FilteredRun) -> dict[str, Any]:
    filters, case_subgroups = selection.filters, CASE_SUBGROUPS.get(selection.run)
    selectable_members = [
        member
        for member in selection.visible_members
        if filters.team in ("", member.team) or member.interviewer_id == filters.interviewer
    ]
    return {
        "filters": filters,
        "teams": sorted({member.team for member in selection.visible_members if member.team}),
        "interviewer_options": [(member.interviewer_id, member.label) for member in selectable_members],
        "subgroups_by_covariate": {name: list(case_subgroups[name].cat.categories) for name in case_subgroups},
        "has_calls": not CALLS.get(selection.run).empty,
    }
