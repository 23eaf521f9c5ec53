"""Selects and fits the area-level models that apply to a table of direct estimates."""

import numpy as np
import pandas as pd

from fieldcast.models.areas.area_models.fay_herriot import fit_fay_herriot
from fieldcast.models.areas.area_models.glmm import fit_binomial_glmm
from fieldcast.models.areas.area_models.hierarchical import fit_hierarchical_bayes
from fieldcast.models.areas.area_models.inputs import estimate_all_households, prepare_inputs
from fieldcast.models.areas.area_models.results import LARGE, AreaModelResults
from fieldcast.models.progress import ProgressCallback, ignore_progress, scale_progress


def fit_area_models(
    direct: pd.DataFrame,
    context: pd.DataFrame,
    *,
    is_proportion: bool,
    seed: int,
    progress: ProgressCallback = ignore_progress,
) -> AreaModelResults:
    """Estimate every area of `context` in every period: by Fay-Herriot from one survey, or by two models from two.

    `direct` has a row for each `area`, `period` and `source` (one of `SOURCES`), with `estimate` and either
    `effective_n` or `se`. `context` is indexed by area. Its columns are numeric predictors, and optionally `region`
    and `telephone_share`.
    """
    inputs = prepare_inputs(direct, context, is_proportion)
    if LARGE in inputs.sources and len(inputs.sources) > 1:
        bayes_rng, glmm_rng = np.random.default_rng(seed).spawn(2)
        bayes, notes = fit_hierarchical_bayes(inputs, bayes_rng, scale_progress(progress, 0, 0.6))
        glmm = fit_binomial_glmm(inputs, glmm_rng, scale_progress(progress, 0.6, 1))
        models, default = [bayes, glmm], glmm if notes else bayes
    else:
        progress(0.0, "Fitting the Fay-Herriot model")
        default, notes = fit_fay_herriot(inputs, estimate_all_households(inputs), is_proportion)
        models = [default]
    return AreaModelResults(models, default.name, inputs.periods, list(inputs.predictors), inputs.notes + notes)
