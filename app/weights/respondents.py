"""A stored wave's respondents with their weights, as input to other analyses."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sqlalchemy import select

from fieldcast.app.core.database import begin_transaction
from fieldcast.app.weights.downloads import load_weights
from fieldcast.app.weights.service import load_report
from fieldcast.app.weights.tables import WeightingRow
from fieldcast.models.cache import compute_digest
from fieldcast.models.fieldwork.sample_design import SampleDesign
from fieldcast.models.stats.convergence import collect_convergence_failures, format_convergence_notes
from fieldcast.models.survey.snapshot import Snapshot
from fieldcast.models.weights.wave_sample import build_wave_sample


@dataclass(frozen=True)
class WeightedRespondents:
    """A wave's cases and answers, with the sample design under the best available weights."""

    frame: pd.DataFrame
    """A row for each case: `case_id`, `stratum`, `psu`, `segment_id`, the covariates and the answers."""
    design: SampleDesign
    """Only respondents have a weight."""
    eligible_weight: np.ndarray
    """The number of eligible population members that each case represents, whether or not it responded."""
    weighting_note: str
    """A sentence for the report that identifies the weights."""
    convergence_notes: list[str]
    """A note for each model behind `eligible_weight` that did not converge."""


def compute_weighting_fingerprint(snapshot: Snapshot) -> str:
    """Return a hash of the wave's rows and of the settings that affect its weights."""
    return compute_digest(
        snapshot.wave.fingerprint, snapshot.settings.phase2.reissue, snapshot.settings.covariates.observed
    )


def load_weighted_respondents(survey_id: int, snapshot: Snapshot) -> WeightedRespondents:
    """Use the latest stored weights whose fingerprint matches the wave, or else its design weights."""
    with collect_convergence_failures() as failed_labels:
        sample, roles = build_wave_sample(snapshot)
    cases, weight = snapshot.wave.cases, sample.design.weight
    note = "Base and phase-two weights are used, with no adjustment for nonresponse."
    filters = {
        "survey_id": survey_id,
        "wave": snapshot.wave.name,
        "fingerprint": compute_weighting_fingerprint(snapshot),
    }
    with begin_transaction() as session:
        if row := session.scalar(select(WeightingRow).filter_by(**filters).order_by(WeightingRow.id.desc()).limit(1)):
            report, weight = load_report(row), load_weights(row, ["weight"])["weight"].to_numpy()
            note = f"The weights are those made on the Weights page: {report.get_scheme(report.delivered).label}."
    case_columns = cases[["case_id", "stratum", "psu", "segment_id", *snapshot.wave.covariates]]
    frame = pd.concat([case_columns, sample.frame[roles.outcomes]], axis="columns")
    design = replace(sample.design, weight=np.where(sample.responded, np.nan_to_num(weight), 0))
    eligible_weight = sample.design.weight * sample.eligibility
    return WeightedRespondents(frame, design, eligible_weight, note, format_convergence_notes(failed_labels))
