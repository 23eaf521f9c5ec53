"""What a snapshot says about its wave's final interviews, before any prior is applied."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fieldcast.models.completion.case_flow import INTERVIEWS, forecast_case_flow
from fieldcast.models.completion.curves import compute_elapsed_fractions, evaluate_empirical_curve
from fieldcast.models.completion.panel import PanelComposition, summarise_panel
from fieldcast.models.completion.return_flow import forecast_return_flow
from fieldcast.models.survey.columns import is_outcome_in
from fieldcast.models.survey.snapshot import Snapshot
from fieldcast.models.survey.wave import Wave

MAX_EARLIER_WAVES = 3
# A survey records only its interviews if they are at least this fraction of its calls.
MIN_INTERVIEW_ONLY_FRACTION = 0.95


@dataclass(frozen=True)
class CompletionEvidence:
    """The inputs of the posterior of a wave's final interviews."""

    interview_count: int
    panel: PanelComposition
    elapsed_fractions: np.ndarray
    """The distinct fractions of their field period that cases have had."""
    case_counts: np.ndarray
    """The number of cases with each of `elapsed_fractions`."""
    earlier_completed_fractions: np.ndarray | None
    """Earlier waves' completion curve at `elapsed_fractions`; None in a first wave."""
    case_flow: np.ndarray | None
    """(case, quantity) from `forecast_case_flow`; None if the survey records only its interviews."""
    flow_estimate: tuple[float, float] | None
    """The remaining interviews by the case flow or else the return flow, and the standard error of their log."""


def collect_evidence(snapshot: Snapshot) -> CompletionEvidence:
    wave = snapshot.wave
    recent_waves = [other for other in snapshot.other_waves if other.is_closed and other.row_counts["calls"]]
    # One more wave supplies the history of the oldest wave's panel members.
    closed_waves = [other for other in recent_waves[-MAX_EARLIER_WAVES - 1 :] if other.is_interviewed.any()]
    earlier_waves = closed_waves[-MAX_EARLIER_WAVES:]
    case_flow = None
    flow_estimate: tuple[float, float] | None
    if records_attempts([*earlier_waves, wave]):
        case_flow = forecast_case_flow(wave, earlier_waves, snapshot.settings.phase2.reissue)
        flow_estimate = float(case_flow[:, INTERVIEWS].sum()), 0.0
    else:
        flow_estimate = forecast_return_flow(wave, earlier_waves)
    elapsed_fractions, case_counts = compute_elapsed_fractions(wave)
    return CompletionEvidence(
        interview_count=int(wave.is_interviewed.sum()),
        panel=summarise_panel(wave, closed_waves),
        elapsed_fractions=elapsed_fractions,
        case_counts=case_counts,
        earlier_completed_fractions=evaluate_empirical_curve(elapsed_fractions, earlier_waves)
        if earlier_waves
        else None,
        case_flow=case_flow,
        flow_estimate=flow_estimate,
    )


def records_attempts(waves: Sequence[Wave]) -> bool:
    """Return False if the calls of `waves` are, with few exceptions, only their interviews."""
    is_interview = np.concatenate([is_outcome_in(wave.calls["outcome"], "interview", "partial") for wave in waves])
    return bool(is_interview.sum() < MIN_INTERVIEW_ONLY_FRACTION * len(is_interview))
