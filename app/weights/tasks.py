"""Background job that computes and stores a requested weighting."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from fieldcast.app.jobs.job_types import JobType
from fieldcast.app.jobs.tables import Job
from fieldcast.app.runs.request_jobs import run_request_job
from fieldcast.app.weights.options import WeightOptions
from fieldcast.app.weights.service import REPORT_ADAPTER
from fieldcast.app.weights.tables import WeightingRow
from fieldcast.models.progress import ProgressCallback
from fieldcast.models.survey.snapshot import Snapshot

if TYPE_CHECKING:
    from fieldcast.app.datasets.data_table import DataTable


def run_weights_job(job: Job, progress: ProgressCallback) -> None:
    run_request_job(
        job,
        progress,
        request_class=WeightingRow,
        get_population_id=lambda row: row.margins_id,
        compute_results=_compute_results,
    )


def _compute_results(
    row: WeightingRow, source: DataTable | Snapshot, margins: DataTable | None, progress: ProgressCallback
) -> dict[str, Any]:
    # The web process imports this module for the job type, and must not load the estimators.
    from fieldcast.app.weights.export import build_weight_columns
    from fieldcast.app.weights.respondents import compute_weighting_fingerprint
    from fieldcast.app.weights.weighting_request import prepare_table_weighting, prepare_wave_weighting

    options = WeightOptions.model_validate(row.options)
    if isinstance(source, Snapshot):
        inputs = prepare_wave_weighting(source, options, margins)
        case_ids, fingerprint = source.wave.cases[["case_id"]], compute_weighting_fingerprint(source)
    else:
        inputs = prepare_table_weighting(source, options, margins)
        case_ids, fingerprint = pd.DataFrame(), None
    weighting = inputs.run_weighting(progress)
    report = weighting.report
    delivered_columns = build_weight_columns(weighting.weights_by_scheme[report.delivered], weighting.replicate_weights)
    columns = pd.concat([case_ids, delivered_columns, pd.DataFrame(weighting.weights_by_scheme)], axis="columns")
    return {
        "recommended": report.recommended,
        "report": REPORT_ADAPTER.encode(report),
        "weights": columns.to_parquet(compression="zstd"),
        "fingerprint": fingerprint,
    }


WEIGHTS_JOB = JobType("weights", "Weights", run_weights_job, queue="long")
