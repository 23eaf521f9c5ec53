"""A drawn phase-two subsample: the case list, mailing counts and each interviewer's new caseload."""

from collections import Counter
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from fieldcast.app.accounts.roles import Access
from fieldcast.app.core.report_tables import ReportColumn, ReportTable
from fieldcast.app.decisions.tables import Decision, PoolCase
from fieldcast.app.runs.artifacts import PHASE_ONE_FINAL_CASE_IDS
from fieldcast.app.runs.tables import Run


@dataclass(frozen=True)
class SubsampleCase:
    """A case in the subsampling pool, with its selection outcome."""

    case_id: str
    interviewer_id: str | None
    screened: bool
    phase2_selected: int
    phase2_probability: float
    weight: float
    """The base weight divided by the selection probability; 0 if the case was not selected."""


@dataclass(frozen=True)
class PhaseTwoCaseload:
    """One interviewer's case counts before and after subsampling."""

    interviewer_id: str | None
    open_cases: int
    selected: int
    screened: int
    unscreened: int


@dataclass(frozen=True)
class Subsample:
    """A wave's phase-two subsample, with mailing counts and caseloads."""

    wave: str
    pool: int
    mailings: int
    screened_mailings: int
    unscreened_mailings: int
    loads: list[PhaseTwoCaseload]
    cases: list[SubsampleCase]


def load_subsample(session: Session, access: Access, run: Run, decision: Decision) -> Subsample:
    """Load the subsample, excluding cases finalised between the draw and phase two, which need no mailing."""
    final_case_ids = PHASE_ONE_FINAL_CASE_IDS.find(run) or ()
    pool_query = select(PoolCase.__table__).filter_by(decision_id=decision.id)
    cases = [
        SubsampleCase(row.case_id, row.interviewer_id, row.screened, int(row.selected), row.probability, row.weight)
        for row in session.execute(pool_query)
        if access.can_view_team(row.team) and row.case_id not in final_case_ids
    ]
    cases.sort(key=lambda case: (-case.phase2_selected, case.interviewer_id or "", case.case_id))
    pool_counts = Counter(case.interviewer_id for case in cases)
    counts = Counter((case.interviewer_id, case.screened) for case in cases if case.phase2_selected)
    loads = [
        PhaseTwoCaseload(
            owner,
            pool_counts[owner],
            counts[owner, True] + counts[owner, False],
            counts[owner, True],
            counts[owner, False],
        )
        for owner in sorted(pool_counts, key=lambda owner: owner or "")
    ]
    screened_count, unscreened_count = sum(load.screened for load in loads), sum(load.unscreened for load in loads)
    return Subsample(
        decision.wave, len(cases), screened_count + unscreened_count, screened_count, unscreened_count, loads, cases
    )


def build_subsample_tables(subsample: Subsample) -> list[ReportTable]:
    caseload_columns = [
        ReportColumn("interviewer_id", "Interviewer"),
        ReportColumn("open_cases", "Open before", "number"),
        ReportColumn("selected", "Phase-two cases", "number"),
        ReportColumn("screened", "Screened", "number"),
        ReportColumn("unscreened", "Not screened", "number"),
    ]
    case_columns = [
        ReportColumn("wave", "Wave"),
        ReportColumn("case_id", "Case"),
        ReportColumn("interviewer_id", "Interviewer"),
        ReportColumn("screened", "Screened", "flag"),
        ReportColumn("phase2_selected", "Selected", "flag"),
        ReportColumn("phase2_probability", "Probability", "number", 3),
        ReportColumn("weight", "Weight", "number", 2),
    ]
    rows = [vars(case) | {"wave": subsample.wave} for case in subsample.cases]
    return [
        ReportTable(
            "new-loads", "Each interviewer's new load", caseload_columns, [vars(load) for load in subsample.loads]
        ),
        ReportTable("subsample", "The case list", case_columns, rows),
    ]
