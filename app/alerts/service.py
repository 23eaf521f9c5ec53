"""Lists a run's alerts as one user may view them, and stores acknowledgements."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import Annotated, get_args

from pydantic import StringConstraints
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from fieldcast.app.accounts.roles import Access
from fieldcast.app.alerts.tables import AcknowledgedFact
from fieldcast.app.core.database import build_upsert
from fieldcast.app.core.errors import NotFoundError
from fieldcast.app.core.urls import build_survey_url
from fieldcast.app.runs.artifacts import ALERTS
from fieldcast.app.runs.freshness import DataFreshness, compute_freshness
from fieldcast.app.runs.redaction import can_view_cost_totals
from fieldcast.app.runs.tables import Run
from fieldcast.models.alerts.alert import Alert, AlertKind, Severity
from fieldcast.models.cache import compute_digest

AcknowledgementNote = Annotated[str, StringConstraints(max_length=500, pattern=r"^[^\x00]*$")]
MAX_UNGROUPED_ALERTS = 2
# For each kind: its label, and the title template for a collapsed group.
LABELS_BY_KIND: dict[AlertKind, tuple[str, str]] = {
    "stale": ("Stale data", ""),
    "budget": ("Budget", ""),
    "target": ("Interview target", ""),
    "missing_timesheet": ("Missing timesheets", "{} interviewers have a timesheet missing or unfinished"),
    "no_calls": ("Timesheets without calls", "{} interviewers have field hours but no calls"),
    "hours": ("Hours far from forecast", "{} interviewers' hours are far from forecast"),
    "leaver": ("Leavers' cases", "{} interviewers who are leaving or have left hold active cases"),
    "untouched": ("Untouched cases", "{} interviewers have cases left untouched for too long"),
    "subgroup": ("Groups falling behind", ""),
}


@dataclass(frozen=True)
class Acknowledgement:
    """Who acknowledged an alert, and when."""

    by: str
    at: datetime
    note: str
    """A manager's free text; empty for other roles."""


@dataclass(frozen=True)
class AlertView:
    """An alert with its link and acknowledgement."""

    id: str
    """Stable across runs."""
    kind: AlertKind
    severity: Severity
    title: str
    reason: str
    link: str
    """The path of the page that shows the problem."""
    interviewer_id: str | None
    team: str | None
    since_week: int
    acknowledged: Acknowledgement | None


@dataclass(frozen=True)
class AlertSummary:
    """One alert, or several of one kind collapsed into a single entry."""

    severity: Severity
    title: str
    reason: str
    link: str


def list_alerts(
    session: Session, access: Access, run: Run, data_freshness: DataFreshness | None = None, is_run_pinned: bool = False
) -> list[AlertView]:
    """Open and acknowledged alerts, most severe first. If `is_run_pinned`, links carry the run's id."""
    facts_by_alert_id: dict[str, dict[str, AcknowledgedFact]] = {}
    for row in session.scalars(select(AcknowledgedFact).filter_by(survey_id=run.survey_id, wave=run.wave)):
        facts_by_alert_id.setdefault(row.alert_id, {})[row.fact] = row
    alert_views = []
    for alert_id, alert in _load_visible_alerts(session, access, run, data_freshness).items():
        acknowledgement = None
        if alert.acknowledgement_keys <= facts_by_alert_id.get(alert_id, {}).keys():
            latest_fact = max(
                (facts_by_alert_id[alert_id][fact] for fact in alert.acknowledgement_keys),
                key=lambda row: row.acknowledged_at,
            )
            acknowledgement = Acknowledgement(
                latest_fact.acknowledged_by, latest_fact.acknowledged_at, latest_fact.note * access.is_manager
            )
        path, query = _get_link_target(alert, access)
        alert_views.append(
            AlertView(
                id=alert_id,
                kind=alert.kind,
                severity=alert.severity,
                title=alert.title,
                reason=alert.reason,
                link=build_survey_url(access.survey.name, path, **query, run=run.id if is_run_pinned else None),
                interviewer_id=alert.interviewer_id,
                team=alert.team,
                since_week=alert.since_week,
                acknowledged=acknowledgement,
            )
        )
    return sorted(alert_views, key=lambda alert: (alert.severity != "high", get_args(AlertKind).index(alert.kind)))


