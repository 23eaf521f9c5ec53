"""API routes for a wave's effort, calling patterns, outcome rates, balance and cases."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query

from fieldcast.app.core.database import MAX_ROW_ID
from fieldcast.app.fieldwork import cases, summaries
from fieldcast.app.fieldwork.filters import FieldworkFilters, FilteredRun, FilterParams
from fieldcast.app.web.permissions import ReaderAccess
from fieldcast.app.web.run_dependencies import WAVE_PATH, WaveRun
from fieldcast.models.fieldwork.rates import RateTable, compute_rate_tables

router = APIRouter(prefix=WAVE_PATH, tags=["Fieldwork"])


@dataclass(frozen=True)
class CaseList:
    """One page of the cases that match a search."""

    total: int
    """The number of matching cases across all pages."""
    cases: list[cases.CaseSummary]


@router.get(
    "/fieldwork",
    operation_id="read_fieldwork_api_v1_surveys__survey__waves__wave__fieldwork_get",
    name="Read fieldwork",
)
def get_fieldwork_summary(run: WaveRun, access: ReaderAccess, filters: FilterParams) -> summaries.FieldworkSummary:
    """Hours, attempts, interviews and cost by week, and the cases by state."""
    return summaries.summarize_fieldwork(FilteredRun(run, access, filters))


@router.get(
    "/calling",
    operation_id="read_calling_patterns_api_v1_surveys__survey__waves__wave__calling_get",
    name="Read calling patterns",
)
def get_calling_patterns(run: WaveRun, access: ReaderAccess, filters: FilterParams) -> summaries.CallingPatterns:
    """Contact rates by weekday and hour, and yield by attempt number."""
    return summaries.compute_calling_patterns(FilteredRun(run, access, filters))


@router.get("/rates", operation_id="read_rates_api_v1_surveys__survey__waves__wave__rates_get", name="Read rates")
def get_outcome_rates(run: WaveRun, access: ReaderAccess, filters: FilterParams) -> list[RateTable]:
    """AAPOR's 18 outcome rates for each stage, unweighted and two-phase weighted."""
    return compute_rate_tables(FilteredRun(run, access, filters).cases)


@router.get(
    "/balance", operation_id="read_balance_api_v1_surveys__survey__waves__wave__balance_get", name="Read balance"
)
def get_balance_summary(run: WaveRun) -> summaries.BalanceSummary:
    """Response by subgroup, the R-indicator, the CV, partial indicators, and key estimates by week."""
    return summaries.summarize_balance(run)


@router.get("/cases", operation_id="list_cases_api_v1_surveys__survey__waves__wave__cases_get", name="List cases")
def list_cases(
    run: WaveRun,
    access: ReaderAccess,
    filters: FilterParams,
    search: cases.CaseSearchParams,
    offset: Annotated[int, Query(ge=0, le=MAX_ROW_ID)] = 0,
    limit: Annotated[int, Query(ge=1, le=5000)] = 100,
) -> CaseList:
    """The wave's cases with their current state."""
    matching_cases = cases.search_cases(FilteredRun(run, access, filters), search)
    return CaseList(len(matching_cases), cases.to_case_summaries(matching_cases[offset : offset + limit]))


@router.get("/case", operation_id="read_case_api_v1_surveys__survey__waves__wave__case_get", name="Read case")
def get_case_history(run: WaveRun, access: ReaderAccess, id: str) -> cases.CaseHistory:
    """One case, with its covariates and every call."""
    return cases.load_case_history(FilteredRun(run, access, FieldworkFilters()), id)
