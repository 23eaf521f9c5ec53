"""The staff and interviewer pages, and the forms for time off, end dates and awaited timesheets."""

from collections import Counter
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Form, Request, Response

from fieldcast.app.alerts.service import list_alerts
from fieldcast.app.core.errors import InvalidInputError
from fieldcast.app.core.urls import build_survey_url
from fieldcast.app.imports.row_edits import delete_rows, edit_rows
from fieldcast.app.interviewers import charts, report_tables
from fieldcast.app.interviewers.report_tables import build_interviewer_url
from fieldcast.app.interviewers.summaries import build_interviewer_detail, summarize_staff
from fieldcast.app.records.queries import list_current_rows
from fieldcast.app.runs.artifacts import CALLS, STAFF, WAVE_PROGRESS
from fieldcast.app.runs.redaction import get_visible_member, list_visible_members
from fieldcast.app.runs.tables import Run
from fieldcast.app.web.dependencies import Db
from fieldcast.app.web.permissions import Access, ManagerAccess, ReaderAccess
from fieldcast.app.web.rendering import build_page_url, redirect_to, render_page
from fieldcast.app.web.run_dependencies import SelectedRun

router = APIRouter(prefix="/surveys/{survey}")

FormText = Annotated[str, Form()]


@router.get("/interviewers")
def show_staff_hours(request: Request, run: SelectedRun, access: ReaderAccess, team: str = "") -> Response:
    summary, context = summarize_staff(run, access, team), _build_common_context(run, access, team)
    return render_page(
        request,
        "interviewers/hours.html",
        **context,
        summary=summary,
        weekly_chart=charts.build_staff_hours_chart(summary.weeks),
        last_week_chart=charts.build_last_week_chart(summary.interviewers),
        table=report_tables.build_staff_hours_table(
            summary, partial(build_interviewer_url, request), context["has_calls"]
        ),
        totals_table=report_tables.build_weekly_totals_table(summary),
    )


@router.get("/interviewers/productivity")
def show_productivity(request: Request, run: SelectedRun, access: ReaderAccess, team: str = "") -> Response:
    interviewers = summarize_staff(run, access, team).interviewers
    return render_page(
        request,
        "interviewers/productivity.html",
        **_build_common_context(run, access, team),
        count_by_standing=Counter(interviewer.standing for interviewer in interviewers if interviewer.standing),
        chart=charts.build_productivity_chart(
            [charts.get_display_name(interviewer) for interviewer in interviewers], interviewers
        ),
        table=report_tables.build_productivity_table(interviewers, partial(build_interviewer_url, request)),
    )


@router.get("/interviewers/load")
def show_caseloads(request: Request, run: SelectedRun, access: ReaderAccess, team: str = "") -> Response:
    interviewers = summarize_staff(run, access, team).interviewers
    return render_page(
        request,
        "interviewers/caseloads.html",
        **_build_common_context(run, access, team),
        count_by_verdict=Counter(
            interviewer.phase2_load.verdict for interviewer in interviewers if interviewer.phase2_load
        ),
        chart=charts.build_caseload_chart(interviewers),
        table=report_tables.build_caseload_table(interviewers, partial(build_interviewer_url, request)),
    )


@router.get("/interviewers/teams")
def show_teams(request: Request, run: SelectedRun, access: ReaderAccess) -> Response:
    summary, context = summarize_staff(run, access), _build_common_context(run, access, "")
    return render_page(
        request,
        "interviewers/teams.html",
        **context,
        summary=summary,
        chart=charts.build_productivity_chart([team.team or "No team" for team in summary.teams], summary.teams),
        table=report_tables.build_teams_table(
            summary, lambda team: build_page_url(request, "interviewers", team=team), context["has_calls"]
        ),
    )


