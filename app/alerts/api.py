"""API routes to list, acknowledge and reopen alerts."""

from fastapi import APIRouter, Request
from pydantic import BaseModel

from fieldcast.app.accounts.audit import set_audit_detail
from fieldcast.app.alerts.service import AcknowledgementNote, AlertView, acknowledge_alerts, list_alerts, reopen_alert
from fieldcast.app.web.dependencies import Db
from fieldcast.app.web.permissions import ManagerAccess, ReaderAccess
from fieldcast.app.web.run_dependencies import WAVE_PATH, WaveRun

router = APIRouter(prefix=WAVE_PATH, tags=["Alerts"])


class AcknowledgementRequest(BaseModel):
    """An optional note to store with an acknowledgement."""

    note: AcknowledgementNote = ""


@router.get("/alerts", operation_id="read_alerts_api_v1_surveys__survey__waves__wave__alerts_get", name="Read alerts")
def list_wave_alerts(db: Db, run: WaveRun, access: ReaderAccess) -> list[AlertView]:
    """Open and acknowledged alerts, most severe first."""
    return list_alerts(db, access, run)


@router.put(
    "/alerts/{alert_id}/acknowledgement",
    operation_id="acknowledge_alert_api_v1_surveys__survey__waves__wave__alerts__alert_id__acknowledgement_put",
    status_code=204,
    name="Acknowledge alert",
)
def create_acknowledgement(
    request: Request,
    db: Db,
    access: ManagerAccess,
    run: WaveRun,
    alert_id: str,
    body: AcknowledgementRequest | None = None,
) -> None:
    """Acknowledge an alert. The acknowledgement persists across refits while the problem is the same."""
    set_audit_detail(request, acknowledge_alerts(db, access, run, [alert_id], body.note if body else "")[0])


@router.delete(
    "/alerts/{alert_id}/acknowledgement",
    operation_id="reopen_alert_api_v1_surveys__survey__waves__wave__alerts__alert_id__acknowledgement_delete",
    status_code=204,
    name="Reopen alert",
)
def delete_acknowledgement(request: Request, db: Db, access: ManagerAccess, run: WaveRun, alert_id: str) -> None:
    set_audit_detail(request, reopen_alert(db, access, run, alert_id))
