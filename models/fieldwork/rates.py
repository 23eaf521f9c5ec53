"""AAPOR's 18 outcome rates, each with its numerator and denominator."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from fieldcast.models.fieldwork.dispositions import DispositionCode, sum_by_disposition

Stage = Literal["overall", "screener", "main"]
KNOWN_ELIGIBLE_CODES = slice(DispositionCode.I, DispositionCode.O + 1)

# Each rate's numerator and denominator.
RATE_FORMULAS = {
    "RR1": ("I", "K+U"),
    "RR2": ("I+P", "K+U"),
    "RR3": ("I", "K+eU"),
    "RR4": ("I+P", "K+eU"),
    "RR5": ("I", "K"),
    "RR6": ("I+P", "K"),
    "COOP1": ("I", "I+P+R+O"),
    "COOP2": ("I+P", "I+P+R+O"),
    "COOP3": ("I", "I+P+R"),
    "COOP4": ("I+P", "I+P+R"),
    "REF1": ("R", "K+U"),
    "REF2": ("R", "K+eU"),
    "REF3": ("R", "K"),
    "CON1": ("I+P+R+O", "K+U"),
    "CON2": ("I+P+R+O", "K+eU"),
    "CON3": ("I+P+R+O", "K"),
    "LOC1": ("K", "K+U"),
    "LOC2": ("K", "K+eU"),
}


@dataclass(frozen=True)
class Rate:
    """One AAPOR outcome rate."""

    name: str
    formula: str
    """K is I+P+R+NC+O, U is UH+UO, and eU is the estimated number of eligible cases in U."""
    numerator: float
    denominator: float
    value: float | None
    """None if the denominator is 0."""


@dataclass(frozen=True)
class RateTable:
    """All outcome rates for one stage, weighted or unweighted."""

    stage: Stage
    weighted: bool
    counts: dict[str, float]
    """Case counts, or sums of two-phase weights, by disposition."""
    e_uh: float
    e_uo: float
    """The estimated eligibility rates of UH and of UO; they differ only with a screener."""
    rates: dict[str, Rate]


def compute_rate_tables(cases: pd.DataFrame) -> list[RateTable]:
    """Return every stage's rates, unweighted then weighted, for any rows of `compute_dispositions`."""
    stages: list[Stage] = ["overall", "screener", "main"] if "screener_disposition" in cases else ["overall"]
    return [compute_rate_table(cases, stage, weighted) for stage in stages for weighted in (False, True)]


def compute_rate_table(cases: pd.DataFrame, stage: Stage = "overall", weighted: bool = True) -> RateTable:
    """Compute one stage's rates. `main` covers known eligible cases; overall RR3 is screener RR3 times main RR3."""
    column = "screener_disposition" if stage == "screener" else "disposition"
    counts = sum_by_disposition(cases[column], cases["weight"].to_numpy() if weighted else None)
    if stage == "main":
        counts[DispositionCode.UH :] = 0
    e_uh, e_uo = map(float, estimate_eligibility_rates(counts, stage == "overall" and "screener_disposition" in cases))
    count_by_code = {code.name: float(counts[code]) for code in DispositionCode}
    terms = count_by_code | {
        "K": float(counts[KNOWN_ELIGIBLE_CODES].sum()),
        "U": count_by_code["UH"] + count_by_code["UO"],
        "eU": e_uh * count_by_code["UH"] + e_uo * count_by_code["UO"],
    }
    rates = {}
    for name, expressions in RATE_FORMULAS.items():
        numerator, denominator = (sum(terms[term] for term in expression.split("+")) for expression in expressions)
        formula = " / ".join(f"({expression})" if "+" in expression else expression for expression in expressions)
        rates[name] = Rate(name, formula, numerator, denominator, numerator / denominator if denominator else None)
    return RateTable(stage, weighted, count_by_code, e_uh, e_uo, rates)


def compute_response_rate(counts: np.ndarray, has_screener: bool) -> np.ndarray:
    """Return overall RR3 from totals by `DispositionCode` on the last axis; 0 if no case is eligible."""
    return _safe_divide(counts[..., DispositionCode.I], estimate_eligible_total(counts, has_screener), default=0)


def estimate_eligible_total(counts: np.ndarray, has_screener: bool) -> np.ndarray:
    """Return K + eU: the cases known or estimated to be eligible."""
    e_uh, e_uo = estimate_eligibility_rates(counts, has_screener)
    return (
        counts[..., KNOWN_ELIGIBLE_CODES].sum(-1)
        + e_uh * counts[..., DispositionCode.UH]
        + e_uo * counts[..., DispositionCode.UO]
    )


def estimate_eligibility_rates(counts: np.ndarray, has_screener: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return e for UH and for UO, by proportional allocation; 1 if no case has known eligibility.

    With a screener, UO are households that may contain an eligible person, and UH may not be households.
    """
    eligible_count = counts[..., KNOWN_ELIGIBLE_CODES].sum(-1)
    screened_count = eligible_count + counts[..., DispositionCode.INELIGIBLE]
    if not has_screener:
        e = _safe_divide(eligible_count, screened_count + counts[..., DispositionCode.NONSAMPLE], default=1)
        return e, e
    household_count = screened_count + counts[..., DispositionCode.UO]
    person_eligibility = _safe_divide(eligible_count, screened_count, default=1)
    occupancy_rate = _safe_divide(household_count, household_count + counts[..., DispositionCode.NONSAMPLE], default=1)
    return person_eligibility * occupancy_rate, person_eligibility


def _safe_divide(numerator: np.ndarray, denominator: np.ndarray, default: float) -> np.ndarray:
    return np.divide(numerator, denominator, out=np.full(np.shape(denominator), default, float), where=denominator > 0)
