"""Job logic shared by weighting and area-estimation requests."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from sqlalchemy import update

from fieldcast.app.core.database import begin_transaction
from fieldcast.app.core.stored_formats import FORMAT_VERSION
from fieldcast.app.datasets.storage import load_dataset_tables
from fieldcast.app.datasets.tables import AnalysisRequest
from fieldcast.app.jobs.tables import Job
from fieldcast.app.runs.inputs import load_inputs
from fieldcast.models.progress import ProgressCallback
from fieldcast.models.survey.snapshot import Snapshot, take_snapshot

if TYPE_CHECKING:
    from fieldcast.app.datasets.data_table import DataTable


def run_request_job[RowT: AnalysisRequest](
    job: Job,
    progress: ProgressCallback,
    *,
    request_class: type[RowT],
    get_population_id: Callable[[RowT], int | None],
    compute_results: Callable[[RowT, DataTable | Snapshot, DataTable | None, ProgressCallback], dict[str, Any]],
) -> None:
    """Load the request's source and its optional table of population totals, and store the results.

    The source is an uploaded table or a wave's snapshot. `compute_results` returns values by column name of the row.
    """
    progress(0, "Reading the data")
    with begin_transaction() as session:
        row = session.get(request_class, job.subject_id)
        if row is None or row.done:
            return
        table, population = load_dataset_tables(session, row.dataset_id, get_population_id(row))
    if table is not None:
        results = compute_results(row, table, population, progress)
    else:
        inputs = load_inputs(row.survey_id)
        results = compute_results(row, take_snapshot(inputs.survey, row.wave), population, progress)
        results["data_version"] = inputs.data_version
    # UPDATE rather than a merge, so that a row deleted or erased during the job is not recreated.
    with begin_transaction() as session:
        session.execute(update(request_class).filter_by(id=row.id).values(format_version=FORMAT_VERSION, **results))