def summarize_alerts(alerts: Sequence[AlertView], alerts_url: str) -> list[AlertSummary]:
    """Collapse each group of more than `MAX_UNGROUPED_ALERTS` alerts of one kind into one entry, keeping the order."""
    summaries = []
    for (severity, kind, _), group in groupby(
        alerts, lambda alert: (alert.severity, alert.kind, not alert.interviewer_id)
    ):
        group_alerts = list(group)
        if len(group_alerts) <= MAX_UNGROUPED_ALERTS:
            summaries += [AlertSummary(severity, alert.title, alert.reason, alert.link) for alert in group_alerts]
        else:
            example = f"{group_alerts[0].title}; and {len(group_alerts) - 1} more."
            summaries.append(
                AlertSummary(
                    severity, LABELS_BY_KIND[kind][1].format(len(group_alerts)), example, f"{alerts_url}#{kind}"
                )
            )
    return summaries


def acknowledge_alerts(
    session: Session, access: Access, run: Run, alert_ids: Collection[str], note: str = ""
) -> list[str]:
    """Acknowledge the alerts and return an audit entry for each, without names: the audit log outlives the survey."""
    alerts = _get_alerts_by_id(session, access, run, alert_ids)
    common_values = {
        "survey_id": run.survey_id,
        "wave": run.wave,
        "acknowledged_by": access.actor.name,
        "note": note.strip(),
    }
    rows = [
        common_values | {"alert_id": key, "fact": fact}
        for key, alert in alerts.items()
        for fact in alert.acknowledgement_keys
    ]
    statement, updated_columns = build_upsert(AcknowledgedFact), ("acknowledged_by", "acknowledged_at", "note")
    key = ["survey_id", "wave", "alert_id", "fact"]
    session.execute(
        statement.on_conflict_do_update(
            index_elements=key, set_={name: statement.excluded[name] for name in updated_columns}
        ),
        rows,
    )
    return [f"{alert.kind} {key}" for key, alert in alerts.items()]


def reopen_alert(session: Session, access: Access, run: Run, alert_id: str) -> str:
    """Delete the alert's acknowledgement and return an audit entry."""
    alert = _get_alerts_by_id(session, access, run, [alert_id])[alert_id]
    session.execute(delete(AcknowledgedFact).filter_by(survey_id=run.survey_id, wave=run.wave, alert_id=alert_id))
    return f"{alert.kind} {alert_id}"


def _get_alerts_by_id(session: Session, access: Access, run: Run, alert_ids: Collection[str]) -> dict[str, Alert]:
    alerts_by_id = {
        alert_id: alert
        for alert_id, alert in _load_visible_alerts(session, access, run).items()
        if alert_id in alert_ids
    }
    if not alerts_by_id:
        raise NotFoundError(
            f"Wave {run.wave} has no alert {' '.join(alert_ids)[:80]!r}. It may have cleared with the latest data.",
            reason="alert-not-found",
        )
    return alerts_by_id


def _load_visible_alerts(
    session: Session, access: Access, run: Run, data_freshness: DataFreshness | None = None
) -> dict[str, Alert]:
    alerts, data_freshness = list(ALERTS.get(run)), data_freshness or compute_freshness(session, access.survey, run)
    if data_freshness.stale:
        reason = f"{data_freshness.sentence} Every figure describes the wave as it was then."
        alerts.append(Alert("stale", "", "high", "The data are stale", reason, run.as_of_week))
    if not can_view_cost_totals(access, run):
        alerts = [alert for alert in alerts if alert.kind != "budget"]
    return {
        compute_digest(alert.kind, alert.subject)[:16]: alert
        for alert in alerts
        if access.can_view_team(alert.team) or (alert.interviewer_id is None and alert.kind != "untouched")
    }


def _get_link_target(alert: Alert, access: Access) -> tuple[str, dict[str, str | None]]:
    """The path and query parameters of the page that shows the alert's problem."""
    match alert.kind:
        case "stale":
            return "imports" if access.is_manager else "", {}
        case "budget" | "target":
            return "planner", {}
        case "leaver":
            return "cases", {"interviewer": alert.interviewer_id, "state": "active"}
        case "untouched":
            return "cases", {"interviewer": alert.interviewer_id, "state": "untouched", "order": "waiting"}
        case "subgroup":
            return "balance", {}
    return ("interviewer", {"id": alert.interviewer_id}) if alert.interviewer_id else ("interviewers", {})