@router.get("/interviewer")
def show_interviewer(request: Request, db: Db, run: SelectedRun, access: ReaderAccess, id: str) -> Response:
    member, context = get_visible_member(access, run, id), _build_common_context(run, access, "")
    detail, is_run_pinned = build_interviewer_detail(run, access, member), bool(request.query_params.get("run"))
    alerts = list_alerts(db, access, run, is_run_pinned=is_run_pinned)
    editable_records = None
    if access.is_manager and not is_run_pinned:
        load_interviewer_rows = partial(list_current_rows, db, access.survey, interviewer_id=id)
        editable_records = {
            "absences": load_interviewer_rows("availability"),
            "end_date": next((row["end_date"] for row in load_interviewer_rows("interviewers")), None),
            "awaited": [row["week"] for row in load_interviewer_rows("awaited_weeks", wave=run.wave)],
        }
    return render_page(
        request,
        "interviewers/interviewer.html",
        **context,
        member=member,
        interviewer=detail.interviewer,
        alerts=[alert for alert in alerts if alert.interviewer_id == id and not alert.acknowledged],
        chart=charts.build_interviewer_hours_chart(detail.weeks),
        table=report_tables.build_interviewer_weeks_table(
            detail.weeks, STAFF.get(run).start_date, context["has_calls"]
        ),
        editable_records=editable_records,
    )


@router.post("/interviewer/availability", name="Add availability")
def create_availability(
    db: Db,
    access: ManagerAccess,
    run: SelectedRun,
    id: str,
    first_date: FormText,
    last_date: FormText,
    weekly_hours: FormText = "",
) -> Response:
    row = {"first_date": first_date, "last_date": last_date, "weekly_hours": weekly_hours}
    edit_rows(db, access.survey, "availability", [_get_interviewer_key(run, access, id) | row], access.actor.name)
    return _redirect_to_interviewer(access, id, "Saved. The forecast will allow for it.")


@router.post("/interviewer/availability/remove", name="Remove availability")
def delete_availability(db: Db, access: ManagerAccess, run: SelectedRun, id: str, first_date: FormText) -> Response:
    key = _get_interviewer_key(run, access, id) | {"first_date": first_date}
    delete_rows(db, access.survey, "availability", [key], access.actor.name)
    return _redirect_to_interviewer(access, id, "Removed. The forecast will follow.")


@router.post("/interviewer/end-date", name="Set end date")
def update_end_date(db: Db, access: ManagerAccess, run: SelectedRun, id: str, end_date: FormText = "") -> Response:
    edit_rows(
        db,
        access.survey,
        "interviewers",
        [_get_interviewer_key(run, access, id) | {"end_date": end_date}],
        access.actor.name,
    )
    return _redirect_to_interviewer(
        access, id, "Saved. No hours will be forecast after that day." if end_date else "The last day is cleared."
    )


@router.post("/interviewer/awaited", name="Mark awaited timesheet")
def mark_awaited_timesheet(
    db: Db,
    access: ManagerAccess,
    run: SelectedRun,
    id: str,
    week: Annotated[int, Form()],
    undo: Annotated[bool, Form()] = False,
) -> Response:
    week_count = WAVE_PROGRESS.get(run).weeks
    if not 1 <= week <= week_count:
        raise InvalidInputError(
            f"Wave {run.wave} has no week {week}. Give a week from 1 to {week_count}.", reason="week-out-of-range"
        )
    row = _get_interviewer_key(run, access, id) | {"wave": run.wave, "week": week}
    (delete_rows if undo else edit_rows)(db, access.survey, "awaited_weeks", [row], access.actor.name)
    return _redirect_to_interviewer(
        access, id, f"Week {week} is {'no longer' if undo else 'now'} marked as still to come."
    )


def _get_interviewer_key(run: Run, access: Access, interviewer_id: str) -> dict[str, Any]:
    """The row key of `interviewer_id`; raises `NotFoundError` unless the interviewer is visible in `run`."""
    return {"interviewer_id": get_visible_member(access, run, interviewer_id).interviewer_id}


def _redirect_to_interviewer(access: Access, interviewer_id: str, message: str) -> Response:
    return redirect_to(build_survey_url(access.survey.name, "interviewer", id=interviewer_id), message)


def _build_common_context(run: Run, access: Access, team: str) -> dict[str, Any]:
    return {
        "team": team,
        "teams": sorted({member.team for member in list_visible_members(access, run) if member.team}),
        "staff": STAFF.get(run),
        "progress": WAVE_PROGRESS.get(run),
        "has_calls": not CALLS.get(run).empty,
    }
