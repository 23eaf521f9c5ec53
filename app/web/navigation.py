"""The navigation menu of a survey's pages."""

from typing import NamedTuple

from fieldcast.app.web.permissions import Access


class MenuItem(NamedTuple):
    """A menu link; `path` is relative to the survey's URL."""

    path: str
    label: str
    is_manager_only: bool = False


MENU_SECTIONS = {
    "This week": [MenuItem("", "Overview"), MenuItem("alerts", "Alerts"), MenuItem("report", "Weekly report")],
    "Plan": [
        MenuItem("planner", "Phase switch"),
        MenuItem("hours", "Hours forecast"),
        MenuItem("evidence", "Evidence"),
        MenuItem("accuracy", "Forecast accuracy"),
    ],
    "Field": [
        MenuItem("fieldwork", "Fieldwork"),
        MenuItem("balance", "Balance"),
        MenuItem("interviewers", "Interviewers"),
        MenuItem("cases", "Cases"),
    ],
    "Results": [MenuItem("weights", "Weights"), MenuItem("areas", "Areas")],
    "Manage": [
        MenuItem("imports", "Import data", is_manager_only=True),
        MenuItem("quality", "Data quality", is_manager_only=True),
        MenuItem("emails", "Weekly email", is_manager_only=True),
        MenuItem("jobs", "Jobs", is_manager_only=True),
        MenuItem("people", "Access", is_manager_only=True),
        MenuItem("settings", "Settings", is_manager_only=True),
        MenuItem("deletion", "Delete data", is_manager_only=True),
    ],
}


def list_menu_sections(access: Access) -> list[tuple[str, list[MenuItem]]]:
    """Return the non-empty menu sections, with only the items that the role in `access` may open."""
    items_by_section = {
        section: [item for item in items if access.is_manager or not item.is_manager_only]
        for section, items in MENU_SECTIONS.items()
    }
    return [(section, items) for section, items in items_by_section.items() if items]
