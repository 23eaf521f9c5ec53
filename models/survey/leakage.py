"""Detects target leakage: covariates that reveal a case's outcome, such as an exported final status."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from fieldcast.models.survey.columns import FINAL_OUTCOMES
from fieldcast.models.survey.wave import Wave

# A legitimate covariate does not explain this fraction of the variance of the interview indicator.
LEAKAGE_R2_THRESHOLD = 0.6
MIN_GROUP_SIZE = 10
MAX_LEVELS = 40


def find_leaking_covariates(waves: Iterable[Wave]) -> list[str]:
    """Return the covariates whose value or missingness predicts the interview outcome in any of `waves`."""
    leaking_names = set()
    for wave in waves:
        # In an open wave a final status also flags future interviews, so test the closed cases separately.
        for case_mask in (np.ones(len(wave.cases), bool), wave.has_outcome(*FINAL_OUTCOMES, "refusal", "noninterview")):
            is_interviewed = wave.is_interviewed[case_mask]
            if min(is_interviewed.sum(), (~is_interviewed).sum()) < MIN_GROUP_SIZE:
                continue
            for name in wave.covariates:
                values = wave.cases[name][case_mask]
                if (
                    max(compute_leave_one_out_r2(feature, is_interviewed) for feature in (values, values.isna()))
                    > LEAKAGE_R2_THRESHOLD
                ):
                    leaking_names.add(name)
    return sorted(leaking_names)


def compute_leave_one_out_r2(values: pd.Series, outcome: np.ndarray) -> float:
    """Return the leave-one-out R² of predicting a binary `outcome` by its mean per level of `values`.

    Missing values form their own level.
    """
    if values.nunique() > MAX_LEVELS:
        if values.dtype.kind == "f":
            values = (values.rank(pct=True) * MAX_LEVELS).round()
        else:
            # Dates and free text are nearly unique, but their presence can leak, so pool the rare levels.
            values = values.mask(values.notna() & (values.map(values.value_counts()) < MIN_GROUP_SIZE), "rare")
    level_codes = pd.factorize(values, use_na_sentinel=False)[0]
    peer_counts = np.bincount(level_codes)[level_codes] - 1
    predicted = (np.bincount(level_codes, outcome)[level_codes] - outcome + outcome.mean()) / (peer_counts + 1)
    return float(1 - np.mean((outcome - predicted) ** 2) / outcome.var())
