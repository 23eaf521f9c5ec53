"""A synthetic country with known true area values, for the small-area tests."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from fieldcast.models.areas.preparation import PopulationTable, SurveyResponses
from fieldcast.models.fieldwork.sample_design import SampleDesign

CONTEXT = ["wealth", "noise_1", "noise_2", "noise_3"]


@dataclass
class SyntheticCountry:
    """Population cells and the data-generating model."""

    cells: pd.DataFrame
    """`county`, `state`, `age`, `sex`, `people`, the predictors and the true `linear` predictor."""
    is_binary: bool

    @property
    def table(self):
        return self.cells.drop(columns="linear")

    @property
    def population(self):
        cells, counties = self.cells, self.cells.groupby("county", sort=False).first()
        count = cells["people"].to_numpy(float)
        return PopulationTable(cells["county"], cells[["age", "sex"]], count, counties[CONTEXT], counties["state"])

    @property
    def truth(self):
        cells = self.cells
        expected = (expit(cells["linear"]) if self.is_binary else cells["linear"]) * cells["people"]
        return (expected.groupby(cells["county"]).sum() / cells.groupby("county")["people"].sum()).to_numpy()

    def draw_respondents(self, size, seed=0, unsampled_area_count=2):
        """Oversample those aged 65+, and draw no respondents from the last `unsampled_area_count` counties."""
        rng, cells = np.random.default_rng(seed), self.cells
        probability = cells["people"] * np.where(cells["age"] == "65+", 3, 1)
        probability = probability.where(~cells["county"].isin(cells["county"].unique()[::-1][:unsampled_area_count]), 0)
        rows = cells.iloc[rng.choice(len(cells), size, p=probability / probability.sum())].reset_index(drop=True)
        noise = rng.logistic(size=size) if self.is_binary else 2 * rng.normal(size=size)
        answer = rows["linear"] + noise
        return rows[["county", "age", "sex"]].assign(answer=(answer > 0).astype(int) if self.is_binary else answer)


def simulate_country(seed=0, area_count=30, is_binary=True, intercept=0.0, area_sd=0.25):
    rng = np.random.default_rng(seed)
    counties = pd.DataFrame(rng.normal(size=(area_count, 4)).round(3), columns=CONTEXT)
    counties = counties.assign(
        county=[f"{number:03}" for number in range(1, area_count + 1)], state=np.arange(area_count) % 5
    )
    counties["linear"] = intercept + 0.4 * counties["wealth"] + area_sd * rng.normal(size=area_count)
    profiles = pd.MultiIndex.from_product([["18-34", "35-64", "65+"], ["f", "m"]], names=["age", "sex"]).to_frame(False)
    cells = counties.merge(profiles, how="cross")
    cells["linear"] += cells["age"].map({"18-34": -0.6, "35-64": 0.0, "65+": 0.7}) + 0.3 * (cells["sex"] == "f")
    return SyntheticCountry(cells.assign(people=rng.integers(20_000, 90_000, len(cells))), is_binary)


def build_responses(rows, weight=None, cluster=None):
    design = SampleDesign.from_weights(np.ones(len(rows)) if weight is None else weight, cluster=cluster)
    return SurveyResponses(rows["county"], rows[["age", "sex"]], rows["answer"].to_numpy(float), design)


def build_boundaries(names):
    """Return GeoJSON with one unit square per name, laid out on a grid."""
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)])
    features = [
        {
            "type": "Feature",
            "properties": {"FIPS": int(name), "kind": "county"},
            "geometry": {
                "type": "Polygon",
                "coordinates": [(corners + np.array([index % 8, 40 + index // 8])).tolist()],
            },
        }
        for index, name in enumerate(names)
    ]
    return {"type": "FeatureCollection", "features": features}
