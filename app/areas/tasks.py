"""Background job that computes and stores requested area estimates."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from fieldcast.app.areas.options import AreaOptions
from fieldcast.app.areas.service import REPORT_ADAPTER
from fieldcast.app.areas.tables import AreaEstimateRow
from fieldcast.app.jobs.job_types import JobType
from fieldcast.app.jobs.tables import Job
from fieldcast.app.runs.request_jobs import run_request_job
from fieldcast.models.progress import ProgressCallback
from fieldcast.models.survey.snapshot import Snapshot

if TYPE_CHECKING:
    from fieldcast.app.datasets.data_table import DataTable


def run_areas_job(job: Job, progress: ProgressCallback) -> None:
    run_request_job(
        job,
        progress,
        request_class=AreaEstimateRow,
        get_population_id=lambda row: row.population_id,
        compute_results=_compute_results,
    )


def _compute_results(
    row: AreaEstimateRow, source: DataTable | Snapshot, population: DataTable | None, progress: ProgressCallback
) -> dict[str, Any]:
    # The web process imports this module for the job type, and must not load the estimators.
    from fieldcast.app.areas.estimation_request import EstimationInputs
    from fieldcast.app.areas.wave_inputs import prepare_wave_estimation
    from fieldcast.app.weights.respondents import load_weighted_respondents

    options = AreaOptions.model_validate(row.options)
    if isinstance(source, Snapshot):
        respondents = load_weighted_respondents(row.survey_id, source)
        inputs, notes = prepare_wave_estimation(source, respondents, population, options)
    else:
        inputs, notes = EstimationInputs(source, population, options), []
    report = inputs.run_estimation(progress)
    return {"method": report.method, "report": REPORT_ADAPTER.encode(replace(report, notes=[*notes, *report.notes]))}


AREAS_JOB = JobType("areas", "Area estimates", run_areas_job, queue="long")
