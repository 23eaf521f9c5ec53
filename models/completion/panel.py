"""The interview rate that earlier waves imply for a wave's cases, given each person's own history."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fieldcast.models.completion.curves import compute_release_days
from fieldcast.models.survey.wave import Wave

NEW_CASE, PAST_RESPONDENT, PAST_NONRESPONDENT = range(3)
GROUP_COUNT = 3
MIN_GROUP_SIZE = 30


@dataclass(frozen=True)
class PanelComposition:
    """Arrays by history group: new cases, and people who did or did not respond when last sampled."""

    case_counts: np.ndarray
    """In the current wave."""
    earlier_rates: np.ndarray
    """Interviews per case in the latest closed wave that had the group; NaN if none had."""


def summarise_panel(wave: Wave, closed_waves: Sequence[Wave]) -> PanelComposition:
    """Group the cases of `wave` by each `person_id`'s latest result in `closed_waves`, which are oldest first."""
    earlier_rates, responded_by_person = np.full(GROUP_COUNT, np.nan), pd.Series(dtype=bool)

    def count_by_group(counted_wave: Wave, is_counted: np.ndarray) -> np.ndarray:
        responded = counted_wave.cases["person_id"].map(responded_by_person)
        group = np.select([responded.isna(), responded.eq(True)], [NEW_CASE, PAST_RESPONDENT], PAST_NONRESPONDENT)
        return np.bincount(group[is_counted], minlength=GROUP_COUNT)

    def is_fielded(counted_wave: Wave) -> np.ndarray:
        is_released = compute_release_days(counted_wave) < 7 * counted_wave.weeks
        return is_released & (counted_wave.cases["do_not_contact"].to_numpy() == 0) | counted_wave.is_interviewed

    for closed_wave in closed_waves:
        case_counts = count_by_group(closed_wave, is_fielded(closed_wave))
        rates = (count_by_group(closed_wave, closed_wave.is_interviewed) + 0.5) / (case_counts + 1)
        earlier_rates = np.where(case_counts >= MIN_GROUP_SIZE, rates, earlier_rates)
        responded = pd.Series(closed_wave.is_interviewed).groupby(closed_wave.cases["person_id"]).any()
        responded_by_person = responded.combine_first(responded_by_person)
    return PanelComposition(count_by_group(wave, is_fielded(wave)), earlier_rates)
