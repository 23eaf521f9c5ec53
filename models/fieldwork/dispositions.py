"""Assigns each case its AAPOR disposition, from which all outcome rates are computed."""

from enum import IntEnum

import numpy as np
import pandas as pd

from fieldcast.models.survey.case_status import compute_case_status
from fieldcast.models.survey.columns import is_outcome_in
from fieldcast.models.survey.wave import Wave


class DispositionCode(IntEnum):
    """AAPOR's disposition groups. NE is split, because persons and dwellings have separate eligibility rates."""

    I = 0  # noqa: E741
    P = 1
    R = 2
    NC = 3
    O = 4  # noqa: E741
    UH = 5
    UO = 6
    INELIGIBLE = 7
    NONSAMPLE = 8


DISPOSITION_DTYPE = pd.CategoricalDtype([code.name for code in DispositionCode])
NO_DISPOSITION = -1


def compute_dispositions(
    wave: Wave, week: int | None = None, *, has_screener: bool, reissue: tuple[str, ...] = ()
) -> pd.DataFrame:
    """Return the case status table plus `disposition` and, with a screener, `screener_disposition`.

    Both are missing before a case is released. An open case is coded as if fieldwork ended at `week`.
    A refusal persists until the case is interviewed, found ineligible, screened or given an appointment.
    """
    status = compute_case_status(wave, week, reissue)
    calls = wave.calls if week is None else wave.calls[wave.calls["week"] <= week]
    outcome = status["outcome"]

    def find_latest_call(*outcomes: str) -> np.ndarray:
        rows = np.flatnonzero(is_outcome_in(calls["outcome"], *outcomes))
        call_index = np.full(len(status), -1)
        np.maximum.at(call_index, calls["case"].to_numpy()[rows], rows)
        return call_index

    is_refusal = find_latest_call("refusal") > find_latest_call("screened", "appointment")
    is_contacted = status["contacted"].to_numpy()
    is_contacted_at_stage = find_latest_call("contact", "appointment", "concern", "noninterview") > find_latest_call(
        "screened"
    )
    if has_screener:
        is_unknown = ~status["screened"].to_numpy()
    else:
        is_unknown = (outcome.isna().to_numpy() | is_outcome_in(outcome, "unknown_eligibility")) & ~is_refusal
    code = np.select(
        [
            ~status["released"].to_numpy(),
            *(
                is_outcome_in(outcome, final_outcome)
                for final_outcome in ("interview", "partial", "ineligible", "nonsample")
            ),
            is_unknown & is_contacted,
            is_unknown,
            is_refusal,
            is_contacted_at_stage & ~is_outcome_in(outcome, "final_noncontact"),
        ],
        [
            NO_DISPOSITION,
            DispositionCode.I,
            DispositionCode.P,
            DispositionCode.INELIGIBLE,
            DispositionCode.NONSAMPLE,
            DispositionCode.UO,
            DispositionCode.UH,
            DispositionCode.R,
            DispositionCode.O,
        ],
        DispositionCode.NC,
    )
    status["disposition"] = pd.Categorical.from_codes(code, dtype=DISPOSITION_DTYPE)
    if has_screener:
        # At the screener stage every household is eligible, and a completed screening counts as an interview.
        screener_code = np.select(
            [
                np.isin(code, [NO_DISPOSITION, DispositionCode.UH, DispositionCode.NONSAMPLE]),
                code != DispositionCode.UO,
                is_refusal,
            ],
            [code, DispositionCode.I, DispositionCode.R],
            DispositionCode.O,
        )
        status["screener_disposition"] = pd.Categorical.from_codes(screener_code, dtype=DISPOSITION_DTYPE)
    return status


def sum_by_disposition(disposition: pd.Series, weight: np.ndarray | None = None) -> np.ndarray:
    """Return the number, or total weight, of cases with each `DispositionCode`."""
    return np.bincount(disposition.cat.codes.to_numpy() + 1, weight, len(DispositionCode) + 1)[1:].astype(float)
