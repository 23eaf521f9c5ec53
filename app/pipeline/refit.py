"""The refit job: loads a survey, runs the models and stores the resulting runs."""

from fieldcast.app.core.database import begin_transaction
from fieldcast.app.pipeline.analysis import DEFAULT_SEED
from fieldcast.app.pipeline.artifact_builders import ARTIFACT_BUILDERS, build_annotated_artifacts
from fieldcast.app.pipeline.monitoring import MonitoringAnalysis
from fieldcast.app.records.row_counts import count_rows
from fieldcast.app.runs.inputs import SurveyInputs, load_inputs
from fieldcast.app.runs.queries import is_refit_current, list_weekly_runs
from fieldcast.app.runs.storage import PendingRun, store_runs
from fieldcast.app.runs.tables import Run
from fieldcast.app.surveys.tables import SurveyRow
from fieldcast.models.cache import Cache
from fieldcast.models.errors import InsufficientDataError
from fieldcast.models.progress import ProgressCallback, ignore_progress, scale_progress
from fieldcast.models.stats.convergence import collect_convergence_failures, format_convergence_notes
from fieldcast.models.survey.next_wave import take_next_wave_snapshot
from fieldcast.models.survey.snapshot import Snapshot, take_snapshot
from fieldcast.models.survey.wave import Wave

# Keeps a change to all waves from delaying this week's run; older waves are refitted by later jobs.
MAX_OTHER_WAVES_PER_REFIT = 4


def refit_survey(survey_id: int, progress: ProgressCallback = ignore_progress) -> bool:
    """Store a run for each open or changed wave. Return whether there were new data with activity to backtest on."""
    with begin_transaction() as session:
        if is_refit_current(session, session.get_one(SurveyRow, survey_id)):
            return False
    progress(0, "Reading the data")
    inputs = load_inputs(survey_id)
    try:
        snapshots = _select_snapshots(inputs)
    except InsufficientDataError as error:
        store_runs(survey_id, inputs.data_version, [], str(error))
        return False
    pending_runs = []
    with inputs.open_cache() as cache:
        for index, snapshot in enumerate(snapshots):
            snapshot_progress = scale_progress(progress, index / len(snapshots), (index + 1) / len(snapshots))
            pending_runs.append(_compute_run(inputs, snapshot, cache, snapshot_progress))
    store_runs(survey_id, inputs.data_version, pending_runs)
    return snapshots[-1].wave.has_activity


def _select_snapshots(inputs: SurveyInputs) -> list[Snapshot]:
    """In order: the upcoming wave if it is ready, other open or changed waves, and the latest wave."""
    if not _has_fieldwork_rows(inputs) and (first_snapshot := take_next_wave_snapshot(inputs.survey, None)):
        return [first_snapshot]
    latest_snapshot = take_snapshot(inputs.survey)
    upcoming_snapshot = take_next_wave_snapshot(inputs.survey, latest_snapshot.wave)
    with begin_transaction() as session:
        latest_run_by_wave = {run.wave: run for run in reversed(list_weekly_runs(session, inputs.survey_id))}

    def needs_refit(wave: Wave) -> bool:
        run = latest_run_by_wave.get(wave.name)
        if run is None or not wave.is_closed:
            return not wave.is_closed
        return run.as_of_week < wave.weeks or run.wave_fingerprint != inputs.survey.get_wave(wave.name).fingerprint

    stale_waves = [wave for wave in latest_snapshot.other_waves if needs_refit(wave)][-MAX_OTHER_WAVES_PER_REFIT:]
    return [
        *([upcoming_snapshot] if upcoming_snapshot else []),
        *(take_snapshot(inputs.survey, wave.name) for wave in stale_waves),
        latest_snapshot,
    ]


def _has_fieldwork_rows(inputs: SurveyInputs) -> bool:
    """Whether any calls or hours exist, including rows dated outside every wave, which must be reported."""
    if any(wave.has_activity for wave in inputs.survey.waves):
        return True
    with begin_transaction() as session:
        counts = count_rows(session, session.get_one(SurveyRow, inputs.survey_id))
    return counts["calls"] + counts["timesheets"] + counts["interviewer_weeks"] > 0


def _compute_run(inputs: SurveyInputs, snapshot: Snapshot, cache: Cache, progress: ProgressCallback) -> PendingRun:
    analysis = MonitoringAnalysis(
        snapshot,
        tuning=inputs.find_applicable_tuning(snapshot),
        previous_run=inputs.find_previous_run(snapshot),
        cache=cache,
        progress=scale_progress(progress, 0.05, 0.7),
    )
    artifacts: dict[str, bytes] = {}
    with collect_convergence_failures() as failed_labels:
        _ = analysis.forecast
        for index, build_artifacts in enumerate(ARTIFACT_BUILDERS):
            progress(0.7 + 0.3 * index / len(ARTIFACT_BUILDERS), "Comparing plans and summing up the fieldwork")
            artifacts |= build_artifacts(analysis)
    if failed_labels:
        artifacts |= build_annotated_artifacts(analysis, format_convergence_notes(failed_labels))
    run = Run(
        survey_id=inputs.survey_id,
        wave=snapshot.wave.name,
        as_of_week=snapshot.week,
        data_version=inputs.data_version,
        settings=snapshot.settings.model_dump(mode="json"),
        seed=DEFAULT_SEED,
        wave_fingerprint=inputs.survey.get_wave(snapshot.wave.name).fingerprint,
    )
    return PendingRun(run, artifacts)
