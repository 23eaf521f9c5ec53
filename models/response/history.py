"""Selects and prepares the waves on which the response models are trained."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fieldcast.models.errors import InsufficientDataError
from fieldcast.models.response.attempt_spacing import discount_repeat_attempts
from fieldcast.models.response.attempts import Attempts, build_attempts
from fieldcast.models.response.covariates import CovariateEncoder, fit_covariate_encoder
from fieldcast.models.survey.snapshot import Snapshot
from fieldcast.models.survey.wave import Wave

# Older waves add little information beyond these limits, and fieldwork conditions drift.
MAX_EARLIER_WAVES = 6
TARGET_CALL_COUNT = 70_000


@dataclass(frozen=True)
class WaveRecord:
    """One wave's attempts and its (case, column) covariate matrix."""

    wave: Wave
    attempts: Attempts
    covariates: np.ndarray


@dataclass(frozen=True)
class TrainingHistory:
    """The current wave and the earlier waves that are fitted with it."""

    records: list[WaveRecord]
    """Oldest first; the last is the current wave's."""
    encoder: CovariateEncoder
    has_screener: bool

    @property
    def current(self) -> WaveRecord:
        return self.records[-1]

    @cached_property
    def interviewers(self) -> list[str]:
        return sorted({interviewer_id for record in self.records for interviewer_id in record.attempts.interviewers})

    @property
    def earlier_two_phase_waves(self) -> list[Wave]:
        """The earlier waves that have phase-two attempts."""
        return [record.wave for record in self.records[:-1] if record.attempts.in_phase_two.any()]


def build_training_history(snapshot: Snapshot) -> TrainingHistory:
    """Select recent waves with calls, adding the latest with a phase two if none of them has one."""
    wave = snapshot.wave
    waves_with_calls = [other_wave for other_wave in snapshot.other_waves if other_wave.row_counts["calls"]]
    if wave.calls.empty and (not waves_with_calls or wave.timesheets["hours"].any() or len(wave.interviewer_weeks)):
        raise InsufficientDataError(
            f"Wave {wave.name} has no call records, and hours alone cannot say what phase two would gain. "
            "Import the calls to get advice on the switch.",
            reason="no-calls",
        )
    if wave.cases.empty:
        raise InsufficientDataError(
            f"Wave {wave.name} has no cases yet. Import its cases to get advice on the switch.", reason="no-cases"
        )

    earlier_waves: list[Wave] = []
    for other_wave in reversed(waves_with_calls[-MAX_EARLIER_WAVES:]):
        if sum(len(training_wave.calls) for training_wave in earlier_waves) < TARGET_CALL_COUNT:
            earlier_waves.insert(0, other_wave)
    if not any(other_wave.has_phase_two_started for other_wave in earlier_waves):
        two_phase_waves = [other_wave for other_wave in waves_with_calls if other_wave.has_phase_two_started]
        earlier_waves = two_phase_waves[-1:] + earlier_waves
    # A wave with interviews but no screening outcome has no screener, even if earlier waves had one.
    has_screener = snapshot.has_screener and bool(wave.has_outcome("screened").any() or not wave.is_interviewed.any())
    encoder, reissue = fit_covariate_encoder(snapshot), snapshot.settings.phase2.reissue
    waves = (*earlier_waves, wave)
    attempts = discount_repeat_attempts(
        [build_attempts(training_wave, has_screener, reissue) for training_wave in waves]
    )
    records = [
        WaveRecord(training_wave, wave_attempts, encoder.transform(training_wave))
        for training_wave, wave_attempts in zip(waves, attempts, strict=True)
    ]
    return TrainingHistory(records, encoder, has_screener)
