"""Synthetic samples with known population values, for the weighting tests."""

import numpy as np
import pandas as pd
from scipy.special import expit

from fieldcast.models.fieldwork.sample_design import SampleDesign
from fieldcast.models.weights.sample import Sample

ITEMS = [f"item_{number}" for number in range(8)]
PREDICTORS = [*ITEMS, "region"]


def simulate_sample_frame(size=1200, seed=0):
    """One latent trait drives response, the items, the benchmarks and `answer`, whose population mean is 10."""
    rng = np.random.default_rng(seed)
    trait = rng.normal(size=size)
    region = rng.choice(["east", "north", "west"], size)
    propensity = expit(0.9 * trait + 0.5 * (region == "west"))
    responded = rng.random(size) < propensity
    before = 10 + trait + rng.normal(size=size)
    return pd.DataFrame(
        {
            "id": [f"{index:05}" for index in range(size)],
            "responded": responded * 1.0,
            "base": rng.uniform(1, 3, size).round(3),
            "stratum": np.arange(size) % 40 // 4 * 1.0,
            "psu": np.arange(size) % 4 * 1.0,
            **{name: (trait + rng.normal(size=size)).round(2) for name in ITEMS},
            "region": region,
            **{f"bench_{index}": (trait + rng.normal(size=size) > 0) * 1.0 for index in range(3)},
            "before": before.round(2),
            "answer": np.where(responded, before + 0.5 + rng.normal(size=size), np.nan).round(2) - 0.5,
        }
    )


def build_sample(frame, **design):
    design = {"stratum": frame["stratum"], "cluster": frame["psu"]} | design
    return Sample(frame, frame["responded"].to_numpy() == 1, SampleDesign.from_weights(frame["base"], **design))
