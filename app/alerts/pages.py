"""The alerts page and its acknowledge and reopen forms."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from fieldcast.app.accounts.audit import set_audit_detail
from fieldcast.app.alerts.service import (
    LABELS_BY_KIND,
    AcknowledgementNote,
    AlertView,
    acknowledge_alerts,
    list_alerts,
    reopen_alert,
)
from fieldcast.app.core.report_tables import ReportColumn, ReportTable
from fieldcast.app.web.dependencies import Db
from fieldcast.app.web.permissions import ManagerAccess, ReaderAccess
from fieldcast.app.web.rendering import build_page_url, redirect_to, render_page
from fieldcast.app.web.run_dependencies import SelectedRun
from fieldcast.models.alerts import rules
from fieldcast.models.formatting import format_count

router = APIRouter(prefix="/surveys/{survey}/alerts")


@router.get("")
def show_alerts(request: Request, db: Db, run: SelectedRun, access: ReaderAccess) -> Response:
    alerts = list_alerts(db, access, run, is_run_pinned=bool(request.query_params.get("run")))
    open_alerts_by_kind: dict[str, list[AlertView]] = {}
    for alert in alerts:
        if not alert.acknowledged:
            open_alerts_by_kind.setdefault(alert.kind, []).append(alert)
    return render_page(
        request,
        "alerts/alerts.html",
        alerts=alerts,
        open_alerts_by_kind=open_alerts_by_kind,
        labels_by_kind=LABELS_BY_KIND,
        rules=rules,
        table=_build_alerts_table(alerts),
    )


@router.post("/acknowledge", name="Acknowledge alerts")
def create_acknowledgements(
    request: Request,
    db: Db,
    access: ManagerAccess,
    run: SelectedRun,
    alerts: Annotated[str, Form()],
    note: Annotated[AcknowledgementNote, Form()] = "",
) -> Response:
    """`alerts` holds the space-separated ids that the page showed, so alerts raised since then stay open."""
    audit_entries = acknowledge_alerts(db, access, run, alerts.split(), note)
    set_audit_detail(request, ", ".join(audit_entries))
    return redirect_to(build_page_url(request, "alerts"), f"{format_count(len(audit_entries), 'alert')} acknowledged.")


@router.post("/reopen", name="Reopen alert")
def delete_acknowledgement(
    request: Request, db: Db, access: ManagerAccess, run: SelectedRun, alert: Annotated[str, Form()]
) -> Response:
    set_audit_detail(request, reopen_alert(db, access, run, alert))
    return redirect_to(build_page_url(request, "alerts"), "The alert is open again.")


def _build_alerts_table(alerts: list[AlertView]) -> ReportTable:
    column_keys = (
        "kind",
        "severity",
        "title",
        "reason",
        "interviewer_id",
        "team",
        "since_week",
        "acknowledged_by",
        "note",
    )
    rows = [vars(alert) | (vars(alert.acknowledged) if alert.acknowledged else {}) for alert in alerts]
    rows = [row | {"acknowledged_by": row.get("by")} for row in rows]
    return ReportTable("alerts", "Alerts", [ReportColumn(key, key) for key in column_keys], rows)
