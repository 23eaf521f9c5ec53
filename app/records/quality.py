"""A survey's data-quality findings in JSON-serialisable form, computed once per data version."""

import json
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import select, true
from sqlalchemy.orm import Session

from fieldcast.app.core.code_version import compute_code_version
from fieldcast.app.core.database import begin_consistent_read, begin_transaction
from fieldcast.app.core.memory_cache import cache_in_memory
from fieldcast.app.jobs.job_types import JobType
from fieldcast.app.jobs.queue import enqueue_job
from fieldcast.app.jobs.tables import Job
from fieldcast.app.records.queries import load_tables, to_frame
from fieldcast.app.records.row_counts import ROW_COUNTS_KEY, count_rows
from fieldcast.app.records.summary_cache import load_summary, store_summaries
from fieldcast.app.records.tables import RECORD_TABLES
from fieldcast.app.surveys.tables import SurveyRow
from fieldcast.models.progress import ProgressCallback

MAX_FINDING_ROWS = 20_000
MAX_CALLS_FOR_INLINE_CHECK = 100_000


@dataclass(frozen=True)
class QualityFinding:
    """The result of one quality check: `count` flagged rows, of which `rows` lists the first."""

    code: str
    title: str
    effect: str
    serious: bool
    count: int
    rows: list[dict[str, Any]]


FINDINGS_ADAPTER = TypeAdapter(list[QualityFinding])


@cache_in_memory(key=lambda survey: survey.cache_key)
def get_quality_findings(survey: SurveyRow) -> list[QualityFinding]:
    """Return the survey's findings from the in-process cache, loading or computing them on a miss.

    They are not part of a run, because they are needed most when the data are too flawed to produce one.
    """
    with begin_consistent_read() as session:
        cached_json = load_summary(session, survey, _build_findings_key())
    return FINDINGS_ADAPTER.validate_json(cached_json) if cached_json else _compute_findings(survey)


def enqueue_quality_check(session: Session, survey_id: int) -> None:
    """Enqueue a quality job if the survey has too many calls to check during a request."""
    calls = select(RECORD_TABLES["calls"].c.id).filter_by(survey_id=survey_id)
    if session.scalar(calls.offset(MAX_CALLS_FOR_INLINE_CHECK).limit(1)):
        enqueue_job(session, "quality", survey_id)


def run_quality_job(job: Job, progress: ProgressCallback) -> None:
    """Compute the survey's row counts and findings, and store them in the summary cache."""
    with begin_consistent_read() as session:
        survey = session.get_one(SurveyRow, job.survey_id)
        counts = json.dumps(count_rows(session, survey)).encode()
    summaries = {ROW_COUNTS_KEY: counts, _build_findings_key(): FINDINGS_ADAPTER.dump_json(_compute_findings(survey))}
    with begin_transaction() as session:
        store_summaries(session, survey.id, survey.data_version, summaries)


def _build_findings_key() -> str:
    return f"findings {compute_code_version()}"


def _compute_findings(survey: SurveyRow) -> list[QualityFinding]:
    from fieldcast.app.records import bulk
    from fieldcast.app.records.quality_checks import COLUMNS_BY_DATED_TABLE, run_quality_checks

    with begin_consistent_read() as session:
        tables, quarantined_tables = load_tables(session, survey), {}
        for name in COLUMNS_BY_DATED_TABLE:
            where = (RECORD_TABLES[name].c.survey_id == survey.id) & (RECORD_TABLES[name].c.held == true())
            quarantined_tables[name] = to_frame(name, bulk.read_rows(session, survey, name, where), survey)
    findings = []
    for result in run_quality_checks(tables, quarantined_tables, survey.settings.prices.hourly_rate is not None):
        rows = result.rows.sort_values(list(result.rows.columns), kind="stable").head(MAX_FINDING_ROWS)
        times = rows.select_dtypes("datetime")
        rows = rows.assign(
            **{column: times[column].dt.strftime("%Y-%m-%d %H:%M").str.removesuffix(" 00:00") for column in times}
        )
        records = rows.convert_dtypes().astype(object).where(rows.notna(), None).to_dict("records")
        findings.append(
            QualityFinding(result.code, result.title, result.effect, result.is_serious, len(result.rows), records)
        )
    return findings


QUALITY_JOB = JobType("quality", "Data quality", run_quality_job, queue="background", is_listed=False)
