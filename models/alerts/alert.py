"""The alert type, and the identity of an alert across runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

AlertKind = Literal[
    "stale", "budget", "target", "missing_timesheet", "no_calls", "hours", "leaver", "untouched", "subgroup"
]
"""In display order."""
Severity = Literal["high", "medium"]
DATA_GAP_KINDS = ("missing_timesheet", "no_calls")
"""The `since_week` of these kinds is their first affected week, not the week of first detection."""


@dataclass(frozen=True)
class Alert:
    """One detected problem, with its user-facing title and reason."""

    kind: AlertKind
    subject: str
    """With `kind`, identifies the problem across runs."""
    severity: Severity
    title: str
    reason: str
    since_week: int
    items: tuple[str, ...] = ()
    """The affected weeks or subgroups, if any."""
    interviewer_id: str | None = None
    team: str | None = None

    @property
    def acknowledgement_keys(self) -> frozenset[str]:
        """The keys that an acknowledgement covers; an alert with any new key is unacknowledged.

        An alert therefore reopens for another week or subgroup, a higher severity, or a recurrence after clearing.
        """
        if self.items:
            return frozenset(self.items)
        return frozenset(f"{level} since week {self.since_week}" for level in ("medium", self.severity))


def carry_over_start_weeks(alerts: Sequence[Alert], previous_alerts: Sequence[Alert]) -> list[Alert]:
    """Return `alerts` with the `since_week` of each matching alert in `previous_alerts`."""
    start_week_by_key = {
        (alert.kind, alert.subject): alert.since_week for alert in previous_alerts if alert.kind not in DATA_GAP_KINDS
    }
    return [
        replace(alert, since_week=start_week_by_key.get((alert.kind, alert.subject), alert.since_week))
        for alert in alerts
    ]
