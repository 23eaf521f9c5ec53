"""The home page, and a survey's overview, weekly report and run history pages."""

from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from fieldcast.app.accounts.roles import list_accessible_surveys
from fieldcast.app.core.database import MAX_ROW_ID
from fieldcast.app.core.formatting import format_currency
from fieldcast.app.fieldwork.filters import FieldworkFilters, FilteredRun
from fieldcast.app.fieldwork.report_tables import build_effort_table, build_key_estimates_table
from fieldcast.app.fieldwork.summaries import summarize_fieldwork
from fieldcast.app.forecasts.report_tables import build_hours_forecast_table
from fieldcast.app.interviewers.report_tables import build_interviewer_url
from fieldcast.app.overview.charts import build_progress_chart
from fieldcast.app.overview.report_tables import build_missing_timesheets_table, build_progress_table
from fieldcast.app.overview.run_history import find_next_wave_run, load_run_history_page
from fieldcast.app.overview.summary import build_week_summary
from fieldcast.app.runs.artifacts import BALANCE, CASES, KEY_ESTIMATES, STAFF
from fieldcast.app.runs.queries import find_current_run
from fieldcast.app.runs.redaction import load_redacted_forecast, load_redacted_recommendation
from fieldcast.app.runs.tables import Run
from fieldcast.app.web.dependencies import Db
from fieldcast.app.web.permissions import Access, CurrentActor, ReaderAccess
from fieldcast.app.web.rendering import render_page
from fieldcast.app.web.run_dependencies import SelectedRun
from fieldcast.models.fieldwork.rates import compute_rate_table

router = APIRouter()


@router.get("/")
def show_home(request: Request, db: Db, actor: CurrentActor) -> Response:
    surveys = []
    for access in list_accessible_surveys(db, actor):
        run = find_current_run(db, access.survey.id)
        summary, recommendation = (
            (build_week_summary(db, access, run), load_redacted_recommendation(access, run)) if run else (None, None)
        )
        surveys.append((access, summary, recommendation))
    return render_page(request, "overview/home.html", surveys=surveys, format_currency=format_currency)


@router.get("/surveys/{survey}")
def show_overview(request: Request, db: Db, run: SelectedRun, access: ReaderAccess) -> Response:
    return render_page(request, "overview/overview.html", **_build_week_context(request, db, run, access))


@router.get("/surveys/{survey}/report")
def show_weekly_report(request: Request, db: Db, run: SelectedRun, access: ReaderAccess) -> Response:
    context = _build_week_context(request, db, run, access)
    has_calls = context["progress"].interviews is not None
    return render_page(
        request,
        "overview/report.html",
        **context,
        effort_table=build_effort_table(summarize_fieldwork(FilteredRun(run, access, FieldworkFilters())), has_calls),
        rate_tables=[compute_rate_table(CASES.get(run), weighted=is_weighted) for is_weighted in (True, False)]
        if has_calls
        else None,
        balance=BALANCE.find(run),
        estimates_table=build_key_estimates_table(KEY_ESTIMATES.get(run), run.as_of_week),
        hours_table=build_hours_forecast_table(context["forecast"]),
    )


@router.get("/surveys/{survey}/weeks")
def show_run_history(
    request: Request, db: Db, access: ReaderAccess, before: Annotated[int, Query(ge=1, le=MAX_ROW_ID)] = MAX_ROW_ID
) -> Response:
    run_ids_by_wave, next_cursor = load_run_history_page(db, access.survey.id, before)
    return render_page(request, "overview/run_history.html", run_ids_by_wave=run_ids_by_wave, next_cursor=next_cursor)


def _build_week_context(request: Request, db: Db, run: Run, access: Access) -> dict[str, Any]:
    summary = build_week_summary(db, access, run, is_run_pinned=bool(request.query_params.get("run")))
    progress, recommendation = summary.progress, load_redacted_recommendation(access, run)
    forecast = load_redacted_forecast(access, run)
    return {
        "summary": summary,
        "progress": progress,
        "recommendation": recommendation,
        "next_wave_run": find_next_wave_run(db, run) if progress.closed else None,
        "forecast": forecast,
        "worked_interviewer_count": sum(member.hours > 0 for member in STAFF.get(run).members),
        "hours_source": STAFF.get(run).hours_source,
        # The hours curve is used when there are no interviews, or no spending that this user may view.
        "charts": {
            curve.measure: build_progress_chart(progress, curve, recommendation.best) for curve in progress.curves[:2]
        },
        "totals_table": build_progress_table(progress),
        "missing_timesheets_table": build_missing_timesheets_table(
            summary.missing_timesheets, partial(build_interviewer_url, request)
        ),
        "notes": list(dict.fromkeys([*forecast.notes, *recommendation.notes])),
    }
