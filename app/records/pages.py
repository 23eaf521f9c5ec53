"""The data-quality page and the survey export download."""

from fastapi import APIRouter, Request, Response

from fieldcast.app.core.database import begin_consistent_read
from fieldcast.app.core.report_tables import ReportColumn, ReportTable, build_attachment_response
from fieldcast.app.imports.history import COUNT_NAMES, list_imports_with_held_rows
from fieldcast.app.records.quality import QualityFinding, get_quality_findings
from fieldcast.app.records.row_counts import get_cached_row_counts
from fieldcast.app.surveys.tables import SurveyRow
from fieldcast.app.web.dependencies import Db
from fieldcast.app.web.permissions import ManagerAccess
from fieldcast.app.web.rendering import render_page

router = APIRouter(prefix="/surveys/{survey}")
DECIMALS_BY_NUMERIC_COLUMN = {"rows": 0, "calls": 0, "interviews": 0, "week": 0, "hours": 2}
COLUMN_LABELS = {"case_id": "Case", "interviewer_id": "Interviewer"}


@router.get("/quality")
def show_data_quality(request: Request, db: Db, access: ManagerAccess) -> Response:
    findings = get_quality_findings(access.survey)
    return render_page(
        request,
        "records/quality.html",
        findings=findings,
        finding_tables={finding.code: _build_finding_table(finding) for finding in findings},
        imports=list_imports_with_held_rows(db, access.survey),
        count_names=COUNT_NAMES,
        has_rows=any(get_cached_row_counts(db, access.survey).values()),
    )


def _build_finding_table(finding: QualityFinding) -> ReportTable:
    labels = {key: COLUMN_LABELS.get(key, key.replace("_", " ").capitalize()) for key in finding.rows[0]}
    columns = [
        ReportColumn(
            key,
            label,
            "number" if key in DECIMALS_BY_NUMERIC_COLUMN else "text",
            DECIMALS_BY_NUMERIC_COLUMN.get(key, 0),
        )
        for key, label in labels.items()
    ]
    return ReportTable(finding.code, finding.title, columns, finding.rows)


@router.get("/export")
def download_survey(access: ManagerAccess) -> Response:
    return build_export_response(access.survey)


def build_export_response(survey: SurveyRow) -> Response:
    from fieldcast.app.operations.export import export_survey

    with begin_consistent_read() as session:
        return build_attachment_response(export_survey(session, survey), f"{survey.name}.zip", "application/zip")
