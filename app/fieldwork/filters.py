"""Query-string filters, and a run's rows restricted by those filters and by the user's role."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np
import pandas as pd
from fastapi import Depends, Query

from fieldcast.app.core.errors import NotFoundError
from fieldcast.app.runs.artifacts import CALLS, CASE_SUBGROUPS, CASES, INTERVIEWER_WEEKS
from fieldcast.app.runs.redaction import get_visible_member, list_visible_members
from fieldcast.app.runs.tables import Run
from fieldcast.app.web.permissions import Access
from fieldcast.models.fieldwork.effort import apportion_work
from fieldcast.models.monitoring.staffing import StaffMember


@dataclass(frozen=True)
class FieldworkFilters:
    """The `team`, `interviewer` and `where` query parameters; each `where` item is `covariate=subgroup`."""

    team: str = ""
    interviewer: str = ""
    where: tuple[str, ...] = ()


async def parse_filters(
    team: Annotated[str, Query(description="Only this team's work and cases.")] = "",
    interviewer: Annotated[str, Query(description="Only this interviewer's work and cases.")] = "",
    where: Annotated[
        list[str] | None,
        Query(
            description="`covariate=group`, such as `region=South`. Groups of one covariate add up; "
            "different covariates must all hold."
        ),
    ] = None,
) -> FieldworkFilters:
    return FieldworkFilters(team, interviewer, tuple(dict.fromkeys(filter(None, where or ()))))


FilterParams = Annotated[FieldworkFilters, Depends(parse_filters)]


class FilteredRun:
    """The rows of `run` that match `filters` and that `access` permits.

    Calls and hours are attributed to the interviewer who worked them, and a case to its current assignee.
    """

    def __init__(self, run: Run, access: Access, filters: FieldworkFilters) -> None:
        self.run, self.access, self.filters = run, access, filters
        self.visible_members = list_visible_members(access, run)

    @cached_property
    def selected_members(self) -> list[StaffMember] | None:
        """The staff members to include; None includes all rows, even those with no interviewer."""
        team, interviewer = self.filters.team, self.filters.interviewer
        if not team and not interviewer:
            return self.visible_members if self.access.role == "supervisor" else None
        members = list_visible_members(self.access, self.run, team)
        if not interviewer:
            return members
        member = get_visible_member(self.access, self.run, interviewer)
        return [member] if team in ("", member.team) else []

    @cached_property
    def subgroup_by_condition(self) -> dict[str, tuple[str, str]]:
        """Maps each valid `where` value to its `(covariate, label)`."""
        case_subgroups = CASE_SUBGROUPS.get(self.run)
        return {
            f"{covariate}={label}": (covariate, label)
            for covariate in case_subgroups
            for label in case_subgroups[covariate].cat.categories
        }

    @cached_property
    def subgroup_mask(self) -> np.ndarray:
        """Boolean mask of the run's cases that satisfy the `where` filter."""
        labels_by_covariate: dict[str, list[str]] = {}
        for condition in self.filters.where:
            if condition not in self.subgroup_by_condition:
                raise NotFoundError(
                    f"Wave {self.run.wave} has no group {condition!r}. Give one as covariate=group.",
                    reason="subgroup-not-found",
                )
            covariate, label = self.subgroup_by_condition[condition]
            labels_by_covariate.setdefault(covariate, []).append(label)
        mask = np.ones(len(CASES.get(self.run)), bool)
        for covariate, labels in labels_by_covariate.items():
            mask &= CASE_SUBGROUPS.get(self.run)[covariate].isin(labels).to_numpy()
        return mask

    @cached_property
    def case_mask(self) -> np.ndarray:
        """Boolean mask of the run's cases that satisfy all filters."""
        return self.subgroup_mask & self._match_selected_members(CASES.get(self.run)["owner"])

    @cached_property
    def cases(self) -> pd.DataFrame:
        return CASES.get(self.run)[self.case_mask]

    @cached_property
    def calls(self) -> pd.DataFrame:
        calls = CALLS.get(self.run)
        return calls[
            self.subgroup_mask[calls["case"].to_numpy()] & self._match_selected_members(calls["interviewer_id"])
        ]

    @cached_property
    def interviewer_weeks(self) -> pd.DataFrame:
        rows = INTERVIEWER_WEEKS.get(self.run)
        rows = rows[self._match_selected_members(rows["interviewer_id"])]
        rows = apportion_work(rows, self.calls) if self.filters.where else rows
        return rows if self.access.is_manager else rows.assign(cost=np.nan)

    def _match_selected_members(self, interviewer_ids: pd.Series) -> np.ndarray:
        if self.selected_members is None:
            return np.ones(len(interviewer_ids), bool)
        return interviewer_ids.isin([member.interviewer_id for member in self.selected_members]).to_numpy()
