"""The snapshot of a wave that is set up but has no recorded work yet."""

from fieldcast.models.survey.snapshot import Snapshot, backdate_new_hires, truncate_survey
from fieldcast.models.survey.survey import Survey
from fieldcast.models.survey.wave import Wave


def take_next_wave_snapshot(survey: Survey, latest_wave: Wave | None) -> Snapshot | None:
    """Return week 0 of the wave after `latest_wave`, or None if it is not ready.

    `latest_wave` must be closed and the next wave must have cases. A first wave needs cases or interviewers.
    """
    wave = next(
        (
            candidate
            for candidate in survey.waves
            if latest_wave is None or candidate.start_date > latest_wave.start_date
        ),
        None,
    )
    if wave is None or (latest_wave and not latest_wave.is_closed):
        return None
    if wave.cases.empty and (latest_wave or survey.interviewers.empty):
        return None
    return truncate_survey(backdate_new_hires(survey, wave), wave.name, 0)
