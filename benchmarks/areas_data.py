"""Real populations in which every area's true value is known, and fresh samples from them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from fieldcast.models.areas.preparation import PopulationTable, SurveyResponses
from fieldcast.models.fieldwork.sample_design import SampleDesign

DATA_DIRECTORY = Path(__file__).resolve().parents[2] / "shared" / "data"
OIL_CONTEXT = ["pvote", "religcon", "urban", "unemp", "hispanics", "white"]
SCHOOL_CONTEXT = ["meals", "ell", "mobility", "col.grad", "full", "enroll"]


@dataclass(frozen=True)
class Census:
    """One row per population member."""

    label: str
    area: pd.Series
    categories: pd.DataFrame
    answer: pd.Series
    context: pd.DataFrame
    region: pd.Series | None
    sample_size: int

    @property
    def population(self) -> PopulationTable:
        cells = self.categories.assign(area=self.area).value_counts(sort=False).reset_index()
        return PopulationTable(
            cells["area"], cells[self.categories.columns], cells["count"].to_numpy(float), self.context, self.region
        )

    @property
    def truth(self) -> pd.Series:
        return self.answer.groupby(self.area).mean()

    def draw_sample(self, seed: int) -> SurveyResponses:
        rows = np.random.default_rng(seed).choice(len(self.area), self.sample_size, replace=False)
        area, categories = self.area[rows].reset_index(drop=True), self.categories.loc[rows].reset_index(drop=True)
        return SurveyResponses(
            area, categories, self.answer.to_numpy(float)[rows], SampleDesign.from_weights(np.ones(len(rows)))
        )


def load_oil_census() -> Census:
    rows = pd.read_csv(DATA_DIRECTORY / "mrp-oil" / "oil_full.csv.gz")
    states, categories = rows.groupby("state").first(), rows[["age", "educ", "gXr"]].astype(str)
    return Census(
        "Oil drilling, 48 states", rows["state"], categories, rows["y"], states[OIL_CONTEXT], states["region"], 1500
    )


def load_school_census(outcome: str) -> Census:
    """Load California's schools. The area predictors are county means of school variables."""
    rows = pd.read_csv(DATA_DIRECTORY / "reference" / "apipop.csv")
    answer = rows[outcome] if outcome == "api00" else rows[outcome] == "Yes"
    context = rows.groupby("cname")[SCHOOL_CONTEXT].mean()
    return Census(f"Schools' `{outcome}`, 57 counties", rows["cname"], rows[["stype"]], answer, context, None, 500)
